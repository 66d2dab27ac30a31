//! A concurrent handler's batches. A runner takes one message, gives the token back, and then takes
//! one at a time under the cursor's lock, beside whoever has the token next.

use postlude_core::{Registration, Removal};

use crate::rig::*;

fn backlog(messages: u8, handler: impl Fn(u8) + Send + Sync + 'static) -> (Rig, Registration<u8>) {
    let rig = Rig::lingering(2, 1);
    let inbox = rig.concurrent(4, handler);
    (0..messages).for_each(|number| inbox.post(number).unwrap());
    (rig, inbox)
}

/// Each runner may take one with the token, which leaves one for the two batches to race for.
#[test]
fn runners_that_share_a_cursor_take_each_message_once() {
    model(3, || {
        let log = Log::new();
        let (rig, _inbox) = backlog(3, log.writer());
        let other = rig.spawn(Rig::run);
        rig.run();
        other.join().unwrap();
        let mut handled = log.entries();
        handled.sort();
        assert_eq!(handled, [0, 1, 2]);
        assert_eq!(rig.finish().handled, 3);
    });
}

#[test]
fn a_hold_settles_between_the_calls_of_a_batch() {
    model(3, || {
        let calls = Plain::default();
        let bump = calls.bumper();
        let (rig, inbox) = backlog(4, move |_| bump(()));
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

/// Two messages are enough for a batch on each runner, or for a second call in one batch.
#[test]
fn a_removal_waits_for_every_batch() {
    for removal in [Removal::Discard, Removal::Drain(AGES)] {
        model(3, move || {
            let drops = Plain::default();
            let state = Mortal(drops.clone());
            let (rig, inbox) = backlog(2, move |_| state.touch());
            let other = rig.spawn(Rig::run);
            inbox.remove(removal).unwrap();
            rig.run();
            block_on(inbox.removed());
            assert_eq!(drops.get(), 1);
            other.join().unwrap();
            let handled = rig.finish().handled;
            assert!(handled == 2 || removal == Removal::Discard);
        });
    }
}
