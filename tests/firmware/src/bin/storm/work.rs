//! What the actors do, and the books that must balance afterwards.

use postlude::{Completion, Dispatcher, Done, Mailbox, Pool, Priority, Shared, Status};
use postlude_boards::pend_software;
use postlude_firmware_tests::{Total, println};

use crate::handover::Handover;
use crate::{Actor, paths};

/// Each dispatcher's room for timers, requests and two second mailboxes.
#[cfg(feature = "full")]
const SOURCES: [usize; 2] = [
    crate::timers::MOST_ARMED + crate::requests::MOST_OPEN + 2,
    crate::timers::MOST_ARMED_ON_LEVEL,
];
#[cfg(not(feature = "full"))]
const SOURCES: [usize; 2] = [0; 2];

pub static MAIN: Dispatcher<{ SOURCES[0] }> = Dispatcher::new();
pub static URGENT: Dispatcher<{ SOURCES[1] }> = Dispatcher::new();
#[cfg(feature = "full")]
static LEVEL: postlude::bare_metal::Level =
    postlude::bare_metal::Level::new(pend_software).with_clock(&crate::timers::CLOCK);

/// Two on the main dispatcher and one on the level, all small enough to fill.
static INBOXES: [Inbox; 3] = [const { Inbox::new() }; 3];
static PACKETS: Pool<Tracked, 2> = Pool::new();
static PROMISE: Handover<Completion<u32>> = Handover::new();
static SPARE: Handover<Shared<Tracked>> = Handover::new();

static MADE: Total = Total::new();
static DROPPED: Total = Total::new();
static RESERVED: Total = Total::new();
static COMPLETED: Total = Total::new();

/// A value that notices being lost, dropped twice or overwritten.
pub struct Tracked([u32; 2]);

impl Tracked {
    pub fn new() -> Self {
        let serial = MADE.bump();
        Self([serial, !serial])
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        assert_eq!(self.0[0], !self.0[1]);
        // SAFETY: it is a valid place. Volatile, so that the write outlives the value.
        unsafe { (&raw mut self.0).write_volatile([0; 2]) };
        DROPPED.bump();
    }
}

pub enum Message {
    Numbered(Actor, u32),
    Packet(Shared<Tracked>),
    Outcome(Done<u32>),
}

struct Inbox {
    mailbox: Mailbox<Message, 2>,
    /// Numbered messages, for each actor.
    sent: [Total; 3],
    heard: [Total; 3],
    refused: Total,
}

impl Inbox {
    const fn new() -> Self {
        let (sent, heard) = ([const { Total::new() }; 3], [const { Total::new() }; 3]);
        Self { mailbox: Mailbox::new(), sent, heard, refused: Total::new() }
    }

    fn handle(&self, message: Message) {
        match message {
            Message::Numbered(actor, number) => {
                assert_eq!(number, self.heard[actor as usize].bump(), "lost or out of order");
            }
            Message::Packet(packet) => paths::release(packet),
            Message::Outcome(done) => {
                assert_eq!(done.result, Ok(!done.key as u32));
                COMPLETED.bump();
            }
        }
    }

    fn post(&'static self, message: Message) -> bool {
        paths::post(&self.mailbox.address(), message)
            .inspect_err(|_| _ = self.refused.bump())
            .is_ok()
    }

    fn reserve(&'static self, key: u32) -> Option<Completion<u32>> {
        let completion = self.mailbox.address().reserve(key.into(), Message::Outcome).ok();
        if completion.is_some() { &RESERVED } else { &self.refused }.bump();
        completion
    }
}

pub fn set_up() {
    let places = [
        (MAIN.runner(), Priority::High),
        (MAIN.runner(), Priority::Low),
        (URGENT.runner(), Priority::Normal),
    ];
    for (inbox, (dispatcher, priority)) in INBOXES.iter().zip(places) {
        dispatcher
            .register_with(&inbox.mailbox, priority, |message| inbox.handle(message))
            .unwrap();
    }
    #[cfg(feature = "full")]
    {
        LEVEL.start(&URGENT).unwrap();
        crate::timers::set_up();
        crate::standing::set_up();
        crate::tally::set_up();
        crate::topics::set_up();
        crate::second::set_up();
        crate::futures::set_up();
    }
}

