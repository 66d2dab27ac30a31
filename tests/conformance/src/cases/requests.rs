use portable_atomic::{AtomicU8, Ordering::SeqCst};

use super::completions::receiver;
use super::prelude::*;

/// Another dispatcher, whose clock and passes are the case's to move.
pub(super) struct Stopwatch {
    seconds: AtomicU8,
    dispatcher: Dispatcher<2>,
    inbox: Mailbox<(), 1>,
}

impl Platform for Stopwatch {
    fn now(&self) -> Instant {
        Instant::ZERO + Duration::from_secs(self.seconds.load(SeqCst).into())
    }
}

impl Stopwatch {
    pub(super) fn new(rig: &impl Rig) -> &'static Self {
        let (dispatcher, inbox) = (Dispatcher::new(), Mailbox::new());
        rig.keep(Self { seconds: AtomicU8::new(0), dispatcher, inbox }).start()
    }

    fn start(&'static self) -> &'static Self {
        self.dispatcher.attach(self).unwrap();
        self.dispatcher.register(&self.inbox, drop).unwrap();
        self
    }

    pub(super) fn limit(&'static self, work: Completion<u8>, seconds: u64) -> Completion<u8> {
        self.inbox.address().with_time_limit(work, Duration::from_secs(seconds)).unwrap().0
    }

    fn set(&self, seconds: u8) {
        self.seconds.store(seconds, SeqCst);
    }

    /// Sets the time, and has the dispatcher notice it.
    pub(super) fn serve(&'static self, seconds: u8) {
        self.set(seconds);
        while self.dispatcher.poll() == Status::Busy {}
    }
}

pub(super) fn ask(asker: &Address<u8>, limit: Duration) -> (Completion<u8>, Request) {
    asker.request(limit, 0, outcome).unwrap()
}

/// Checks that the dispatcher has room for exactly `free` more sources.
#[track_caller]
pub(super) fn assert_room_in_table(inbox: &Address<u8>, free: usize) {
    match inbox.after(LONG, 0, |_| 0) {
        Ok(timer) => {
            assert_room_in_table(inbox, free.checked_sub(1).expect("there is more room"));
            timer.cancel();
        }
        Err(error) => assert_eq!((error, free), (SourceError::TableFull, 0)),
    }
}

pub fn unanswered_requests_fill_neither_the_mailbox_nor_the_table<R: Rig>(rig: &R) {
    let log = rig.log();
    let asker = rig.register_with(rig.mailbox::<u8, 4>(), Options::new(), log.recorder()).unwrap();
    let kept_by_the_worker = [(); 3].map(|()| {
        let start = rig.scheduler().now();
        let four = [(); 4].map(|()| ask(&asker, SHORT));
        rig.settle();
        assert!(rig.scheduler().now() >= start + SHORT);
        four
    });
    assert_room_in_table(&asker, R::SOURCES);
    for (work, request) in kept_by_the_worker.into_iter().flatten() {
        assert_eq!((work.is_wanted(), request.cancel()), (false, Race::TooLate));
        work.complete(1);
    }
    rig.settle();
    log.assert(&[TIMED_OUT; 12]);
    assert_eq!(books(asker.figures()), (12, 12, 0));
}

pub fn an_answer_in_time_wins_though_its_asker_is_held_past_the_deadline(rig: &impl Rig) {
    let (log, stopwatch) = (rig.log(), Stopwatch::new(rig));
    let asker = rig.serve(log.recorder());
    let hold = asker.hold().unwrap();
    let work = stopwatch.limit(asker.reserve(0, outcome).unwrap(), 2);
    stopwatch.serve(1);
    work.complete(1);
    stopwatch.serve(9);

    // The same by the rig's clock, where a busy host can make the answer late.
    let deadline = rig.scheduler().now() + SHORT;
    ask(&asker, SHORT).0.complete(2);
    let was_late = rig.scheduler().now() >= deadline;
    rig.let_pass(SHORT);
    hold.resume();
    rig.settle();
    log.assert(&[1, if was_late && log.count(2) == 0 { TIMED_OUT } else { 2 }]);
}

pub fn a_late_answer_wins_only_until_the_dispatcher_notices_the_time(rig: &impl Rig) {
    let (log, stopwatch) = (rig.log(), Stopwatch::new(rig));
    let asker = rig.serve(log.recorder());
    let [late, later] = [(); 2].map(|()| stopwatch.limit(asker.reserve(0, outcome).unwrap(), 1));
    stopwatch.set(1);
    late.complete(1);
    stopwatch.serve(1);
    later.complete(2);
    rig.settle();
    log.assert(&[1, TIMED_OUT]);
}

