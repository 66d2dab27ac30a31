use super::life::{START, STOP, life};
use super::prelude::*;

pub(super) const POISON: u8 = 99;

/// Logs each key, and then 1 for a removal, 2 for a panic or 3 for a shutdown.
pub(super) fn supervisor(rig: &impl Rig, log: &'static Log) -> Registration<Gone> {
    rig.serve(|gone: Gone| {
        let reasons = [Refusal::Removed, Refusal::Panicked, Refusal::ShuttingDown];
        log.push(gone.key as u8);
        log.push(1 + reasons.iter().position(|&it| it == gone.reason).unwrap() as u8);
    })
}

/// Like [`mortal`], and it panics at [`POISON`].
pub(super) fn fragile(log: &'static Log) -> impl Fn(u8) + Send + Sync {
    let mortal = mortal(log);
    move |entry| {
        assert_ne!(entry, POISON, "a handler that is meant to panic");
        mortal(entry);
    }
}

pub fn a_monitor_tells_once_when_a_handler_has_been_dropped(rig: &impl Rig) {
    let log = rig.log();
    let (supervisor, worker) = (supervisor(rig, log), rig.serve(mortal(log)));
    worker.every(LONG, 0, |_| 0).unwrap();
    let _monitor = supervisor.monitor(&worker, 7, |gone| gone).unwrap();
    worker.after(LONG, 0, |_| 0).unwrap();
    rig.settle();
    worker.remove(Removal::Drain(LONG)).unwrap();
    rig.until(|| log.len() == 3);

    let next = rig.register_with(worker.address(), Options::new(), |_| {}).unwrap();
    next.remove(Removal::Discard).unwrap();
    rig.finish(next.removed());
    rig.settle();
    log.assert(&[DROPPED, 7, 1]);
}

pub fn a_monitor_of_a_handler_that_has_gone_tells_at_once(rig: &impl Rig) {
    let log = rig.log();
    let (supervisor, worker) = (supervisor(rig, log), rig.serve(|()| {}));
    worker.remove(Removal::Discard).unwrap();
    rig.finish(worker.removed());
    let _monitor = supervisor.monitor(&worker, 7, |gone| gone).unwrap();
    rig.settle();
    log.assert(&[7, 1]);
}

pub fn a_monitor_that_is_dropped_is_silent_and_gives_its_room_back<R: Rig>(rig: &R) {
    let log = rig.log();
    let (supervisor, worker) = (supervisor(rig, log), rig.serve(|()| {}));
    let monitor = |key| supervisor.monitor(&worker, key, |gone| gone);
    (0..2 * R::SOURCES).for_each(|_| drop(monitor(0).unwrap()));
    let (_timer, dropped) = (worker.flags(0, drop).unwrap(), monitor(0).unwrap());
    let kept = [1, 2].map(|key| monitor(key).unwrap());
    assert_eq!(monitor(3).unwrap_err(), SourceError::TableFull);
    drop(dropped);
    worker.remove(Removal::Discard).unwrap();
    rig.settle();
    assert_eq!((log.len(), log.count(1), log.count(2)), (4, 3, 1));

    drop(kept);
    (0..R::SOURCES).for_each(|_| drop(supervisor.after(LONG, 0, |_| unreachable!()).unwrap()));
}

pub fn a_monitor_hears_of_a_handler_on_another_dispatcher(rig: &impl Rig) {
    let (log, other) = (rig.log(), rig.keep(Dispatcher::<1>::new()).runner());
    let worker = other.register(rig.mailbox::<(), 1>(), |()| {}).unwrap();
    let _monitor = supervisor(rig, log).monitor(&worker, 7, |gone| gone).unwrap();
    other.request_shutdown(LONG);
    while other.poll() != Status::Stopped {}
    rig.settle();
    log.assert(&[7, 3]);
}

pub fn a_monitor_holds_up_no_shutdown_and_may_outlast_both_handlers(rig: &impl Rig) {
    let log = rig.log();
    let (supervisor, worker) = (supervisor(rig, log), rig.serve(|()| {}));
    let monitor = supervisor.monitor(&worker, 7, |gone| gone).unwrap();
    rig.shut_down(LONG);
    assert_eq!((log.len(), rig.scheduler().timed_out()), (0, false));
    drop(monitor);
}

