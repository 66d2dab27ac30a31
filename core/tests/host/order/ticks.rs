//! A periodic timer, which is armed again as each tick is delivered.

use std::sync::{Arc, Mutex};

use super::*;

const TICK: u64 = u64::MAX;

type Action = Box<dyn FnOnce() + Send>;

/// A clock that does something at one of its readings, as an interrupt might.
#[derive(Clone, Default)]
struct Interrupted {
    clock: Clock,
    /// How many readings go by first.
    plan: Arc<Mutex<Option<(usize, Action)>>>,
}

impl Platform for Interrupted {
    fn now(&self) -> Instant {
        let plan = self.plan.lock().unwrap().take();
        match plan {
            Some((0, action)) => action(),
            Some((left, action)) => *self.plan.lock().unwrap() = Some((left - 1, action)),
            None => {}
        }
        self.clock.now()
    }
}

/// Starts a 10 ms timer in a table of one, and has `interrupt` change it at each reading in turn of
/// the pass that delivers its first tick. Returns each verdict, with the deadlines delivered by 35 ms.
fn interrupt_a_tick(interrupt: fn(&Timer, &Address<u64>) -> Race) -> Vec<(Race, Vec<u64>)> {
    let try_at = |reading| {
        let platform = Interrupted::default();
        let (runner, clock) = (dispatcher::<1>(platform.clone()), platform.clock.clone());
        let bench = Bench { runner, clock, log: Rc::default() };
        let [first, second] =
            [(); 2].map(|()| Address::clone(&bench.serve(Priority::Normal, ms(0))));
        let timer = first.every(ms(10), 0, deadline).unwrap();
        bench.clock.spend(ms(10));

        let verdict = Arc::new(Mutex::new(None));
        let said = verdict.clone();
        let action = move || *said.lock().unwrap() = Some(interrupt(&timer, &second));
        *platform.plan.lock().unwrap() = Some((reading, Box::new(action)));
        while bench.log.borrow().is_empty() && bench.runner.step() {}
        let race = verdict.lock().unwrap().take()?;
        Some((race, bench.run_for(25)))
    };
    (0..2).map_while(try_at).collect()
}

fn deadline(tick: Tick) -> u64 {
    tick.deadline.as_nanos() / 1_000_000
}

#[test]
fn a_timer_that_is_cancelled_as_it_is_armed_again_stays_cancelled() {
    let outcomes = interrupt_a_tick(|timer, _| timer.cancel());
    assert_eq!(outcomes, [(Race::Won, vec![]), (Race::Overlapped, vec![10])]);
}

#[test]
fn a_timer_that_is_reset_as_it_is_armed_again_goes_by_the_reset() {
    let outcomes = interrupt_a_tick(|timer, _| timer.reset(ms(3)));
    assert_eq!(outcomes, [(Race::Won, vec![13, 23, 33]), (Race::Overlapped, vec![10, 13, 23, 33])]);
}

#[test]
fn a_timer_that_takes_the_entry_of_one_that_is_being_armed_again_is_left_alone() {
    let outcomes = interrupt_a_tick(|timer, other| {
        let race = timer.cancel();
        other.after(ms(17), 0, deadline).unwrap();
        race
    });
    assert_eq!(outcomes, [(Race::Won, vec![27]), (Race::Overlapped, vec![10, 27])]);
}

#[test]
fn a_timer_whose_next_deadline_is_beyond_the_clock_can_still_be_reset() {
    let bench = Bench::new::<1>();
    let timer = bench.serve(Priority::Normal, ms(0)).every(Duration::MAX, 0, deadline).unwrap();
    for expected in [1, 3] {
        assert_eq!(timer.reset(ms(1)), Race::Won);
        assert_eq!(bench.run_for(2), [expected]);
        assert_eq!(run(&bench.runner), Status::Idle);
    }
}

#[test]
fn ticks_alternate_with_slow_messages_soon_after_a_run_of_quick_ones() {
    let bench = Bench::new::<1>();
    let (clock, log) = (bench.clock.clone(), bench.log.clone());
    let handler = move |takes: u64| {
        log.borrow_mut().push(takes);
        clock.spend(ms(if takes == TICK { 0 } else { takes }));
    };
    let inbox = register(&bench.runner, mailbox::<_, 64>(), Priority::Normal, handler).unwrap();
    bench.runner.set_turn(std::num::NonZeroU8::MAX);
    inbox.every(ms(1), 0, |_| TICK).unwrap();
    [0; 40].into_iter().chain([1; 20]).for_each(|takes| inbox.post(takes).unwrap());

    let calls = bench.run();
    let first_tick = calls.iter().position(|&call| call == TICK).unwrap();
    assert!(first_tick <= 40 + 8, "{calls:?}");
    assert!(calls[first_tick..].chunks_exact(2).all(|pair| pair == [TICK, 1]), "{calls:?}");
}