pub fn a_request_passes_on_its_key_and_whatever_its_worker_does<R: Rig>(rig: &R) {
    let log = rig.log();
    let asker = receiver(rig, log);
    let request = |key| asker.request(LONG, key, |done| done).unwrap();
    let [(answered, _), (failed, _), (dropped, _), (cancelled, ended)] = [1, 2, 3, 4].map(request);
    assert_eq!((failed.key(), failed.is_wanted(), asker.figures().reserved), (2, true, 4));
    answered.complete(10);
    failed.fail(Failure::Code(20));
    drop(dropped);
    cancelled.cancel();
    assert_eq!(ended.cancel(), Race::TooLate);
    let _silent = asker.request(Duration::ZERO, 5, |done| done).unwrap();
    rig.settle();
    log.assert(&[1, 10, 2, 20, 3, ABANDONED, 5, TIMED_OUT]);
    assert_room_in_table(&rig.serve(log.recorder()), R::SOURCES);
}

pub fn a_withdrawn_request_is_heard_once_and_its_answer_is_dropped_by_the_giver<R: Rig>(rig: &R) {
    let log = rig.log();
    let asker = rig.serve(log.recorder());
    let failure = |done: Done<Token>| code(done.result.map(|_| 0));
    let (work, request) = asker.request(Duration::MAX, 0, failure).unwrap();
    rig.let_pass(SHORT);
    assert!(work.is_wanted() && !rig.scheduler().is_idle());
    assert_room_in_table(&asker, R::SOURCES - 1);

    assert_eq!((request.clone().cancel(), request.cancel()), (Race::Won, Race::TooLate));
    rig.settle();
    assert_room_in_table(&asker, R::SOURCES);
    work.complete(log.token(DROPPED));
    log.assert(&[CANCELLED, DROPPED]);
    assert_eq!(books(asker.figures()), (1, 1, 0));
}

pub fn a_worker_sees_which_of_its_queued_requests_are_still_wanted(rig: &impl Rig) {
    let (heard, seen) = (rig.log(), rig.log());
    let asker = rig.serve(heard.recorder());
    let worker = rig.serve(|work: Completion<u8>| {
        seen.push(work.is_wanted().into());
        work.complete(1);
    });
    let hold = worker.hold().unwrap();
    let [_, withdrawn, _] = [SHORT, LONG, LONG].map(|limit| {
        let (work, request) = ask(&asker, limit);
        worker.post(work).unwrap();
        request
    });
    rig.until(|| heard.len() == 1);
    withdrawn.cancel();
    hold.resume();
    rig.settle();
    seen.assert(&[0, 0, 1]);
    heard.assert(&[TIMED_OUT, CANCELLED, 1]);
}

pub fn running_work_sees_its_deadline_though_no_runner_is_free_to_serve_it(rig: &impl Rig) {
    let (heard, seen, stopwatch) = (rig.log(), rig.log(), Stopwatch::new(rig));
    let asker = rig.serve(heard.recorder());
    let worker = rig.serve(|work: Completion<u8>| {
        for seconds in 0..4 {
            stopwatch.set(seconds);
            seen.push(work.is_wanted().into());
        }
        work.complete(1);
    });
    worker.post(stopwatch.limit(asker.reserve(0, outcome).unwrap(), 2)).unwrap();
    rig.settle();
    seen.assert(&[1, 1, 0, 0]);
    heard.assert(&[TIMED_OUT]);
}

pub fn a_completion_is_wanted_until_its_receiver_has_gone(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 8>());
    let plain = inbox.reserve(0, outcome).unwrap();
    assert!(plain.is_wanted());
    let asker = rig.register_with(inbox, Options::new(), log.recorder()).unwrap();
    let (limited, _) = ask(&asker, LONG);
    asker.remove(Removal::Drain(LONG)).unwrap();
    assert!(plain.is_wanted() && limited.is_wanted());
    asker.remove(Removal::Discard).unwrap();
    assert!(!plain.is_wanted() && !limited.is_wanted());
    rig.finish(asker.removed());
    rig.register_with(asker.address(), Options::new(), log.recorder()).unwrap();
    assert!(!plain.is_wanted() && !limited.is_wanted());

    let (reply, pending) = rig.reply::<u8>();
    assert!(reply.is_wanted());
    drop(pending);
    assert!(!reply.is_wanted());
}