pub fn a_monitor_tells_of_a_panic_even_during_a_drain(rig: &impl Rig) {
    let log = rig.log();
    let (supervisor, worker) = (supervisor(rig, log), rig.serve(fragile(log)));
    let (_monitor, hold) = (supervisor.monitor(&worker, 7, |gone| gone), worker.hold().unwrap());
    worker.post(POISON).unwrap();
    worker.remove(Removal::Drain(LONG)).unwrap();
    hold.resume();
    rig.settle();
    log.assert(&[DROPPED, 7, 2]);
}

pub fn a_restarted_handler_keeps_its_backlog_until_its_restarts_run_out(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 8>());
    [1, POISON, 2, POISON, 3, POISON, 4].into_iter().for_each(|it| inbox.post(it).unwrap());
    let worker = rig.store(restarting(2, Duration::MAX, || fragile(log)));
    let worker = rig.register_with(inbox, Options::new(), worker).unwrap();
    rig.finish(worker.removed());
    log.assert(&[1, DROPPED, 2, DROPPED, 3, DROPPED]);
    assert_eq!((books(worker.figures()), worker.figures().panicked), ((7, 6, 1), 3));
    assert_eq!(refusal(worker.post(5)), Refusal::Panicked);
}

pub fn restarts_are_counted_afresh_in_each_period(rig: &impl Rig) {
    let log = rig.log();
    let worker = rig.serve(rig.store(restarting(1, SHORT, || fragile(log))));
    let flags = worker.flags(0, |_| 1).unwrap();
    for _ in 0..2 {
        worker.post(POISON).unwrap();
        rig.settle();
        rig.let_pass(SHORT);
    }
    flags.raise(1).unwrap();
    rig.settle();
    log.assert(&[DROPPED, DROPPED, 1]);
}

pub fn a_restarted_handler_is_told_of_its_life_afresh_and_has_no_old_sources(rig: &impl Rig) {
    let log = rig.log();
    let worker = rig.serve(rig.store(restarting(1, LONG, || with_life(life, fragile(log)))));
    rig.settle();
    let (flags, hold) = (worker.flags(0, |_| 9).unwrap(), worker.hold().unwrap());
    [POISON, 1].into_iter().for_each(|it| worker.post(it).unwrap());
    hold.resume();
    rig.settle();
    assert_eq!(flags.raise(1), Err(SourceError::Cancelled));
    rig.shut_down(LONG);
    log.assert(&[START, DROPPED, START, 1, STOP, DROPPED]);
}

pub fn a_handler_that_panics_as_it_starts_or_stops_holds_nothing_up(rig: &impl Rig) {
    let log = rig.log();
    let panics_at = |entry| {
        with_life(life, move |heard| assert_ne!(heard, entry, "a handler that is meant to panic"))
    };
    let stillborn = rig.serve(rig.store(restarting(2, LONG, move || panics_at(START))));
    let resumed = rig.serve_with(Options::new().resume_after_panic(), panics_at(START));
    let restarted = rig.serve(rig.store(restarting(1, LONG, move || panics_at(STOP))));
    let _monitor = supervisor(rig, log).monitor(&stillborn, 7, |gone| gone).unwrap();
    resumed.post(1).unwrap();
    rig.settle();
    rig.shut_down(LONG);
    log.assert(&[7, 2]);
    let calls_and_panics = |it: &Registration<u8>| (it.figures().handled, it.figures().panicked);
    assert_eq!([&stillborn, &resumed, &restarted].map(calls_and_panics), [(3, 3), (3, 1), (4, 2)]);
    assert!(!rig.scheduler().timed_out());
}

pub fn a_restart_outlasts_a_panicking_destructor_and_ends_if_nothing_can_be_made(rig: &impl Rig) {
    let (log, mut made) = (rig.log(), 0);
    let worker = rig.serve(rig.store(restarting(9, LONG, move || {
        made += 1;
        assert!(made <= 2, "a constructor that is meant to panic");
        let (bomb, fragile) = ((made == 1).then(|| Bomb), fragile(log));
        move |entry| (fragile(entry), &bomb).0
    })));
    let hold = worker.hold().unwrap();
    [POISON, 1, POISON, 2].into_iter().for_each(|it| worker.post(it).unwrap());
    hold.resume();
    rig.finish(worker.removed());
    log.assert(&[DROPPED, 1, DROPPED]);
    assert_eq!((books(worker.figures()), worker.figures().panicked), ((4, 3, 1), 5));
}