pub fn act(actor: Actor) {
    let inbox = &INBOXES[actor.random() as usize % INBOXES.len()];
    // Short paths come up twice as often, since a few instructions are a tenth of one.
    match actor.random() % if cfg!(feature = "full") { 14 } else { 3 } {
        0 => {
            let sent = &inbox.sent[actor as usize];
            if inbox.post(Message::Numbered(actor, sent.get())) {
                sent.bump();
            }
        }
        1 => pass_on_a_promise(inbox.reserve(actor.random())),
        2 => {
            let packet = paths::take(&PACKETS.handle(), Tracked::new()).map(|owned| owned.share());
            // A second one often finds the pool empty.
            drop(paths::take(&PACKETS.handle(), Tracked::new()));
            if let Some(packet) = &packet {
                inbox.post(Message::Packet(packet.clone()));
            }
            pass_on_a_packet(packet);
        }
        #[cfg(feature = "full")]
        3 => crate::victim::post(actor),
        #[cfg(feature = "full")]
        4 => crate::victim::remove(actor),
        #[cfg(feature = "full")]
        5 | 12 => crate::timers::act(actor),
        #[cfg(feature = "full")]
        6 => crate::standing::act(actor),
        #[cfg(feature = "full")]
        7 => crate::requests::act(actor),
        #[cfg(feature = "full")]
        8 => crate::joins::act(actor),
        #[cfg(feature = "full")]
        9 => crate::topics::act(actor),
        #[cfg(feature = "full")]
        10 | 13 => crate::second::act(actor),
        #[cfg(feature = "full")]
        11 => crate::futures::act(actor),
        _ => unreachable!(),
    }
    // The smallest build has no wake hook, so whoever posts raises the interrupt.
    if cfg!(not(feature = "full")) && URGENT.has_work() {
        pend_software();
    }
}

fn pass_on_a_promise(next: Option<Completion<u32>>) {
    if let Some(completion) = PROMISE.swap(next) {
        let value = !completion.key() as u32;
        paths::complete(completion, value);
    }
}

fn pass_on_a_packet(next: Option<Shared<Tracked>>) {
    if let Some(packet) = SPARE.swap(next) {
        paths::release(packet);
    }
}

pub fn dispatch() {
    while paths::dispatch(&MAIN.runner()) == Status::Busy {}
    #[cfg(feature = "full")]
    {
        crate::futures::assert_no_wake_was_lost();
        crate::second::assert_nothing_is_stranded();
        crate::victim::revive();
        crate::timers::set_alarm();
    }
}

pub fn serve_level() {
    #[cfg(feature = "full")]
    LEVEL.serve(&URGENT.runner());
    #[cfg(not(feature = "full"))]
    while URGENT.poll() == Status::Busy {}
}

/// Finishes whatever is under way. No actor may run after this begins.
pub fn check_totals() {
    pass_on_a_promise(None);
    pass_on_a_packet(None);
    #[cfg(feature = "full")]
    {
        crate::requests::finish();
        crate::joins::finish();
        crate::second::finish();
        crate::futures::finish();
    }
    while MAIN.poll() == Status::Busy || URGENT.poll() == Status::Busy {}
    #[cfg(feature = "full")]
    {
        crate::victim::check_totals();
        crate::standing::check_totals();
        crate::timers::check_totals();
        crate::requests::check_totals();
        crate::joins::check_totals();
        crate::topics::check_totals();
        crate::second::check_totals();
        crate::futures::check_totals();
        crate::tally::check_totals();
    }

    let mut refused = 0;
    for inbox in &INBOXES {
        let figures = inbox.mailbox.address().figures();
        assert_eq!((figures.depth, figures.reserved), (0, 0));
        assert_eq!(figures.refused, inbox.refused.get().into());
        assert!(inbox.sent.iter().map(Total::get).eq(inbox.heard.iter().map(Total::get)));
        #[cfg(feature = "full")]
        assert_eq!(figures.accepted, figures.handled);
        refused += figures.refused;
    }
    assert_eq!(RESERVED.get(), COMPLETED.get());
    assert_eq!(MADE.get(), DROPPED.get());
    assert_eq!(PACKETS.handle().figures().depth, 0);
    println!("storm: {} values, {} completions, {refused} refusals", MADE.get(), COMPLETED.get());
}
