//! A delivery that skips the ready queue, against everything that expects it to be used.

use postlude_core::backend::Ticket;
use postlude_core::*;

use crate::rig::*;

fn flags_at(rig: &Rig, inbox: &Address<()>) -> (Flags, Ticket) {
    let flags = inbox.flags(0, drop).unwrap();
    let ticket = rig.ticket(&flags).unwrap();
    (flags, ticket)
}

/// One event, as an event loop serves it. Returns whether it took the short way.
fn deliver(rig: &Rig, ticket: Ticket) -> bool {
    let mut event = Some((ticket, 1));
    let refused = rig.deliver(Status::Idle, |_| event.take());
    rig.run();
    !refused
}

#[test]
fn a_post_during_a_direct_call_is_neither_stranded_nor_run_beside_it() {
    model(4, || {
        let (rig, calls) = (Rig::new(2), Plain::default());
        let inbox = rig.serial(1, calls.bumper());
        let (_, ticket) = flags_at(&rig, &inbox);
        let event_loop = rig.spawn(move |rig| deliver(rig, ticket));
        inbox.post(()).unwrap();
        rig.run();
        let delivered = event_loop.join().unwrap();
        assert_eq!(calls.get(), 1 + u32::from(delivered));
        rig.finish();
    });
}

#[test]
fn a_cancel_that_wins_overlaps_no_direct_call() {
    model(4, || {
        let (rig, calls) = (Rig::new(1), Plain::default());
        let (flags, ticket) = flags_at(&rig, &rig.serial(1, calls.bumper()));
        let event_loop = rig.spawn(move |rig| deliver(rig, ticket));
        if flags.cancel() == Race::Won {
            calls.bump();
        }
        event_loop.join().unwrap();
        rig.finish();
    });
}

#[test]
fn a_handler_is_not_dropped_during_a_direct_call() {
    model(4, || {
        let (rig, drops) = (Rig::new(2), Plain::default());
        let state = Mortal(drops.clone());
        let inbox = rig.serial(1, move |()| state.touch());
        let (_, ticket) = flags_at(&rig, &inbox);
        let event_loop = rig.spawn(move |rig| deliver(rig, ticket));
        inbox.remove(Removal::Discard).unwrap();
        drop(inbox);
        rig.run();
        event_loop.join().unwrap();
        assert_eq!(drops.get(), 1);
        rig.finish();
    });
}

#[test]
fn a_cancel_that_wins_overlaps_no_direct_call_that_panicked() {
    model(4, || {
        let (rig, calls) = (Rig::new(1), Plain::default());
        let bump = calls.bumper();
        let inbox = rig.serial(1, move |()| {
            bump(());
            std::panic::resume_unwind(Box::new(Planned));
        });
        let (flags, ticket) = flags_at(&rig, &inbox);
        let event_loop = rig.spawn(move |rig| deliver(rig, ticket));
        if flags.cancel() == Race::Won {
            calls.bump();
        }
        event_loop.join().unwrap();
        rig.finish();
    });
}
