//! What another thread does in the middle of a step. The clock is read with no lock held, so a test
//! can do it there.

use std::sync::mpsc;

use super::*;

#[test]
fn a_hold_that_comes_as_a_turn_begins_costs_no_message_or_source() {
    let (rig, (holds, hold)) = (Manual::new(1), mpsc::channel());
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    let flags = inbox.flags(0, |_| ()).unwrap();
    // A mailbox's first post is sampled, so its turn reads the clock before the call.
    inbox.post(()).unwrap();
    let held = inbox.clone();
    rig.dials.at_reading(0, move || holds.send(held.hold().unwrap()).unwrap());
    rig.drain();
    assert_eq!((inbox.figures().handled, inbox.figures().depth), (0, 1));

    hold.try_recv().unwrap().resume();
    flags.raise(1).unwrap();
    rig.drain();
    assert_eq!(inbox.figures().handled, 2);
}

#[test]
fn a_static_timer_that_is_set_as_its_mailbox_moves_goes_by_the_new_dispatcher() {
    static INBOX: Mailbox<(), 1> = Mailbox::new();
    static TIMER: StaticTimer = StaticTimer::new(&INBOX, |_| ());

    let (old, new) = (Manual::new(1), Manual::new(1));
    let (from, to) = (old.runtime.runner().clone(), new.runtime.runner().clone());
    let first = from.register(&INBOX, |()| {}).unwrap();
    old.dials.at_reading(0, move || {
        first.remove(Removal::Discard).unwrap();
        while from.poll() == Status::Busy {}
        to.register(&INBOX, |()| {}).unwrap();
    });
    new.dials.nanos.store(100, SeqCst);
    TIMER.after(ns(5)).unwrap();
    assert_eq!(old.drain(), Status::Idle);
    assert_eq!(new.drain(), Status::IdleUntil(Instant::from_nanos(105)));
}
