//! One outcome, whatever becomes of its receiver.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_completion_keeps_its_slot_against_posts() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, log.writer());
        let completion = inbox.reserve(0, |done: Done<u8>| done.result).unwrap();
        let worker = thread::spawn(move || completion.complete(1));
        rig.run();
        let posted = inbox.post(Ok(2)).is_ok();
        worker.join().unwrap();
        rig.finish();
        assert_eq!(log.entries(), [Ok(1), Ok(2)][..=usize::from(posted)]);
    });
}

#[test]
fn an_outcome_that_races_its_receivers_removal_is_discarded_once() {
    model(4, || {
        let (rig, drops) = (Rig::new(1), Plain::default());
        let inbox = rig.serial(1, |_: Done<Mortal>| unreachable!("it is removed before any pass"));
        let (completion, value) = (inbox.reserve(0, |done| done).unwrap(), Mortal(drops.clone()));
        let worker = thread::spawn(move || completion.complete(value));
        inbox.remove(Removal::Discard).unwrap();
        drop(inbox);
        rig.run();
        worker.join().unwrap();
        assert_eq!((drops.get(), rig.finish().discarded), (1, 1));
    });
}

#[test]
fn a_draining_removal_waits_for_an_outcome_or_a_cancel() {
    for cancel in [false, true] {
        model(4, move || {
            let (rig, log) = (Rig::new(1), Log::new());
            let inbox = rig.serial(1, log.writer());
            let completion = inbox.reserve(0, |done: Done<()>| done.result).unwrap();
            let worker = thread::spawn(move || cancel.then(|| completion.cancel()));
            inbox.remove(Removal::Drain(AGES)).unwrap();
            rig.serve_until(|| inbox.is_removed());
            worker.join().unwrap();
            assert_eq!(log.entries(), [Err(Failure::Abandoned)][..usize::from(!cancel)]);
            rig.finish();
        });
    }
}

#[test]
fn an_outcome_never_reaches_the_mailboxs_next_handler() {
    model(4, || {
        let rig = Rig::new(1);
        let old = rig.serial(1, drop);
        let completion = old.reserve(0, |done: Done<()>| done).unwrap();
        old.remove(Removal::Discard).unwrap();
        let worker = thread::spawn(move || completion.complete(()));
        rig.run();
        rig.serial_at(old.address(), |_| unreachable!("the outcome was not for it")).unwrap();
        worker.join().unwrap();
        assert_eq!(rig.finish().discarded, 1);
    });
}

#[test]
fn a_future_is_woken_with_its_outcome() {
    model(4, || {
        let (completion, pending) = pool(1).vacancy().unwrap().reply();
        let worker = thread::spawn(move || completion.complete(7));
        assert_eq!(block_on(pending), Ok(7));
        worker.join().unwrap();
    });
}

#[test]
fn an_outcome_whose_future_is_dropped_is_discarded_once() {
    model(4, || {
        let (replies, drops) = (pool(1), Plain::default());
        let (loan, pending) = replies.vacancy().unwrap().lend(Mortal(drops.clone()));
        let worker = thread::spawn(move || loan.serve(|payload| payload.touch()));
        drop(pending);
        worker.join().unwrap();
        let PoolFigures { depth, discarded, .. } = replies.figures();
        assert_eq!((drops.get(), depth, discarded), (1, 0, 1));
    });
}
