//! The simulator's own calls, and what only a virtual clock can show exactly.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use postlude::*;

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// A handler that is not `Send`, and what it has seen.
fn recorder<M>() -> (impl FnMut(M), Rc<RefCell<Vec<M>>>) {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let shared = seen.clone();
    (move |message| shared.borrow_mut().push(message), seen)
}

fn deadline_and_missed(tick: Tick) -> (u128, u32) {
    (tick.deadline.duration_since(Instant::ZERO).as_millis(), tick.missed)
}

#[test]
fn a_step_is_one_message() {
    let (sim, (record, seen)) = (Sim::new(), recorder());
    sim.register(1, |()| {}).unwrap().remove(Removal::Discard).unwrap();
    let inbox = sim.register(4, record).unwrap();
    (1..=2).for_each(|number| inbox.post(number).unwrap());
    assert!(sim.step() && *seen.borrow() == [1]);
    assert!(sim.step() && *seen.borrow() == [1, 2]);
    assert!(!sim.step());
    assert_eq!(sim.now(), Instant::ZERO);
}

#[test]
fn advancing_stops_at_each_deadline_and_at_none_beyond() {
    let (sim, (mut record, seen)) = (Sim::new(), recorder());
    let stamp = with_context(move |tick: Tick, cx| record((tick.key, cx.scheduler().now())));
    let inbox = sim.register(1, stamp).unwrap();
    for delay in [31, 10, 30] {
        inbox.after(ms(delay), delay, |tick| tick).unwrap();
    }
    sim.advance(ms(30));
    assert_eq!(*seen.borrow(), [10, 30].map(|at| (at, Instant::ZERO + ms(at))));
    assert_eq!(sim.run_until_idle(), Status::IdleUntil(Instant::ZERO + ms(31)));
}

#[test]
fn deadlines_stay_multiples_of_the_period_however_late_the_wake_ups() {
    let (sim, (record, seen)) = (Sim::new(), recorder());
    sim.register(1, record).unwrap().every(ms(10), 0, deadline_and_missed).unwrap();
    for gap in [13, 10, 10, 42, 8] {
        sim.clock().jump(ms(gap));
        sim.run_until_idle();
    }
    assert_eq!(*seen.borrow(), [(10, 0), (20, 0), (30, 0), (70, 3), (80, 0)]);
}

#[test]
fn a_periodic_timer_goes_on_from_its_reset() {
    let (sim, (record, seen)) = (Sim::new(), recorder());
    let timer = sim.register(1, record).unwrap().every(ms(10), 0, deadline_and_missed).unwrap();
    sim.advance(ms(15));
    assert_eq!(timer.reset(ms(8)), Race::Won);
    sim.advance(ms(20));
    assert_eq!(*seen.borrow(), [(10, 0), (23, 0), (33, 0)]);
}

#[test]
fn the_longest_delay_never_comes_even_at_the_end_of_time() {
    let (sim, (record, seen)) = (Sim::new(), recorder());
    let inbox = sim.register(1, record).unwrap();
    inbox.after(Duration::MAX, 1, |tick| tick.key).unwrap();
    inbox.every(Duration::from_nanos(1 << 63), 2, |tick| tick.key).unwrap();
    sim.advance(Duration::MAX);
    assert_eq!((sim.now(), sim.run_until_idle()), (Instant::MAX, Status::Idle));
    assert_eq!(*seen.borrow(), [2]);
}

#[test]
fn a_producer_that_outruns_its_handler_for_a_minute_is_refused_and_counted() {
    let sim = Sim::new();
    let inbox = sim.register(16, |()| {}).unwrap();
    let mut refusals = 0;
    while sim.now() < Instant::ZERO + ms(60_000) {
        refusals += (0..3).filter(|_| inbox.post(()).is_err()).count() as u64;
        sim.clock().jump(ms(10));
        sim.step();
    }
    let figures = inbox.figures();
    assert_eq!((figures.peak, figures.handled, figures.refused), (16, 6000, refusals));
    assert_eq!((figures.accepted + refusals, figures.last_wait), (18_000, ms(160)));
}

#[test]
fn every_wait_and_call_is_timed_while_posts_are_sparse() {
    let sim = Sim::new();
    let clock = sim.clock();
    let inbox = sim.register(1, move |takes| clock.jump(takes)).unwrap();
    for (waits, takes, slowest) in [(5, 1, 1), (2, 9, 9), (7, 3, 9), (1, 10, 10)] {
        sim.clock().jump(ms(1));
        inbox.post(ms(takes)).unwrap();
        sim.clock().jump(ms(waits));
        assert_eq!(inbox.figures().oldest, ms(waits));
        sim.run_until_idle();
        assert_eq!(
            (inbox.figures().last_wait, inbox.figures().slowest_call),
            (ms(waits), ms(slowest))
        );
    }
}

