//! A higher priority waits for one call, when it is a timer that wakes it.

use super::*;

const URGENT: u64 = u64::MAX;

#[test]
fn a_high_timer_waits_for_one_call_when_a_crowd_of_low_ones_is_due_with_it() {
    for crowd_is_due in [ms(4), ms(5)] {
        let bench = Bench::new::<1001>();
        let [low, high] = [Priority::Low, Priority::High].map(|at| bench.serve(at, ms(0)));
        (0..1000).for_each(|key| drop(low.after(crowd_is_due, key, |tick| tick.key).unwrap()));
        high.after(ms(5), URGENT, |tick| tick.key).unwrap();
        bench.clock.spend(ms(5));

        let mut calls = bench.run();
        let waited = calls.iter().position(|&key| key == URGENT).unwrap();
        assert!(waited <= 1, "it waited for {waited} calls");
        calls.remove(waited);
        assert!(calls.into_iter().eq(0..1000));
    }
}

#[test]
fn a_higher_timeout_that_falls_due_during_a_call_is_next() {
    use Priority::{High, Low, Normal};

    for (higher, lower) in [(High, Normal), (High, Low), (Normal, Low)] {
        let bench = Bench::new::<1>();
        let (urgent, slow) = (bench.serve(higher, ms(0)), bench.serve(lower, ms(2)));
        urgent.after(ms(3), URGENT, |tick| tick.key).unwrap();
        (1..=4).for_each(|number| slow.post(number).unwrap());
        assert_eq!(bench.run(), [1, 2, URGENT, 3, 4], "{higher:?} beside {lower:?}");
    }
}

#[test]
fn a_higher_timer_that_a_call_starts_is_next_if_the_call_outlasts_it() {
    let bench = Bench::new::<3>();
    let (high, work) = (bench.serve(Priority::High, ms(0)), bench.handler(ms(2)));
    let handler = move |number| {
        high.after(ms(1), URGENT, |tick| tick.key).unwrap();
        work(number);
    };
    let low = register(&bench.runner, mailbox::<_, 3>(), Priority::Low, handler).unwrap();
    (1..=3).for_each(|number| low.post(number).unwrap());
    assert_eq!(bench.run(), [1, URGENT, 2, URGENT, 3, URGENT]);
}

#[test]
fn a_high_periodic_timer_misses_no_tick_beside_a_low_backlog() {
    let bench = Bench::new::<1>();
    let (high, low) = (bench.serve(Priority::High, ms(0)), bench.serve(Priority::Low, ms(1)));
    high.every(ms(2), 0, |tick| URGENT - u64::from(tick.missed)).unwrap();
    (0..64).for_each(|_| low.post(0).unwrap());
    assert_eq!(bench.run(), [0, 0, URGENT].repeat(32));
}
