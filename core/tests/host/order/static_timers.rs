//! The deadlines of timers that are declared as statics.

use super::*;

/// Its deadline in milliseconds, with the ticks that it missed in the thousands.
pub(super) fn code(tick: Tick) -> u64 {
    tick.deadline.as_nanos() / 1_000_000 + 1000 * u64::from(tick.missed)
}

/// Declares a mailbox and its timer.
macro_rules! wiring {
    () => {
        static INBOX: Mailbox<u64, 1> = Mailbox::new();
        static TIMER: StaticTimer = StaticTimer::new(&INBOX, code);
    };
}

impl Bench {
    fn serve_at(&self, inbox: &'static Mailbox<u64, 1>) -> Registration<u64> {
        register(&self.runner, inbox.address(), Priority::Normal, self.handler(ms(0))).unwrap()
    }
}

#[test]
fn a_deadline_that_no_pass_has_noticed_has_passed_all_the_same() {
    wiring!();
    let bench = Bench::new::<0>();
    bench.serve_at(&INBOX);
    assert_eq!(TIMER.after(ms(5)), Ok(Rearm::Idle));
    bench.clock.spend(ms(5) - Duration::from_nanos(1));
    assert_eq!(TIMER.at(Instant::ZERO + ms(6)), Ok(Rearm::InTime));
    bench.clock.set(6_000_000);
    assert_eq!(TIMER.after(ms(3)), Ok(Rearm::Overdue));
    assert_eq!(bench.run_for(20), [9]);
}

#[test]
fn a_deadline_in_the_past_is_due_at_once() {
    wiring!();
    let bench = Bench::new::<0>();
    bench.serve_at(&INBOX);
    bench.clock.spend(ms(10));
    assert_eq!(TIMER.at(Instant::ZERO + ms(4)), Ok(Rearm::Idle));
    assert_eq!(bench.run(), [4]);
}

#[test]
fn a_new_period_begins_at_the_next_deadline() {
    wiring!();
    let bench = Bench::new::<0>();
    bench.serve_at(&INBOX);
    assert_eq!((TIMER.after(ms(4)), TIMER.set_period(ms(10))), (Ok(Rearm::Idle), Ok(())));
    assert_eq!(bench.run_for(15), [4, 14]);
    assert_eq!(TIMER.set_period(ms(2)), Ok(()));
    assert_eq!(bench.run_for(13), [24, 26, 28]);
    bench.clock.spend(ms(7));
    assert_eq!(bench.run(), [2034]);
}

#[test]
fn a_delay_makes_a_periodic_timer_one_shot_again() {
    wiring!();
    let bench = Bench::new::<0>();
    bench.serve_at(&INBOX);
    assert_eq!(TIMER.every(ms(3)), Ok(Rearm::Idle));
    assert_eq!(bench.run_for(7), [3, 6]);
    assert_eq!(TIMER.after(ms(5)), Ok(Rearm::InTime));
    assert_eq!(bench.run_for(30), [12]);
}

#[test]
fn a_handler_can_arm_the_timer_that_it_is_hearing() {
    wiring!();
    let bench = Bench::new::<0>();
    let record = bench.handler(ms(0));
    let back_off = move |deadline| {
        record(deadline);
        assert_eq!((TIMER.is_pending(), TIMER.after(ms(deadline))), (false, Ok(Rearm::Delivered)));
    };
    register(&bench.runner, INBOX.address(), Priority::Normal, back_off).unwrap();
    assert_eq!(TIMER.after(ms(1)), Ok(Rearm::Idle));
    assert_eq!(bench.run_for(20), [1, 2, 4, 8, 16]);
}

#[test]
fn a_timer_that_is_armed_early_counts_from_the_first_pass_after_registration() {
    wiring!();
    assert_eq!(TIMER.every(ms(5)), Ok(Rearm::Idle));
    let bench = Bench::new::<0>();
    assert_eq!(bench.run_for(100), []);
    bench.serve_at(&INBOX);
    bench.clock.spend(ms(20));
    assert_eq!(bench.run_for(10), [125, 130]);
}

#[test]
fn a_deadline_that_is_set_early_stays_where_it_is() {
    wiring!();
    assert_eq!(TIMER.at(Instant::ZERO + ms(25)), Ok(Rearm::Idle));
    let bench = Bench::new::<0>();
    bench.clock.spend(ms(20));
    bench.serve_at(&INBOX);
    assert_eq!(bench.run_for(40), [25]);
}

