//! Waiters that have lost a slot, against those who free the next and those who want it too.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use loom::thread;

use crate::rig::*;

/// A future that is polled by hand, and after the first time only when it has been woken.
struct Waiter<F>(Pin<Box<F>>, Arc<Bell>);

impl<F: Future> Waiter<F> {
    fn asleep(future: F) -> Self {
        let mut waiter = Self(Box::pin(future), Arc::default());
        assert!(waiter.poll().is_pending());
        waiter
    }

    fn poll(&mut self) -> Poll<F::Output> {
        self.0.as_mut().poll(&mut Context::from_waker(&Waker::from(self.1.clone())))
    }

    fn poll_when_woken(&mut self) -> Poll<F::Output> {
        self.1.wait();
        self.poll()
    }

    fn finish(mut self) -> F::Output {
        loop {
            if let Poll::Ready(output) = self.poll_when_woken() {
                return output;
            }
        }
    }
}

#[test]
fn a_claimed_mailbox_slot_goes_to_its_claimant_and_not_to_a_poster() {
    model(3, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, log.writer());
        inbox.post(0).unwrap();
        let mut claimant = Waiter::asleep(inbox.room());
        rig.run();
        inbox.post(1).unwrap();
        assert!(claimant.poll_when_woken().is_pending());

        let (runner, rival) = (rig.spawn(Rig::run), inbox.clone());
        let rival = thread::spawn(move || assert!(rival.post(9).is_err()));
        let permit = claimant.finish().unwrap();
        [runner, rival].into_iter().for_each(|thread| thread.join().unwrap());
        permit.post(2);
        rig.finish();
        assert_eq!(log.entries(), [0, 1, 2]);
    });
}

#[test]
fn a_claim_that_races_a_release_is_served_and_so_is_a_newcomer() {
    model(3, || {
        let slots = pool::<()>(1);
        let first = slots.vacancy().unwrap();
        let loser = Waiter::asleep(slots.room());
        drop(first);
        let (stolen, handle) = (slots.vacancy().unwrap(), slots.clone());
        let releaser = thread::spawn(move || drop(stolen));
        let newcomer = thread::spawn(move || drop(block_on(handle.room())));
        drop(loser.finish());
        [releaser, newcomer].into_iter().for_each(|thread| thread.join().unwrap());
        assert!(slots.vacancy().is_ok(), "a claim was left behind");
    });
}

#[test]
fn a_claimant_that_gives_up_leaves_nobody_asleep_beside_its_slot() {
    model(3, || {
        let inbox = mailbox::<()>(1);
        let first = block_on(inbox.room());
        let mut claimant = Waiter::asleep(inbox.room());
        drop(first);
        let (stolen, address) = (block_on(inbox.room()), inbox.clone());
        assert!(claimant.poll_when_woken().is_pending());

        let releaser = thread::spawn(move || drop(stolen));
        let newcomer = thread::spawn(move || drop(block_on(address.room())));
        drop(claimant);
        [releaser, newcomer].into_iter().for_each(|thread| thread.join().unwrap());
        assert!(inbox.post(()).is_ok(), "a claim was left behind");
    });
}
