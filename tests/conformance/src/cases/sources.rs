use super::prelude::*;

fn key(tick: Tick) -> u8 {
    tick.key as u8
}

fn bits(raised: Raised) -> u8 {
    raised.bits as u8
}

pub fn timers_fire_once_in_order_and_never_early(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(with_context(|tick: Tick, cx| {
        log.push(if cx.scheduler().now() >= tick.deadline { key(tick) } else { 0 });
    }));
    let start = rig.scheduler().now();
    let delays =
        [Duration::ZERO, Duration::from_nanos(1), Duration::from_micros(999), SHORT, SHORT];
    let mut keys = 1..;
    let timers = delays.map(|delay| inbox.after(delay, keys.next().unwrap(), |tick| tick).unwrap());
    rig.until(|| log.len() == 5);
    assert!(rig.scheduler().now() >= start + SHORT);
    rig.let_pass(SHORT);
    log.assert(&[1, 2, 3, 4, 5]);
    assert!(timers.iter().all(|timer| timer.reset(SHORT) == Race::TooLate));
    assert!(timers.iter().all(|timer| timer.cancel() == Race::TooLate));
    assert_eq!(books(inbox.figures()), (5, 5, 0));
}

pub fn very_long_delays_neither_fire_nor_keep_the_dispatcher_busy(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let timers = [
        inbox.after(Duration::MAX, 1, key),
        inbox.every(Duration::MAX, 2, key),
        inbox.after(Duration::from_millis((1 << 31) + 1), 3, key),
        inbox.after(Duration::from_nanos(u64::MAX - 1), 4, key),
    ];
    rig.let_pass(SHORT);
    rig.settle();
    log.assert(&[]);
    assert!(timers.iter().all(|timer| timer.as_ref().unwrap().cancel() == Race::Won));
}

pub fn late_ticks_keep_their_deadlines_and_report_those_missed(rig: &impl Rig) {
    let (log, mut previous) = (rig.log(), None::<Instant>);
    let on_the_grid = move |tick: Tick| {
        let expected = previous.map(|previous| previous + SHORT * (tick.missed + 1));
        log.push(match expected {
            None => tick.missed.min(3) as u8,
            Some(expected) => 10 + u8::from(expected == tick.deadline),
        });
        previous = Some(tick.deadline);
    };
    let inbox = rig.serve(rig.pool::<_, 1>().take(on_the_grid).unwrap());
    let hold = inbox.hold().unwrap();
    let timer = inbox.every(SHORT, 0, |tick| tick).unwrap();
    rig.let_pass(SHORT * 9 / 2);
    hold.resume();
    rig.until(|| log.len() >= 4);
    assert_ne!(timer.cancel(), Race::TooLate);
    rig.settle();
    assert!(log.count(3) == 1 && log.count(10) == 0 && log.count(11) >= 3);
}

pub fn a_timer_that_is_due_can_still_be_cancelled_or_reset(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let hold = inbox.hold().unwrap();
    let [cancelled, postponed, _left] =
        [1, 2, 3].map(|at| inbox.after(Duration::ZERO, at, key).unwrap());
    rig.let_pass(SHORT);
    assert_eq!((cancelled.cancel(), postponed.reset(LONG)), (Race::Won, Race::Won));
    hold.resume();
    rig.let_pass(SHORT);
    rig.settle();
    log.assert(&[3]);
    assert_eq!(postponed.reset(SHORT), Race::Won);
    rig.until(|| log.len() == 2);
    log.assert(&[3, 2]);
}

pub fn a_cancel_says_when_a_delivery_overlaps_it(rig: &impl Rig) {
    let log = rig.log();
    let mut flags = None::<Flags>;
    let canceller = move |given: Option<Flags>| match given {
        Some(given) => _ = flags.insert(given).raise(1),
        None => log.push(flags.take().unwrap().cancel() as u8),
    };
    let inbox = rig.serve(rig.pool::<_, 1>().take(canceller).unwrap());
    inbox.post(inbox.flags(0, |_| None).ok()).unwrap();
    rig.settle();
    log.assert(&[Race::Overlapped as u8]);
}

pub fn a_stale_timer_never_reaches_its_places_next_owner(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let stale = inbox.after(LONG, 1, key).unwrap();
    assert_eq!(stale.cancel(), Race::Won);
    inbox.after(SHORT, 2, key).unwrap();
    assert_eq!((stale.reset(LONG), stale.cancel()), (Race::TooLate, Race::TooLate));
    rig.until(|| log.len() == 1);
    log.assert(&[2]);
}

