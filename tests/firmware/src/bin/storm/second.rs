//! A second mailbox that any actor may post to, hold and resume.

use postlude::{Hold, Mailbox, Registration};
use postlude_firmware_tests::{Total, println};

use crate::handover::Handover;
use crate::tally::{self, Tally};
use crate::{Actor, paths};

pub struct Numbered(Actor, u32);

static MAILBOX: Mailbox<Numbered, 2> = Mailbox::new();
static SECOND: Handover<Registration<Numbered>> = Handover::new();
static HOLD: Handover<Hold> = Handover::new();

/// For each actor.
static SENT: [Total; 3] = [const { Total::new() }; 3];
static TAKEN: [Total; 3] = [const { Total::new() }; 3];
static HANDLED: Total = Total::new();
static HOLDS: Total = Total::new();

fn take(Numbered(actor, number): Numbered) -> Tally {
    assert!(HOLD.peek(Hold::is_settled) != Some(true), "a call began under a hold");
    assert_eq!(number, TAKEN[actor as usize].bump(), "lost or out of order");
    Tally(&HANDLED, 1)
}

pub fn set_up() {
    SECOND.swap(Some(tally::on_main().add_mailbox(&MAILBOX, take).unwrap()));
}

pub fn act(actor: Actor) {
    let (second, sent) = (SECOND.peek(Registration::clone).unwrap(), &SENT[actor as usize]);
    if actor.random().is_multiple_of(2) {
        if paths::post_second(&second, Numbered(actor, sent.get())) {
            sent.bump();
        }
    } else if let Some(hold) = HOLD.swap(None).or_else(|| HOLD.swap(Some(paths::hold(&second)))) {
        HOLDS.bump();
        paths::resume(hold);
    }
}

/// For when no actor is in the middle of a call.
pub fn assert_nothing_is_stranded() {
    critical_section::with(|_| {
        let is_due = HOLD.peek(|_| ()).is_none() && MAILBOX.address().figures().depth > 0;
        assert!(!is_due || crate::work::MAIN.has_work(), "the handler was not told of a message");
    });
}

pub fn finish() {
    HOLD.swap(None);
}

pub fn check_totals() {
    let (sent, figures) = (SENT.each_ref().map(Total::get), MAILBOX.address().figures());
    let handled = HANDLED.get();
    assert!(sent == TAKEN.each_ref().map(Total::get) && sent.iter().sum::<u32>() == handled);
    assert!(figures.handled == handled.into() && figures.refused > 0 && HOLDS.get() > 0);
    println!("storm: {handled} messages through a second mailbox, and {} holds", HOLDS.get());
}
