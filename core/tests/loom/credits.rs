//! Slots that were reserved ahead, against everyone who takes them for free ones.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

type Inbox = Registration<Option<Done<()>>>;

/// A mailbox with two reservations out, whose third and last slot is a credit.
fn with_a_credit(rig: &Rig) -> (Inbox, [Completion<()>; 2]) {
    let inbox = rig.serial(3, drop);
    (0..3).for_each(|_| inbox.post(None).unwrap());
    rig.run();
    let completions = [0, 1].map(|key| inbox.reserve(key, Some).unwrap());
    (inbox, completions)
}

fn reserve_elsewhere(inbox: &Inbox) -> thread::JoinHandle<Option<Completion<()>>> {
    let address = inbox.address();
    thread::spawn(move || address.reserve(2, Some).ok())
}

#[test]
fn the_last_slot_goes_to_a_post_or_to_a_reservation() {
    model(4, || {
        let rig = Rig::new(1);
        let (inbox, completions) = with_a_credit(&rig);
        assert_eq!(inbox.figures().reserved, 2);
        let rival = reserve_elsewhere(&inbox);
        let posted = inbox.post(None).is_ok();
        let third = rival.join().unwrap();
        assert_ne!(posted, third.is_some());
        drop((completions, third));
        assert_eq!(rig.finish().handled, 6);
    });
}

#[test]
fn a_post_finds_the_slot_that_a_handler_freed_before_it_took_a_credit() {
    model(3, || {
        let (rig, inbox) = (Rig::new(1), mailbox::<Option<Done<()>>>(4));
        let (own, mut calls) = (inbox.clone(), 0);
        let handler = move |_| {
            calls += 1;
            if calls == 5 {
                own.reserve(2, Some).unwrap().cancel();
            }
        };
        rig.serial_at(inbox.clone(), handler).unwrap();
        (0..4).for_each(|_| inbox.post(None).unwrap());
        rig.run();
        inbox.post(None).unwrap();
        let completions = [0, 1].map(|key| inbox.reserve(key, Some).unwrap());

        let runner = rig.spawn(Rig::run);
        assert!(inbox.post(None).is_ok(), "at most three of the four slots were in use");
        runner.join().unwrap();
        drop(completions);
        rig.finish();
    });
}

#[test]
fn a_credit_is_not_waited_for_and_one_that_was_taken_is() {
    model(4, || {
        let rig = Rig::new(1);
        let (inbox, completions) = with_a_credit(&rig);
        let rival = reserve_elsewhere(&inbox);
        completions.into_iter().for_each(Completion::cancel);
        let third = rival.join().unwrap().unwrap();
        assert!(!rig.is_idle());
        third.cancel();
        assert!(rig.is_idle());
        rig.finish();
    });
}

#[test]
fn credits_end_with_the_last_reservation() {
    model(4, || {
        let rig = Rig::new(1);
        let (_inbox, [first, second]) = with_a_credit(&rig);
        let other = thread::spawn(move || first.complete(()));
        second.cancel();
        other.join().unwrap();
        rig.run();
        assert!(rig.is_idle());
        rig.finish();
    });
}

#[test]
fn no_credit_is_taken_after_a_removal() {
    model(4, || {
        let rig = Rig::new(1);
        let (inbox, completions) = with_a_credit(&rig);
        let rival = reserve_elsewhere(&inbox);
        inbox.remove(Removal::Discard).unwrap();
        assert_eq!(inbox.reserve(3, Some).unwrap_err(), Refusal::Removed);
        rig.run();
        let third = rival.join().unwrap();
        let outcomes = 2 + u64::from(third.is_some());
        drop((completions, third));
        assert_eq!(rig.finish().discarded, outcomes);
    });
}
