use super::prelude::*;

/// A receiver that logs each outcome's key, and then its result.
pub(super) fn receiver(rig: &impl Rig, log: &'static Log) -> Registration<Done<u8>> {
    rig.serve(|done: Done<u8>| {
        log.push(done.key as u8);
        log.push(code(done.result));
    })
}

/// A lender that logs each returned payload, and then its result.
pub(super) fn lender(rig: &impl Rig, log: &'static Log) -> Registration<Returned<u8>> {
    rig.serve(|back: Returned<u8>| {
        log.push(back.payload);
        log.push(code(back.result.map(|()| back.key as u8)));
    })
}

pub fn a_completion_reports_a_value_a_failure_or_its_abandonment(rig: &impl Rig) {
    let log = rig.log();
    let receiver = receiver(rig, log);
    let [first, second, third] = [1, 2, 3].map(|key| receiver.reserve(key, |done| done).unwrap());
    assert_eq!((second.key(), receiver.figures().reserved), (2, 3));
    second.fail(Failure::Code(20));
    drop(third);
    first.complete(10);
    rig.settle();
    log.assert(&[2, 20, 3, ABANDONED, 1, 10]);
}

pub fn a_reserved_slot_is_kept_from_posts(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 2>());
    let completion = inbox.reserve(0, |done| code(done.result)).unwrap();
    inbox.post(1).unwrap();
    assert_eq!(refusal(inbox.post(9)), Refusal::Full);
    assert_eq!(inbox.reserve(0, |done| code(done.result)).unwrap_err(), Refusal::Full);
    completion.complete(2);
    let inbox = rig.register_with(inbox, Options::new(), log.recorder()).unwrap();
    rig.settle();
    log.assert(&[1, 2]);
    assert_eq!(inbox.figures().refused, 2);
}

pub fn a_completion_in_a_refused_post_can_be_cancelled_in_silence(rig: &impl Rig) {
    let log = rig.log();
    let (receiver, worker) = (receiver(rig, log), rig.mailbox::<Option<Completion<u8>>, 1>());
    worker.post(None).unwrap();
    let refused = worker.post(receiver.reserve(1, |done| done).ok()).unwrap_err();
    assert!(!rig.scheduler().is_idle());
    refused.payload.unwrap().cancel();
    rig.settle();
    log.assert(&[]);
    assert_eq!((receiver.figures().reserved, receiver.figures().accepted), (0, 0));
}

pub fn a_removed_workers_completions_are_abandoned(rig: &impl Rig) {
    let log = rig.log();
    let receiver = receiver(rig, log);
    let worker = rig.serve(|done: Completion<u8>| done.complete(0));
    let _hold = worker.hold().unwrap();
    (1..=2).for_each(|key| worker.post(receiver.reserve(key, |done| done).unwrap()).unwrap());
    worker.remove(Removal::Discard).unwrap();
    rig.settle();
    log.assert(&[1, ABANDONED, 2, ABANDONED]);
}

pub fn an_outcome_whose_receiver_has_gone_is_counted_as_discarded(rig: &impl Rig) {
    let log = rig.log();
    let receiver = rig.serve(|done: Done<Token>| drop(done));
    let [late, cancelled] = [1, 2].map(|key| receiver.reserve(key, |done| done).unwrap());
    receiver.remove(Removal::Discard).unwrap();
    rig.finish(receiver.removed());
    assert_eq!(rig.scheduler().figures().reserved, 2);
    late.complete(log.token(7));
    cancelled.cancel();
    log.assert(&[7]);
    for figures in [receiver.figures(), rig.scheduler().figures()] {
        assert_eq!((books(figures), figures.reserved), ((1, 0, 1), 0));
    }
}

pub fn a_stale_completion_never_reaches_the_next_handler(rig: &impl Rig) {
    let log = rig.log();
    let old = rig.serve(|_: u8| {});
    let stale = old.reserve(0, |done| code(done.result)).unwrap();
    old.remove(Removal::Discard).unwrap();
    rig.finish(old.removed());
    let new = rig.register_with(old.address(), Options::new(), log.recorder()).unwrap();
    rig.settle();
    assert_eq!(rig.scheduler().figures().reserved, 1);

    stale.complete(1);
    let fresh = new.reserve(0, |done| code(done.result)).unwrap();
    rig.let_pass(Duration::ZERO);
    assert!(!rig.scheduler().is_idle());
    fresh.complete(2);
    rig.settle();
    log.assert(&[2]);
    assert_eq!((books(new.figures()), rig.scheduler().figures().reserved), ((2, 1, 1), 0));
}

pub fn a_loan_returns_after_its_handler_by_address_or_by_id(rig: &impl Rig) {
    let log = rig.log();
    let (lender, doubler) =
        (lender(rig, log), rig.serve(borrowing(|number: &mut u8| *number *= 2)));
    let router = Router::<_, 2>::new();
    router.bind(7, doubler.address()).unwrap();
    doubler.post(lender.lend(10, 1, |back| back).unwrap()).unwrap();
    router.post(7, lender.lend(20, 2, |back| back).unwrap()).unwrap();
    rig.settle();
    log.assert(&[20, 1, 40, 2]);
}

pub fn a_loan_returns_when_it_is_discarded_and_not_when_it_is_cancelled(rig: &impl Rig) {
    let log = rig.log();
    let (lender, borrower) =
        (lender(rig, log), rig.serve(borrowing(|number: &mut u8| *number = 0)));
    let _hold = borrower.hold().unwrap();
    borrower.post(lender.lend(10, 1, |back| back).unwrap()).unwrap();
    borrower.remove(Removal::Discard).unwrap();
    let refused = borrower.post(lender.lend(20, 2, |back| back).unwrap()).unwrap_err();
    assert_eq!(refused.payload.cancel(), 20);
    rig.settle();
    log.assert(&[10, DISCARDED]);
}

pub fn a_future_gets_a_completions_outcome(rig: &impl Rig) {
    let replies = rig.pool::<Reply<u8>, 1>();
    let worker = rig.serve(|(how, done): (u8, Completion<u8>)| match how {
        0 => done.complete(42),
        1 => done.cancel(),
        _ => drop(done),
    });
    for (how, outcome) in [(0, Ok(42)), (1, Err(Failure::Cancelled)), (2, Err(Failure::Abandoned))]
    {
        let (completion, pending) = rig.finish(replies.room()).reply();
        worker.post((how, completion)).unwrap();
        assert_eq!(rig.finish(pending), outcome);
    }
    rig.settle();
    assert_eq!((replies.figures().depth, replies.figures().discarded), (0, 0));
}

pub fn an_outcome_that_no_future_reads_is_dropped_and_counted(rig: &impl Rig) {
    let (log, replies) = (rig.log(), rig.pool::<Reply<Token>, 1>());
    let (completion, pending) = replies.vacancy().unwrap().reply();
    drop(pending);
    completion.complete(log.token(1));
    let (completion, pending) = replies.vacancy().unwrap().reply();
    completion.complete(log.token(2));
    drop(pending);
    log.assert(&[1, 2]);
    assert_eq!((replies.figures().depth, replies.figures().discarded), (0, 2));
}