#[test]
fn one_slow_call_in_a_flood_is_seen_if_every_call_is_timed() {
    let sim = Sim::new();
    let clock = sim.clock();
    let options = Options::new().time_every_call();
    let inbox = sim.register_with(100, options, move |takes| clock.jump(takes)).unwrap();
    (0..100).for_each(|index| inbox.post(ms(if index == 77 { 4 } else { 0 })).unwrap());
    sim.run_until_idle();
    assert_eq!(sim.figures().slowest_call, ms(4));
}

#[test]
#[should_panic(expected = "a failed assertion")]
fn a_handlers_panic_fails_the_test() {
    let sim = Sim::new();
    sim.register(1, |()| panic!("a failed assertion")).unwrap().post(()).unwrap();
    sim.run_until_idle();
}

#[test]
#[should_panic(expected = "a failed assertion")]
fn it_does_so_even_if_the_message_is_handled_only_when_the_simulator_is_dropped() {
    Sim::new().register(1, |()| panic!("a failed assertion")).unwrap().post(()).unwrap();
}

#[test]
fn a_handler_that_never_rests_holds_up_neither_time_nor_shutdown() {
    let sim = Sim::new();
    sim.set_turn(1.try_into().unwrap());
    sim.register(1, with_context(|(), cx| _ = cx.post(()))).unwrap().post(()).unwrap();
    assert_eq!(sim.run_until_idle(), Status::Busy);
    sim.advance(ms(5));
    let report = sim.shutdown(ms(5));
    assert_eq!((report.timed_out, report.totals.discarded), (true, 1));
    assert_eq!((sim.now(), sim.run_until_idle()), (Instant::ZERO + ms(10), Status::Stopped));
}

#[test]
fn a_shutdown_with_no_limit_still_ends() {
    let sim = Sim::new();
    let _withheld = sim.register(1, |_: Done<()>| {}).unwrap().reserve(0, |done| done).unwrap();
    assert_eq!(sim.shutdown(Duration::MAX).leaked, 1);
    assert_eq!(sim.wait(std::future::pending::<()>(), ms(1)), Err(WaitError::Stopped));
}

#[test]
fn waiting_lets_just_enough_time_go_by() {
    let (sim, replies) = (Sim::new(), pool(1).unwrap());
    let (completion, mut answer) = replies.vacancy().unwrap().reply();
    let mut completion = Some(completion);
    let inbox =
        sim.register(1, move |tick: Tick| completion.take().unwrap().complete(tick.key)).unwrap();
    inbox.after(ms(30), 7, |tick| tick).unwrap();
    assert_eq!(sim.wait(&mut answer, ms(20)), Err(WaitError::TimedOut));
    assert_eq!(sim.wait(answer, ms(20)), Ok(Ok(7)));
    assert_eq!(sim.now(), Instant::ZERO + ms(30));
}

#[test]
fn a_removal_frees_more_sources_than_one_turn_can() {
    let sim = Sim::with_sources(100).unwrap();
    for _ in 0..2 {
        let inbox = sim.register(1, |()| {}).unwrap();
        assert!((0..100).all(|_| inbox.after(ms(1), 0, |_| ()).is_ok()));
        inbox.remove(Removal::Discard).unwrap();
        assert_eq!(sim.run_until_idle(), Status::Idle);
    }
}

#[test]
fn a_dispatchers_capacity_is_that_of_the_mailboxes_that_it_has_now() {
    let sim = Sim::new();
    let [kept, removed] = [3, 5].map(|capacity| sim.register(capacity, |()| {}).unwrap());
    assert_ne!(kept.address(), removed.address());
    removed.remove(Removal::Discard).unwrap();
    sim.run_until_idle();
    assert_eq!(sim.figures().capacity, 3);
}

#[test]
fn a_concurrent_handler_is_kept_after_a_panic() {
    let sim = Sim::new();
    sim.allow_panics();
    let inbox =
        sim.register_concurrent(1, Options::new(), |()| panic!("as it is meant to")).unwrap();
    for panics in 1..=2 {
        inbox.post(()).unwrap();
        sim.run_until_idle();
        assert_eq!(inbox.figures().panicked, panics);
    }
}

#[test]
fn a_destructor_that_panics_at_the_deadline_gets_no_handler_dropped_early() {
    struct Noisy<F: FnMut()>(F);

    impl<F: FnMut()> Drop for Noisy<F> {
        fn drop(&mut self) {
            (self.0)();
        }
    }

    let sim = Sim::new();
    sim.allow_panics();
    let long_backlog = sim.register(200, |()| {}).unwrap();
    let (mut record, depths) = recorder();
    let watched = long_backlog.address();
    let state = Noisy(move || record(watched.figures().depth));
    let victim = sim.register(1, move |_: Noisy<fn()>| _ = &state).unwrap();
    let _holds = (long_backlog.hold().unwrap(), victim.hold().unwrap());
    (0..200).for_each(|_| long_backlog.post(()).unwrap());
    victim.post(Noisy(|| panic!("as it is meant to"))).unwrap();
    assert_eq!(sim.shutdown(Duration::ZERO).totals.panicked, 1);
    assert_eq!(*depths.borrow(), [0]);
}
