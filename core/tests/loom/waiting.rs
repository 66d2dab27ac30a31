//! Futures in a wait list, against whoever changes what they wait for.

use std::sync::Arc;
use std::task::{Context, Waker};

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_wait_for_room_ends_when_a_message_is_taken() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, log.writer());
        inbox.post(0).unwrap();
        let runner = rig.spawn(Rig::run);
        block_on(inbox.room()).unwrap().post(1);
        runner.join().unwrap();
        rig.finish();
        assert_eq!(log.entries(), [0, 1]);
    });
}

#[test]
fn one_freed_slot_serves_two_waiters_in_turn() {
    model(3, || {
        let inbox = mailbox::<()>(1);
        let permit = block_on(inbox.room()).unwrap();
        let waiters = [inbox.clone(), inbox.clone()]
            .map(|inbox| thread::spawn(move || drop(block_on(inbox.room()).unwrap())));
        drop(permit);
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert_eq!(inbox.figures().reserved, 0);
    });
}

#[test]
fn a_waiter_that_gives_up_passes_its_wake_up_on() {
    model(4, || {
        let (slots, bell) = (pool::<()>(1), Arc::<Bell>::default());
        let taken = slots.take(()).unwrap();
        let (mut quitter, mut stayer) = (Box::pin(slots.room()), Box::pin(slots.room()));
        let waker = Waker::from(bell.clone());
        assert!(quitter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert!(stayer.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        let releaser = thread::spawn(move || drop(taken));
        drop(quitter);
        releaser.join().unwrap();
        assert_eq!(bell.rings(), 1);
    });
}

#[test]
fn a_wait_for_a_pool_slot_ends_when_one_is_released() {
    model(4, || {
        let slots = pool(1);
        let taken = slots.take(1).unwrap();
        let releaser = thread::spawn(move || drop(taken));
        assert_eq!(*block_on(slots.room()).fill(2), 2);
        releaser.join().unwrap();
    });
}

#[test]
fn a_wait_for_room_ends_when_the_handler_is_removed() {
    model(4, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, |()| {});
        inbox.post(()).unwrap();
        let registration = inbox.clone();
        let remover = thread::spawn(move || registration.remove(Removal::Discard).unwrap());
        assert_eq!(block_on(inbox.room()).err(), Some(Refusal::Removed));
        remover.join().unwrap();
        rig.finish();
    });
}

#[test]
fn a_wait_for_idleness_ends_after_the_last_call() {
    model(4, || {
        let (rig, calls) = (Rig::new(1), Plain::default());
        rig.serial(1, calls.bumper()).post(()).unwrap();
        let runner = rig.spawn(Rig::run);
        block_on(rig.idle());
        assert_eq!(calls.get(), 1);
        runner.join().unwrap();
        rig.finish();
    });
}

#[test]
fn a_wait_for_idleness_ends_when_the_last_reservation_is_cancelled() {
    model(2, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, |_: Done<()>| {});
        let completion = inbox.reserve(0, |done| done).unwrap();
        let runner = rig.spawn(Rig::serve);
        let canceller = thread::spawn(move || completion.cancel());
        block_on(rig.idle());
        assert_eq!(inbox.figures().reserved, 0);
        rig.request_shutdown(AGES);
        [runner, canceller].into_iter().for_each(|thread| thread.join().unwrap());
        rig.finish();
    });
}
