//! A runner that takes one concurrent batch after another without the mailbox's lock.

use postlude_core::{Registration, Removal};

use crate::rig::*;

/// Four messages make batches of 2, 1 and 1. The token is passed on after the second.
fn backlog(handler: impl Fn(u8) + Send + Sync + 'static) -> (Rig, Registration<u8>) {
    let rig = Rig::lingering(2, 1);
    let inbox = rig.concurrent(4, handler);
    (0..4).for_each(|number| inbox.post(number).unwrap());
    (rig, inbox)
}

#[test]
fn runners_that_pass_the_token_on_take_each_message_once() {
    model(3, || {
        let log = Log::new();
        let (rig, _inbox) = backlog(log.writer());
        let other = rig.spawn(Rig::run);
        rig.run();
        other.join().unwrap();
        let mut handled = log.entries();
        handled.sort();
        assert_eq!(handled, [0, 1, 2, 3]);
        assert_eq!(rig.finish().handled, 4);
    });
}

#[test]
fn a_hold_settles_between_batches() {
    model(3, || {
        let calls = Plain::default();
        let bump = calls.bumper();
        let (rig, inbox) = backlog(move |_| bump(()));
        let runner = rig.spawn(Rig::run);
        let hold = inbox.hold().unwrap();
        block_on(hold.settled());
        calls.bump();
        runner.join().unwrap();
        hold.resume();
        rig.finish();
        assert_eq!(calls.get(), 5);
    });
}

#[test]
fn a_removal_waits_for_every_batch() {
    for removal in [Removal::Discard, Removal::Drain(AGES)] {
        model(3, move || {
            let drops = Plain::default();
            let state = Mortal(drops.clone());
            let (rig, inbox) = backlog(move |_| state.touch());
            let other = rig.spawn(Rig::run);
            inbox.remove(removal).unwrap();
            rig.run();
            block_on(inbox.removed());
            assert_eq!(drops.get(), 1);
            other.join().unwrap();
            let handled = rig.finish().handled;
            assert!(handled == 4 || removal == Removal::Discard);
        });
    }
}
