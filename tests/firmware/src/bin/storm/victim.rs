//! A handler with two mailboxes that any actor may remove, and that the main loop registers again.

use core::cell::RefCell;
use core::time::Duration;

use critical_section::Mutex;
use postlude::{Context, Handler, Mailbox, Registration, Removal};
use postlude_firmware_tests::{Total, println};

use crate::work::{MAIN, Tracked};
use crate::{Actor, paths};

static MAILBOXES: [Mailbox<Tracked, 3>; 2] = [const { Mailbox::new() }; 2];
static CURRENT: Mutex<RefCell<Option<Registration<Tracked>>>> = Mutex::new(RefCell::new(None));

static ACCEPTED: Total = Total::new();
static HANDLED: Total = Total::new();
static BORN: Total = Total::new();
static GONE: Total = Total::new();

struct Victim(u32);

impl Handler<Tracked> for Victim {
    fn handle(&mut self, _: Tracked, _: &Context<Tracked>) {
        assert_eq!(self.0, GONE.get(), "a handler ran after it was dropped");
        HANDLED.bump();
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        assert_eq!(self.0, GONE.bump());
    }
}

fn current() -> Option<Registration<Tracked>> {
    critical_section::with(|cs| CURRENT.borrow_ref(cs).clone())
}

pub fn revive() {
    if current().is_none_or(|registration| registration.is_removed()) {
        let registration = MAIN.register(&MAILBOXES[0], Victim(BORN.bump())).unwrap();
        registration.add_mailbox(&MAILBOXES[1], Tracked::from).unwrap();
        critical_section::with(|cs| CURRENT.replace(cs, Some(registration)));
    }
}

pub fn post(actor: Actor) {
    if MAILBOXES[actor.random() as usize % 2].post(Tracked::new()).is_ok() {
        ACCEPTED.bump();
    }
}

pub fn remove(actor: Actor) {
    let how = [Removal::Discard, Removal::Drain(Duration::from_secs(1))];
    if let Some(registration) = current() {
        paths::remove(&registration, how[actor.random() as usize % 2]);
    }
}

pub fn check_totals() {
    remove(Actor::Main);
    while MAIN.poll() == postlude::Status::Busy {}
    let discarded = MAIN.figures().discarded;
    assert_eq!(u64::from(ACCEPTED.get() - HANDLED.get()), discarded);
    assert_eq!(BORN.get(), GONE.get());
    println!("storm: {} removals, which discarded {discarded} messages", GONE.get());
}
