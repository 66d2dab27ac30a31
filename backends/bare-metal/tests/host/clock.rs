use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use postlude_bare_metal::Idle;
use postlude_core::{Dispatcher, Instant, Mailbox, Platform, StaticTimer, Status, Tick};

use crate::counter::new;
use crate::keep;

#[test]
fn time_follows_the_counter_through_every_wrap() {
    fn check<const HERTZ: u32, const BITS: u32>() {
        let (model, clock) = new::<HERTZ, BITS>();
        let mut counts = 0;
        for step in [0, 1, (1 << BITS) - 1, 1 << (BITS - 1), 7].repeat(50) {
            counts += step;
            model.counts.store(counts, Relaxed);
            let exact = (u128::from(counts) * 1_000_000_000 / u128::from(HERTZ)) as u64;
            // The length of a count is rounded down, by less than 2⁻³² ns.
            assert!(
                (exact - (counts >> 32).min(exact)).saturating_sub(1) <= clock.now().as_nanos()
            );
            assert!(clock.now().as_nanos() <= exact);
        }
    }
    check::<1, 8>();
    check::<32_768, 24>();
    check::<16_000_000, 16>();
    check::<72_000_000, 32>();
    check::<1_000_000_000, 32>();
}

#[test]
fn a_counter_that_wraps_between_accesses_never_makes_time_jump() {
    let (model, clock) = new::<1_000_000, 8>();
    model.drift.store(37, Relaxed);
    for reading in 0..1_000 {
        assert_eq!(clock.now().as_nanos(), reading * 37_000);
    }
}

#[test]
fn an_alarm_that_the_counter_overtakes_is_set_again() {
    for drift in 0..20 {
        for wait in 0..40 {
            let (model, clock) = new::<1_000_000, 16>();
            model.counts.store(65_500, Relaxed);
            model.drift.store(drift, Relaxed);
            clock.wake_by(clock.now() + Duration::from_micros(wait));
            let ahead = model.rings_at.load(Relaxed) - 65_500;
            assert!((wait..200).contains(&ahead), "{ahead} for {wait} with a drift of {drift}");
        }
    }
}

#[test]
fn an_alarm_is_right_however_long_ago_the_clock_was_read() {
    for (unread, wait, rings_at) in [(0, 500, 500), (400, 500, 500), (30_000, 500, 30_001)] {
        let (model, clock) = new::<1_000_000, 16>();
        clock.on_alarm(&[]);
        model.counts.store(unread, Relaxed);
        clock.wake_by(Instant::ZERO + Duration::from_micros(wait));
        assert_eq!(model.rings_at.load(Relaxed), rings_at, "after {unread} counts");
    }
}

#[test]
fn an_alarm_is_never_late_for_a_deadline_near_half_a_wrap() {
    fn check<const HERTZ: u32>() {
        let half_wrap = (1 << 31) * 1_000_000_000 / u64::from(HERTZ);
        for percent in 50..110 {
            let ((model, clock), deadline) = (new::<HERTZ, 32>(), half_wrap / 100 * percent);
            clock.on_alarm(&[]);
            clock.wake_by(Instant::from_nanos(deadline));
            let due = u128::from(deadline) * u128::from(HERTZ) / 1_000_000_000;
            assert!(u128::from(model.rings_at.load(Relaxed)) <= due + 1, "{HERTZ} Hz, {percent}%");
        }
    }
    check::<32_768>();
    check::<64_000_000>();
    check::<168_000_000>();
    check::<600_000_000>();
}

#[test]
fn an_alarm_is_not_missed_by_a_narrow_counter_that_is_slow_to_reach() {
    for drift in 1..60 {
        let (model, clock) = new::<1_000_000, 8>();
        model.drift.store(drift, Relaxed);
        clock.wake_by(Instant::ZERO);
        let last_access = model.counts.load(Relaxed) - drift;
        let ahead = model.rings_at.load(Relaxed).checked_sub(last_access + 1);
        assert!(ahead.is_some_and(|ahead| ahead < 128), "{ahead:?} with a drift of {drift}");
    }
}

#[test]
fn a_timer_that_was_set_before_the_clock_started_rings_on_time() {
    static TICKS: Mailbox<Instant, 1> = Mailbox::new();
    let (model, clock) = new::<1_000, 16>();
    let timer = keep(StaticTimer::with_alarm(clock, &TICKS, |tick| tick.deadline));
    _ = timer.after(Duration::from_millis(500));
    // Setting the peripheral up resets its comparator.
    model.rings_at.store(u64::MAX, Relaxed);
    clock.start();

    let (dispatcher, heard) = (keep(Dispatcher::<0>::new()), keep(AtomicU64::new(0)));
    dispatcher.register(&TICKS, |_| heard.store(model.counts.load(Relaxed), Relaxed)).unwrap();
    for _ in 0..3 {
        model.sleep();
        clock.on_alarm_with_timers(&[timer], &[]);
        dispatcher.poll();
    }
    assert!((501..=502).contains(&heard.load(Relaxed)), "{heard:?}");
}

#[test]
fn a_clocks_resolution_is_its_counts_length_rounded_up() {
    assert_eq!(new::<1, 8>().1.resolution_nanos(), 1_000_000_000);
    assert_eq!(new::<32_768, 24>().1.resolution_nanos(), 30_518);
    assert_eq!(new::<1_000_000_000, 32>().1.resolution_nanos(), 1);
}

#[test]
fn the_earliest_request_stands() {
    let (model, clock) = new::<1_000, 16>();
    for millis in [900, 300, 600] {
        clock.wake_by(Instant::ZERO + Duration::from_millis(millis));
    }
    assert_eq!(model.rings_at.load(Relaxed), 300);
}

#[test]
fn timers_are_never_early_in_real_time_and_at_most_two_counts_late() {
    let count = Duration::from_nanos(1_000_000_000 / 32_768);
    let day = Duration::from_secs(86_400);
    let delays = [0, 1, 999_000, 1_000_000_000].map(Duration::from_nanos);
    for delay in delays.into_iter().chain([day, Duration::from_millis((1 << 31) + 1)]) {
        let (model, clock) = new::<32_768, 24>();
        let dispatcher = keep(Dispatcher::<2>::new());
        let heard = Arc::new(Mutex::new(None));
        let note = heard.clone();
        let handler = move |_: Tick| *note.lock().unwrap() = Some(clock.now());
        clock.start();
        dispatcher.attach(clock).unwrap();
        let ticks = dispatcher.register(keep(Mailbox::<_, 1>::new()), handler);
        let ticks = ticks.unwrap();
        ticks.after(Duration::MAX, 0, |tick| tick).unwrap();
        ticks.after(delay, 0, |tick| tick).unwrap();

        let mut rings = 0;
        while dispatcher.poll() == Status::Busy || heard.lock().unwrap().is_none() {
            clock.idle(|| model.sleep()).idle(dispatcher);
            clock.on_alarm(&[dispatcher]);
            rings += 1;
            assert!(rings <= delay.as_secs() / 255 + 3, "it wakes more than each half wrap");
        }
        let waited = heard.lock().unwrap().unwrap().duration_since(Instant::ZERO);
        // The timer may have been started at any moment of the first count.
        let latest = delay + Duration::from_micros(62);
        let expected = if delay.is_zero() { delay..=delay } else { delay + count..=latest };
        assert!(expected.contains(&waited), "{waited:?} for {delay:?}");
    }
}
