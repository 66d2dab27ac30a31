use super::completions::receiver;
use super::prelude::*;

pub fn shutdown_lets_a_pipeline_finish_and_its_acknowledgements_arrive(rig: &impl Rig) {
    type Job = (u8, Completion<u8>);

    fn stage(rig: &impl Rig, handler: impl FnMut(Job) + Send + 'static) -> Registration<Job> {
        rig.register_with(rig.mailbox::<Job, 10>(), Options::new(), handler).unwrap()
    }

    let log = rig.log();
    let acks = rig.register_with(rig.mailbox::<u8, 10>(), Options::new(), log.recorder()).unwrap();
    let last = stage(rig, |(number, done)| done.complete(number)).address();
    let middle = stage(rig, move |job| last.post(job).unwrap()).address();
    let first = stage(rig, move |job| middle.post(job).unwrap());
    let hold = first.hold().unwrap();
    for number in 0..10 {
        first.post((number, acks.reserve(0, |done| code(done.result)).unwrap())).unwrap();
    }
    rig.scheduler().request_shutdown(LONG);
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(books(rig.scheduler().figures()), (40, 40, 0));
    assert!(!rig.scheduler().timed_out());
}

pub fn shutdown_refuses_outsiders_and_stops_sources(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(mortal(log));
    let (hold, flags) = (inbox.hold().unwrap(), inbox.flags(0, |_| 8).unwrap());
    let timer = inbox.every(SHORT, 0, |_| 9).unwrap();
    flags.raise(1).unwrap();
    inbox.post(1).unwrap();
    assert!(!rig.scheduler().is_shutting_down());
    rig.scheduler().request_shutdown(LONG);

    assert!(rig.scheduler().is_shutting_down() && !rig.scheduler().is_stopped());
    assert_eq!(refusal(inbox.post(2)), Refusal::ShuttingDown);
    assert_eq!(inbox.reserve::<u8>(0, |_| 3).unwrap_err(), Refusal::ShuttingDown);
    assert_eq!(flags.raise(1), Err(SourceError::Closed(Refusal::ShuttingDown)));
    assert_eq!(timer.reset(SHORT), Race::TooLate);
    let late = rig.register_with(rig.mailbox::<u8, 1>(), Options::new(), |_| {});
    assert_eq!(late.unwrap_err().reason, SetupError::ShuttingDown);

    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1, DROPPED]);
    assert_eq!(refusal(inbox.post(4)), Refusal::ShuttingDown);
    assert_eq!(rig.scheduler().figures().refused, 3);
}

pub fn shutdown_waits_for_a_reserved_completion(rig: &impl Rig) {
    let log = rig.log();
    let receiver = receiver(rig, log);
    let [finished, cancelled] = [1, 2].map(|key| receiver.reserve(key, |done| done).unwrap());
    rig.scheduler().request_shutdown(LONG);
    rig.until(|| !rig.scheduler().has_work());
    finished.complete(10);
    rig.until(|| receiver.figures().handled == 1);
    assert!(!receiver.is_removed());
    cancelled.cancel();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1, 10]);
    assert!(!rig.scheduler().timed_out());
}

pub fn at_the_deadline_backlogs_are_discarded_and_handlers_dropped_last(rig: &impl Rig) {
    let log = rig.log();
    let idle = rig.serve(mortal(log));
    let held = rig.register_with(rig.mailbox::<Token, 40>(), Priority::Low.into(), |_| {}).unwrap();
    let _hold = held.hold().unwrap();
    (0..40).for_each(|_| held.post(log.token(1)).unwrap());
    let start = rig.scheduler().now();
    rig.scheduler().request_shutdown(LONG);
    rig.shut_down(SHORT);

    assert!((start + SHORT..start + LONG).contains(&rig.scheduler().now()));
    log.assert(&core::array::from_fn::<_, 41, _>(|at| if at < 40 { 1 } else { DROPPED }));
    assert_eq!(books(rig.scheduler().figures()), (40, 0, 40));
    assert!(rig.scheduler().timed_out() && idle.is_removed() && held.is_removed());
}

pub fn a_leaked_completion_is_reported_and_holds_nothing_up_for_ever(rig: &impl Rig) {
    let inbox = rig.register_with(rig.mailbox::<u8, 1>(), Options::new(), |_| {}).unwrap();
    let leaked = inbox.reserve::<()>(0, |_| 0).unwrap();
    assert_eq!(refusal(inbox.post(1)), Refusal::Full);
    rig.shut_down(SHORT);
    assert_eq!((rig.scheduler().figures().reserved, rig.scheduler().timed_out()), (1, true));
    drop(leaked);
}

pub fn shutdown_ends_waits_for_room_and_for_a_completion(rig: &impl Rig) {
    let worker = rig.mailbox::<Completion<u8>, 1>();
    let worker =
        rig.register_with(worker, Options::new(), |done: Completion<u8>| done.complete(0)).unwrap();
    let _hold = worker.hold().unwrap();
    let (completion, pending) = rig.pool::<Reply<u8>, 1>().vacancy().unwrap().reply();
    worker.post(completion).unwrap();
    rig.scheduler().request_shutdown(SHORT);
    assert_eq!(rig.finish(worker.room()).unwrap_err(), Refusal::ShuttingDown);
    assert_eq!(rig.finish(pending), Err(Failure::Abandoned));
}

pub fn a_handler_can_ask_for_shutdown(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(with_context(|number: u8, cx| {
        cx.scheduler().request_shutdown(LONG);
        log.push(number);
        if number < 3 {
            cx.post(number + 1).unwrap();
        }
    }));
    inbox.post(1).unwrap();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1, 2, 3]);
}

pub fn an_idle_dispatcher_shuts_down_cleanly_with_no_time_to_spare(rig: &impl Rig) {
    let log = rig.log();
    rig.serve(mortal(log));
    rig.settle();
    rig.shut_down(Duration::ZERO);
    log.assert(&[DROPPED]);
    assert!(!rig.scheduler().timed_out());
}

pub fn no_call_starts_after_a_shutdown_with_no_time_to_spare(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 6>());
    let stopper = with_context(|number: u8, cx| {
        cx.scheduler().request_shutdown(Duration::ZERO);
        log.push(number);
    });
    (1..=6).for_each(|number| inbox.post(number).unwrap());
    rig.register_with(inbox, Options::new(), stopper).unwrap();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1]);
    assert_eq!(books(rig.scheduler().figures()), (6, 1, 5));
    assert!(rig.scheduler().timed_out());
}