#[test]
fn a_delay_that_is_set_before_there_is_a_clock_counts_from_the_first_pass_with_one() {
    wiring!();
    let runner = crate::system::keep(LocalDispatcher::<0>::new()).claim().unwrap();
    let bench = Bench { runner, clock: Clock::default(), log: Rc::default() };
    bench.serve_at(&INBOX);
    assert_eq!((TIMER.after(ms(5)), TIMER.after(ms(7))), (Ok(Rearm::Idle), Ok(Rearm::InTime)));
    bench.clock.spend(ms(100));
    bench.runner.attach(crate::system::keep(bench.clock.clone())).unwrap();
    assert_eq!(bench.run_for(20), [107]);
}

#[test]
#[cfg(feature = "lifecycle")]
fn a_timer_follows_its_mailbox_to_another_dispatcher() {
    wiring!();
    let (first, second) = (Bench::new::<0>(), Bench::new::<0>());
    let old = first.serve_at(&INBOX);
    assert_eq!(TIMER.every(ms(3)), Ok(Rearm::Idle));
    assert_eq!(first.run_for(4), [3]);
    old.remove(Removal::Discard).unwrap();
    assert_eq!(run(&first.runner), Status::Idle);

    second.clock.spend(ms(100));
    second.serve_at(&INBOX);
    assert_eq!((second.run_for(10), TIMER.after(ms(2))), (vec![], Ok(Rearm::Idle)));
    assert_eq!((first.run_for(200), second.run_for(10)), (vec![], vec![112]));
}

#[test]
fn a_timer_that_is_armed_with_no_clock_stays_pending_and_can_be_set_again() {
    wiring!();
    let runner = crate::system::keep(LocalDispatcher::<0>::new()).claim().unwrap();
    let bench = Bench { runner, clock: Clock::default(), log: Rc::default() };
    bench.serve_at(&INBOX);
    assert_eq!((TIMER.after(ms(5)), TIMER.after(ms(7))), (Ok(Rearm::Idle), Ok(Rearm::InTime)));
    assert_eq!((bench.run(), TIMER.is_pending()), (vec![], true));
    assert_eq!((TIMER.after(ms(9)), bench.run()), (Ok(Rearm::InTime), vec![]));

    bench.runner.attach(crate::system::keep(bench.clock.clone())).unwrap();
    assert_eq!(bench.run_for(20), [9]);
}

/// A clock that says that its counts are a millisecond long.
struct Coarse(Clock);

impl Platform for Coarse {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn resolution_nanos(&self) -> u32 {
        1_000_000
    }
}

#[test]
fn a_clocks_resolution_does_not_carry_a_deadline_past_the_end_of_time() {
    wiring!();
    let clock = Clock::default();
    clock.set(u64::MAX - 10);
    let runner = dispatcher::<1>(Coarse(clock.clone()));
    let bench = Bench { runner, clock, log: Rc::default() };
    bench.serve_at(&INBOX).after(ms(5), 0, code).unwrap();
    TIMER.after(ms(5)).unwrap();
    assert_eq!((bench.run(), TIMER.is_pending()), (vec![], true));
}

#[test]
fn a_clocks_resolution_is_added_to_a_delay_but_not_to_zero_a_deadline_or_later_periods() {
    wiring!();
    let clock = Clock::default();
    let runner = dispatcher::<1>(Coarse(clock.clone()));
    let bench = Bench { runner, clock, log: Rc::default() };
    assert_eq!(TIMER.after(ms(0)), Ok(Rearm::Idle));
    let inbox = bench.serve_at(&INBOX);
    assert_eq!(bench.run(), [0]);

    assert_eq!((TIMER.after(ms(0)), bench.run()), (Ok(Rearm::Delivered), vec![0]));
    assert_eq!((TIMER.after(ms(5)), bench.run_for(10)), (Ok(Rearm::Delivered), vec![6]));
    assert_eq!(TIMER.at(Instant::ZERO + ms(15)), Ok(Rearm::Delivered));
    assert_eq!(bench.run_for(10), [15]);
    assert_eq!((TIMER.every(ms(3)), bench.run_for(10)), (Ok(Rearm::Delivered), vec![24, 27, 30]));
    assert_eq!(TIMER.cancel(), Race::Won);

    inbox.after(ms(0), 0, code).unwrap();
    assert_eq!(bench.run(), [30]);
    let timer = inbox.every(ms(4), 0, code).unwrap();
    assert_eq!(bench.run_for(10), [35, 39]);
    assert_eq!((timer.reset(ms(1)), bench.run_for(6)), (Race::Won, vec![42, 46]));
}

#[test]
#[cfg(feature = "lifecycle")]
fn a_second_mailbox_has_no_static_timer_as_it_has_no_other_source() {
    wiring!();
    let bench = Bench::new::<1>();
    bench.serve(Priority::Normal, ms(0)).add_mailbox(&INBOX, |entry| entry).unwrap();
    assert_eq!([TIMER.after(ms(1)), TIMER.every(ms(1))], [Err(SourceError::Unregistered); 2]);
}
