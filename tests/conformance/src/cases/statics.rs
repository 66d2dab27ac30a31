//! Timers and flags that firmware would declare as a `static`.

use super::prelude::*;

fn inbox(rig: &impl Rig) -> &'static Mailbox<u8, 4> {
    rig.keep(Mailbox::new())
}

fn record(rig: &impl Rig, inbox: &'static Mailbox<u8, 4>, log: &'static Log) -> Registration<u8> {
    rig.register_with(inbox.address(), Options::new(), log.recorder()).unwrap()
}

pub fn a_static_timer_is_armed_again_and_again_with_no_room_in_the_table<R: Rig>(rig: &R) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |tick: Tick| tick.key as u8 + 1));
    let handler = record(rig, inbox, log);
    assert!((0..R::SOURCES).all(|_| handler.flags(0, |_| 0).is_ok()));
    for (calls, before) in [(1, Rearm::Idle), (2, Rearm::Delivered), (3, Rearm::Delivered)] {
        let start = rig.scheduler().now();
        assert_eq!(timer.after(SHORT), Ok(before));
        rig.until(|| log.len() == calls);
        assert!(rig.scheduler().now() >= start + SHORT && !timer.is_pending());
    }
    rig.settle();
    log.assert(&[1, 1, 1]);
    assert_eq!(books(handler.figures()), (3, 3, 0));
}

pub fn arming_a_static_timer_says_whether_its_deadline_had_passed(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |_: Tick| 1));
    let hold = record(rig, inbox, log).hold().unwrap();
    assert_eq!((timer.is_pending(), timer.cancel()), (false, Race::TooLate));
    assert_eq!((timer.after(LONG), timer.is_pending()), (Ok(Rearm::Idle), true));
    assert_eq!(timer.after(Duration::ZERO), Ok(Rearm::InTime));
    assert_eq!(timer.after(SHORT), Ok(Rearm::Overdue));
    rig.let_pass(SHORT);
    assert_eq!((timer.is_pending(), timer.after(LONG)), (true, Ok(Rearm::Overdue)));
    hold.resume();
    rig.settle();
    log.assert(&[]);
    assert_eq!((timer.cancel(), timer.is_pending()), (Race::Won, false));
    assert_eq!(timer.after(LONG), Ok(Rearm::Idle));

    let all = [Rearm::Idle, Rearm::InTime, Rearm::Overdue, Rearm::Delivered];
    assert_eq!(all.map(|rearm| rearm.had_passed()), [false, false, true, true]);
}

pub fn static_and_other_timers_fire_in_the_order_of_their_deadlines(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let first = rig.keep(StaticTimer::new(inbox, |_: Tick| 1));
    let third = rig.keep(StaticTimer::new(inbox, |_: Tick| 3));
    let handler = record(rig, inbox, log);
    let hold = handler.hold().unwrap();
    assert_eq!(first.at(rig.scheduler().now() + SHORT), Ok(Rearm::Idle));
    handler.after(2 * SHORT, 0, |_| 2).unwrap();
    assert_eq!(third.after(3 * SHORT), Ok(Rearm::Idle));
    handler.after(4 * SHORT, 0, |_| 4).unwrap();
    hold.resume();
    rig.until(|| log.len() == 4);
    log.assert(&[1, 2, 3, 4]);
}

pub fn a_static_timeout_never_overtakes_what_came_before_its_deadline(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |_: Tick| 100));
    let hold = record(rig, inbox, log).hold().unwrap();
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    assert_eq!(timer.after(Duration::ZERO), Ok(Rearm::Idle));
    hold.resume();
    rig.finish(rig.scheduler().idle());
    log.assert(&[1, 2, 3, 100]);
}

