//! Deadlines in real time, of which a counter shows only the whole counts.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use postlude_bare_metal::{Idle, Level, run};
use postlude_core::*;

use crate::counter::new;
use crate::keep;

const DELAY: Duration = Duration::from_millis(5);

/// Calls `start` 0.9 ms into a count of a 1 kHz counter, and checks how long it really is until the
/// handler is called or removed. It tries the clock as the platform, and a level that has it.
fn assert_never_early(start: fn(&Scheduler, &Registration<()>)) {
    for on_a_level in [false, true] {
        let ((model, clock), dispatcher) = (new::<1_000, 16>(), keep(Dispatcher::<1>::new()));
        match on_a_level {
            true => keep(Level::new(|| {}).with_clock(clock)).start(dispatcher).unwrap(),
            false => dispatcher.attach(clock).unwrap(),
        }
        let quit = with_context(|(), cx| cx.registration().remove(Removal::Discard).unwrap());
        let inbox = dispatcher.register(keep(Mailbox::<(), 1>::new()), quit).unwrap();
        // It keeps a drain or a shutdown waiting.
        let _outstanding = inbox.reserve::<()>(0, drop).unwrap();

        model.counts.store(7, Relaxed);
        let started = Duration::from_micros(7_900);
        clock.start();
        start(dispatcher, &inbox);
        while dispatcher.poll() == Status::Busy || !inbox.is_removed() {
            clock.idle(|| model.sleep()).idle(dispatcher);
            clock.on_alarm(&[dispatcher]);
            assert!(model.counts.load(Relaxed) < 100, "it slept through its deadline");
        }
        let waited = Duration::from_millis(model.counts.load(Relaxed)) - started;
        let on_time = DELAY..=DELAY + Duration::from_millis(2);
        assert!(on_time.contains(&waited), "{waited:?}; on a level: {on_a_level}");
    }
}

#[test]
fn a_delay_that_starts_late_in_a_count_is_not_cut_short() {
    assert_never_early(|_, inbox| drop(inbox.after(DELAY, 0, drop).unwrap()));
}

#[test]
fn a_first_period_that_starts_late_in_a_count_is_not_cut_short() {
    assert_never_early(|_, inbox| drop(inbox.every(DELAY, 0, drop).unwrap()));
}

#[test]
fn a_reset_late_in_a_count_is_not_cut_short() {
    assert_never_early(|_, inbox| {
        assert_eq!(inbox.after(Duration::MAX, 0, drop).unwrap().reset(DELAY), Race::Won);
    });
}

#[test]
fn a_drain_that_starts_late_in_a_count_gets_its_whole_limit() {
    assert_never_early(|_, inbox| inbox.remove(Removal::Drain(DELAY)).unwrap());
}

#[test]
fn a_shutdown_that_starts_late_in_a_count_gets_its_whole_limit() {
    assert_never_early(|scheduler, _| scheduler.request_shutdown(DELAY));
}

#[test]
fn a_period_is_not_lengthened_by_the_counts_length() {
    let ((model, clock), dispatcher) = (new::<1_000, 16>(), keep(Dispatcher::<1>::new()));
    let heard = keep(Mutex::new(vec![]));
    dispatcher.attach(clock).unwrap();
    let note = |()| heard.lock().unwrap().push(model.counts.load(Relaxed));
    let inbox = dispatcher.register(keep(Mailbox::<(), 1>::new()), note).unwrap();
    inbox.every(DELAY, 0, drop).unwrap();
    for _ in 0..51 {
        model.counts.fetch_add(1, Relaxed);
        while dispatcher.poll() == Status::Busy {}
    }
    let gaps: Vec<_> = heard.lock().unwrap().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(gaps, [5; 9]);
}

#[test]
fn a_high_timer_misses_no_tick_beside_a_low_backlog() {
    let ((model, clock), dispatcher) = (new::<1_000_000, 32>(), keep(Dispatcher::<1>::new()));
    let missed = keep(Mutex::new(vec![]));
    clock.start();
    dispatcher.attach(clock).unwrap();
    let note = |tick: Tick| missed.lock().unwrap().push(tick.missed);
    let high = dispatcher.register_with(keep(Mailbox::<_, 1>::new()), Priority::High, note);
    let take_a_millisecond = with_context(|(), cx| {
        if model.counts.fetch_add(1_000, Relaxed) + 1_000 >= model.rings_at.load(Relaxed) {
            clock.on_alarm(&[cx.scheduler()]);
        }
    });
    let backlog = keep(Mailbox::<_, 101>::new());
    (0..101).for_each(|_| backlog.post(()).unwrap());
    dispatcher.register_with(backlog, Priority::Low, take_a_millisecond).unwrap();
    high.unwrap().every(Duration::from_millis(2), 0, |tick| tick).unwrap();

    run(&dispatcher.runner(), clock.idle(|| dispatcher.request_shutdown(Duration::ZERO)));
    assert_eq!(*missed.lock().unwrap(), [0; 50]);
}