pub fn a_completion_with_two_limits_ends_at_the_first<R: Rig>(rig: &R) {
    let log = rig.log();
    let asker = rig.serve(log.recorder());
    let nest = |inner, outer| {
        let (work, inner) = ask(&asker, inner);
        (asker.with_time_limit(work, outer).unwrap(), inner)
    };
    let ((work, outer), inner) = nest(LONG, LONG);
    assert!(work.is_wanted());
    assert_eq!((inner.cancel(), work.is_wanted()), (Race::Won, false));
    work.complete(1);
    assert_eq!(outer.cancel(), Race::TooLate);

    let ((work, _), inner) = nest(LONG, SHORT);
    rig.settle();
    assert_eq!((work.is_wanted(), inner.cancel()), (false, Race::TooLate));
    let ((work, _), _) = nest(SHORT, LONG);
    rig.settle();
    assert!(!work.is_wanted());
    work.complete(2);
    nest(LONG, LONG).0.0.complete(3);
    rig.settle();
    log.assert(&[CANCELLED, TIMED_OUT, TIMED_OUT, 3]);
    assert_room_in_table(&asker, R::SOURCES);
}

pub fn a_silent_worker_holds_up_a_drain_or_a_shutdown_only_until_the_timeout(rig: &impl Rig) {
    let log = rig.log();
    let (drained, last) = (rig.serve(mortal(log)), rig.serve(mortal(log)));
    let _silent = ask(&drained, SHORT);
    drained.remove(Removal::Drain(LONG)).unwrap();
    rig.finish(drained.removed());

    // One limit is set before the shutdown, and one during it.
    let (_silent, passed_on) = (ask(&last, SHORT), last.reserve(0, outcome).unwrap());
    rig.scheduler().request_shutdown(LONG);
    let _silent = last.with_time_limit(passed_on, SHORT).unwrap();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[TIMED_OUT, DROPPED, TIMED_OUT, TIMED_OUT, DROPPED]);
    assert_eq!((rig.scheduler().timed_out(), rig.scheduler().figures().reserved), (false, 0));
}

pub fn a_stale_request_or_its_completion_never_reaches_its_places_next_owner<R: Rig>(rig: &R) {
    let log = rig.log();
    let asker = rig.serve(log.recorder());
    let [(for_request, first), (for_timer, second)] = [(); 2].map(|()| {
        let (work, request) = ask(&asker, LONG);
        request.cancel();
        (work, request)
    });
    let (fresh, _) = ask(&asker, LONG);
    assert_eq!((for_request.is_wanted(), first.cancel()), (false, Race::TooLate));
    for_request.complete(1);
    fresh.complete(2);

    let timer = asker.after(LONG, 0, |_| 3).unwrap();
    assert_eq!((for_timer.is_wanted(), second.cancel()), (false, Race::TooLate));
    drop(for_timer);
    assert_eq!(timer.cancel(), Race::Won);

    let (fresh, _) = ask(&asker, LONG);
    assert_eq!((timer.reset(Duration::ZERO), timer.cancel()), (Race::TooLate, Race::TooLate));
    fresh.complete(4);
    rig.settle();
    log.assert(&[CANCELLED, CANCELLED, 2, 4]);
    assert_room_in_table(&asker, R::SOURCES);
}

pub fn a_request_that_cannot_be_made_says_why_and_is_not_heard<R: Rig>(rig: &R) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 1>());
    let error = || inbox.request(LONG, 0, outcome).unwrap_err();
    assert_eq!(error(), RequestError::Timer(SourceError::Unregistered));
    let clockless = rig.keep(Dispatcher::<2>::new());
    let first = clockless.register(&inbox, log.recorder()).unwrap();
    assert_eq!(error(), RequestError::Timer(SourceError::NoClock));
    first.remove(Removal::Discard).unwrap();
    while clockless.poll() == Status::Busy {}
    assert_eq!(error(), RequestError::Mailbox(Refusal::Removed));

    let (work, pending) = rig.reply::<u8>();
    let refused = inbox.with_time_limit(work, LONG).unwrap_err();
    refused.payload.complete(1);
    assert_eq!(rig.finish(pending), Ok(1));

    rig.register_with(inbox.clone(), Options::new(), log.recorder()).unwrap();
    let permit = inbox.permit().unwrap();
    assert_eq!(error(), RequestError::Mailbox(Refusal::Full));
    drop(permit);
    (0..R::SOURCES).for_each(|_| drop(inbox.after(LONG, 0, |_| 0).unwrap()));
    assert_eq!(error(), RequestError::Timer(SourceError::TableFull));
    rig.settle();
    log.assert(&[]);
}