pub fn a_static_timer_ticks_until_it_is_cancelled(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |_: Tick| 1));
    record(rig, inbox, log);
    assert_eq!(timer.every(Duration::ZERO), Err(SourceError::ZeroPeriod));
    assert!(!timer.is_pending());
    assert_eq!(timer.every(SHORT), Ok(Rearm::Idle));
    assert_eq!(timer.set_period(Duration::ZERO), Err(SourceError::ZeroPeriod));
    rig.until(|| log.len() >= 3);
    assert!(timer.is_pending());
    assert_ne!(timer.cancel(), Race::TooLate);
    rig.settle();
    let calls = log.len();
    rig.let_pass(2 * SHORT);
    assert_eq!((log.len(), timer.is_pending()), (calls, false));
}

pub fn a_static_timer_that_is_armed_early_counts_from_its_handlers_arrival(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |_: Tick| 1));
    assert_eq!((timer.after(SHORT), timer.is_pending()), (Ok(Rearm::Idle), true));
    rig.let_pass(2 * SHORT);
    let start = rig.scheduler().now();
    record(rig, inbox, log);
    rig.until(|| log.len() == 1);
    assert!(rig.scheduler().now() >= start + SHORT);
}

pub fn static_sources_stop_with_their_handler_and_serve_the_next(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |_: Tick| 100));
    let flags = rig.keep(StaticFlags::new(inbox, |raised: Raised| raised.bits as u8));
    let old = record(rig, inbox, log);
    let _hold = old.hold().unwrap();
    assert_eq!((timer.every(SHORT), flags.raise(1)), (Ok(Rearm::Idle), Ok(0)));
    old.remove(Removal::Discard).unwrap();
    assert_eq!(timer.after(SHORT), Err(SourceError::Closed(Refusal::Removed)));
    assert_eq!(flags.raise(2), Err(SourceError::Closed(Refusal::Removed)));
    rig.finish(old.removed());
    assert_eq!(
        (timer.after(SHORT), timer.is_pending()),
        (Err(SourceError::Closed(Refusal::Removed)), false)
    );

    record(rig, inbox, log);
    rig.let_pass(2 * SHORT);
    log.assert(&[]);
    assert_eq!((flags.raise(4), timer.after(SHORT)), (Ok(0), Ok(Rearm::Idle)));
    rig.until(|| log.len() == 2);
    log.assert(&[4, 100]);
}

pub fn shutdown_silences_static_sources(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let timer = rig.keep(StaticTimer::new(inbox, |_: Tick| 100));
    let flags = rig.keep(StaticFlags::new(inbox, |_: Raised| 101));
    let hold = record(rig, inbox, log).hold().unwrap();
    assert_eq!((timer.every(SHORT), flags.raise(1)), (Ok(Rearm::Idle), Ok(0)));
    inbox.post(1).unwrap();
    rig.scheduler().request_shutdown(LONG);
    let closed = Err(SourceError::Closed(Refusal::ShuttingDown));
    assert_eq!([timer.after(Duration::ZERO), timer.every(SHORT)], [closed; 2]);
    assert_eq!(flags.raise(1), Err(SourceError::Closed(Refusal::ShuttingDown)));
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1]);
    assert!(!timer.is_pending() && !rig.scheduler().timed_out());
}

pub fn static_flags_merge_and_wait_for_their_handler(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), inbox(rig));
    let flags = rig.keep(StaticFlags::new(inbox, |raised: Raised| raised.bits as u8));
    let lowered = rig.keep(StaticFlags::new(inbox, |_: Raised| 100));
    assert_eq!([1, 4, 1, 8].map(|bit| flags.raise(bit).unwrap()), [0, 1, 5, 5]);
    assert_eq!(flags.lower(8 | 16), Ok(13));
    assert_eq!((lowered.raise(1), lowered.lower(1)), (Ok(0), Ok(1)));
    record(rig, inbox, log);
    rig.until(|| log.len() == 1);
    assert_eq!(flags.raise(2), Ok(0));
    rig.settle();
    log.assert(&[5, 2]);
}
