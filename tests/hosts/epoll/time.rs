use std::thread;
use std::time::{Duration, Instant};

use postlude::{Race, Tick, with_context};

use super::*;

#[test]
fn no_delay_fires_early_panics_or_spins() {
    let (event_loop, fired) = (new_loop(), Rc::new(RefCell::new(Vec::new())));
    let short = [0, 1, 999_000].map(Duration::from_nanos);
    let long = [Duration::from_millis((1 << 31) + 1), Duration::from_secs(1 << 33), Duration::MAX];
    let log = fired.clone();
    let handler = event_loop.register(1, move |()| log.borrow_mut().push(Instant::now())).unwrap();
    for delay in long {
        let timer = handler.after(delay, 0, |_| ()).unwrap();
        settle(&event_loop);
        assert_eq!(timer.cancel(), Race::Won);
    }
    for delay in short {
        let start = Instant::now();
        handler.after(delay, 0, |_| ()).unwrap();
        until(&event_loop, || !fired.borrow().is_empty());
        assert!(matches!(fired.take()[..], [at] if at - start >= delay));
        settle(&event_loop);
    }
}

/// A busy machine can make any one late, but a loop that counted milliseconds would make them all.
#[test]
fn a_timer_can_be_finer_than_a_millisecond() {
    let (event_loop, begun) = (new_loop(), Instant::now());
    let handler = event_loop.register(1, |()| {}).unwrap();
    for round in 1.. {
        let start = Instant::now();
        handler.after(Duration::from_micros(300), 0, |_| ()).unwrap();
        until(&event_loop, || handler.figures().handled == round);
        if start.elapsed() < Duration::from_millis(1) {
            break;
        }
        assert!(begun.elapsed() < PATIENCE);
    }
}

#[test]
fn a_timer_that_was_put_back_or_followed_a_cancelled_one_still_fires() {
    let event_loop = new_loop();
    let handler = event_loop.register(1, |()| {}).unwrap();
    for round in 1..=5 {
        let soon = handler.after(Duration::from_millis(1), 0, |_| ()).unwrap();
        let hold = handler.hold().unwrap();
        event_loop.dispatch().unwrap();
        if round % 2 == 0 {
            soon.reset(Duration::from_millis(3));
        } else {
            soon.cancel();
            handler.after(Duration::from_millis(3), 0, |_| ()).unwrap();
        }
        hold.resume();
        let start = Instant::now();
        until(&event_loop, || handler.figures().handled == round);
        assert!(start.elapsed() < PATIENCE / 2, "only the wait's own limit woke it");
    }
}

#[test]
fn a_late_periodic_timer_keeps_its_phase_and_counts_what_it_missed() {
    const PERIOD: Duration = Duration::from_millis(1);

    let (event_loop, ticks) = (new_loop(), Rc::new(RefCell::new(Vec::new())));
    let log = ticks.clone();
    let slow = with_context(move |tick: Tick, cx| {
        assert!(cx.scheduler().now() >= tick.deadline);
        log.borrow_mut().push(tick);
        thread::sleep(PERIOD * 7 / 2);
    });
    event_loop.register(1, slow).unwrap().every(PERIOD, 0, |tick| tick).unwrap();
    until(&event_loop, || ticks.borrow().len() >= 4);
    for pair in ticks.take().windows(2) {
        assert!(pair[1].missed >= 2);
        assert_eq!(pair[1].deadline, pair[0].deadline + PERIOD * (pair[1].missed + 1));
    }
}