pub fn flags_merge_and_need_no_room(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.register_with(rig.mailbox::<u8, 1>(), Options::new(), log.recorder()).unwrap();
    let (hold, flags) = (inbox.hold().unwrap(), inbox.flags(0, bits).unwrap());
    inbox.post(100).unwrap();
    assert_eq!([1, 4, 1, 8].map(|bit| flags.raise(bit).unwrap()), [0, 1, 5, 5]);
    assert_eq!(flags.lower(8 | 16), Ok(13));
    hold.resume();
    rig.settle();
    assert_eq!(flags.raise(2), Ok(0));
    rig.settle();
    log.assert(&[5, 100, 2]);
    assert_eq!(flags.cancel(), Race::Won);
}

pub fn flags_that_are_cancelled_or_lowered_stay_silent(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let hold = inbox.hold().unwrap();
    let [cancelled, lowered] = [1, 2].map(|key| inbox.flags(key, bits).unwrap());
    assert_eq!((cancelled.raise(1), lowered.raise(2)), (Ok(0), Ok(0)));
    assert_eq!((cancelled.cancel(), lowered.lower(2)), (Race::Won, Ok(2)));
    assert_eq!(cancelled.raise(1), Err(SourceError::Cancelled));
    hold.resume();
    rig.settle();
    log.assert(&[]);
}

pub fn a_concurrent_handler_hears_its_sources(rig: &impl Rig) {
    let log = rig.log();
    let inbox =
        rig.register_concurrent(rig.mailbox::<u8, 2>(), Options::new(), log.recorder()).unwrap();
    let flags = inbox.flags(0, bits).unwrap();
    inbox.after(SHORT, 1, key).unwrap();
    flags.raise(2).unwrap();
    inbox.post(3).unwrap();
    rig.until(|| log.len() == 3);
    rig.settle();
    assert!((1..=3).all(|entry| log.count(entry) == 1));
    assert_eq!(flags.cancel(), Race::Won);
}

pub fn a_source_that_cannot_be_made_says_why<R: Rig>(rig: &R) {
    let inbox = rig.mailbox::<u8, 1>();
    assert_eq!(inbox.after(SHORT, 0, key).unwrap_err(), SourceError::Unregistered);
    let inbox = rig.register_with(inbox, Options::new(), |_| {}).unwrap();
    assert_eq!(inbox.every(Duration::ZERO, 0, key).unwrap_err(), SourceError::ZeroPeriod);
    assert!((0..R::SOURCES).all(|_| inbox.flags(0, bits).is_ok()));
    assert_eq!(inbox.after(SHORT, 0, key).unwrap_err(), SourceError::TableFull);
    inbox.remove(Removal::Discard).unwrap();
    assert_eq!(inbox.flags(0, bits).unwrap_err(), SourceError::Closed(Refusal::Removed));
}

pub fn a_removed_handlers_sources_end_with_it<R: Rig>(rig: &R) {
    let log = rig.log();
    let old = rig.serve(log.recorder());
    let _hold = old.hold().unwrap();
    let (timer, flags) = (old.every(SHORT, 1, key).unwrap(), old.flags(0, bits).unwrap());
    flags.raise(2).unwrap();
    old.remove(Removal::Drain(LONG)).unwrap();
    rig.finish(old.removed());
    let new = rig.register_with(old.address(), Options::new(), log.recorder()).unwrap();
    assert_eq!((timer.reset(SHORT), flags.raise(2)), (Race::TooLate, Err(SourceError::Cancelled)));
    rig.let_pass(2 * SHORT);
    log.assert(&[]);
    assert!((0..R::SOURCES).all(|_| new.flags(0, bits).is_ok()));
}

pub fn a_wait_for_idleness_waits_for_a_timer_that_is_due(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let (once, periodic) = (inbox.after(LONG, 1, key).unwrap(), inbox.every(LONG, 2, key).unwrap());
    rig.settle();
    assert_eq!(once.reset(Duration::ZERO), Race::Won);
    rig.finish(rig.scheduler().idle());
    log.assert(&[1]);
    assert_eq!(periodic.reset(Duration::ZERO), Race::Won);
    rig.settle();
    log.assert(&[1, 2]);
    inbox.after(Duration::ZERO, 3, key).unwrap();
    rig.finish(rig.scheduler().idle());
    log.assert(&[1, 2, 3]);
}
