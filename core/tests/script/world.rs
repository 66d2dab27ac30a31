//! What a script and its handlers share, and the operations that both may make.

use std::cell::{Cell, RefCell};
use std::fmt::{Arguments, Write};
use std::time::Duration;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use crate::patterns::Patterns;
use crate::system::{Clock, dispatcher, keep, mailbox};

/// The last is only ever a second mailbox.
pub const MAILBOXES: usize = 5;
pub const MILLISECOND: u64 = 1_000_000;

#[derive(Debug)]
#[expect(dead_code, reason = "the transcript shows them")]
pub enum Message {
    Posted(u64),
    Finished(Done<()>),
    Tick(Tick),
    Raised(Raised),
    Life(LifeEvent),
    Gone(Gone),
    Joined(Done<Outcomes<(), 3>>),
    Published(Published<u64>),
    Second(Box<Message>),
    Output(Done<()>),
    Room(Done<Vacancy<()>>),
}

pub struct World {
    pub runner: Runner<Local>,
    pub clock: Clock,
    pub addresses: [Address<Message>; MAILBOXES],
    /// Each address by its index. A host has a short way through it, but only without `trace`.
    router: Router<Message, 8>,
    /// Whether handlers take time. Only `High` ones then have timers, and only others are slow: the
    /// builds may differ in when they notice a timer that does not outrank the running handler.
    pub has_slow_calls: bool,
    /// Some limit is running. How soon a build acts on one that a call has used up may differ too.
    pub has_limit: Cell<bool>,
    pub timers: RefCell<Vec<Timer>>,
    pub flags: RefCell<Vec<Flags>>,
    /// These two are wired to the first mailbox.
    static_timer: &'static StaticTimer,
    static_flags: &'static StaticFlags,
    /// That of each mailbox's latest handler.
    pub priorities: [Cell<Option<Priority>>; MAILBOXES],
    pub completions: RefCell<Vec<Completion<()>>>,
    pub patterns: Patterns,
    pub transcript: RefCell<String>,
    keys: Cell<u64>,
}

/// One of the latest few, of which most are not stale.
pub fn recent<T: Clone>(items: &[T], rng: &mut Rng) -> Option<(usize, T)> {
    let at = items.len().checked_sub(1 + rng.usize(..6))?;
    Some((at, items[at].clone()))
}

pub fn take_any<T>(items: &RefCell<Vec<T>>, rng: &mut Rng) -> Option<T> {
    let at = rng.choice(0..items.borrow().len())?;
    Some(items.borrow_mut().swap_remove(at))
}

pub fn any_priority(rng: &mut Rng) -> Priority {
    rng.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap()
}

pub fn milliseconds(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl World {
    pub fn new(rng: &mut Rng) -> Self {
        let make = [mailbox::<_, 1>, mailbox::<_, 3>, mailbox::<_, 8>, mailbox::<_, 70>];
        let clock = Clock::default();
        let wired = keep(Mailbox::<_, 8>::new());
        let address = |at| if at == 0 { wired.address() } else { rng.choice(make).unwrap()() };
        let addresses: [_; MAILBOXES] = std::array::from_fn(address);
        let (runner, router) = (dispatcher::<12>(clock.clone()), Router::new());
        for (id, address) in (0..).zip(&addresses) {
            router.bind(id, address.clone()).unwrap();
        }
        Self {
            patterns: Patterns::new(&runner, any_priority(rng)),
            runner,
            clock,
            addresses,
            router,
            has_slow_calls: rng.u8(..3) == 0,
            has_limit: Cell::default(),
            timers: RefCell::default(),
            flags: RefCell::default(),
            static_timer: keep(StaticTimer::new(wired, Message::Tick)),
            static_flags: keep(StaticFlags::new(wired, Message::Raised)),
            priorities: Default::default(),
            completions: RefCell::default(),
            transcript: RefCell::default(),
            keys: Cell::default(),
        }
    }

    pub fn note(&self, line: Arguments<'_>) {
        writeln!(self.transcript.borrow_mut(), "{line}").unwrap();
    }

    /// A number that nothing else in the transcript has.
    pub fn key(&self) -> u64 {
        self.keys.replace(self.keys.get() + 1)
    }

    pub fn let_pass(&self, milliseconds: u64) {
        self.clock.set(self.clock.nanos() + milliseconds * MILLISECOND);
        self.note(format_args!("clock {}", self.clock.nanos() / MILLISECOND));
    }

    pub fn post(&self, at: usize) {
        let key = self.key();
        let posted = match key % 2 {
            0 => self.addresses[at].post(Message::Posted(key)),
            _ => self.router.post(at as u32, Message::Posted(key)),
        };
        self.note(format_args!("post {key} to {at}: {:?}", posted.map_err(|it| it.reason)));
    }

    pub fn reserve(&self, at: usize) {
        let reserved = self.addresses[at].reserve(self.key(), Message::Finished);
        self.note(format_args!("reserve at {at}: {:?}", reserved.as_ref().map(Completion::key)));
        self.completions.borrow_mut().extend(reserved);
    }

    pub fn finish(&self, rng: &mut Rng) {
        let Some(completion) = take_any(&self.completions, rng) else { return };
        let (key, how, is_wanted) = (completion.key(), rng.u8(..4), completion.is_wanted());
        self.note(format_args!("finish {key} in way {how}, wanted: {is_wanted}"));
        match how {
            0 => completion.cancel(),
            1 => drop(completion),
            _ => completion.complete(()),
        }
    }

    /// Cancels a timer, or resets it to at least `soonest` milliseconds from now.
    pub fn change_timer(&self, soonest: u64, rng: &mut Rng) {
        let Some((at, timer)) = recent(&self.timers.borrow(), rng) else { return };
        match (rng.bool(), milliseconds(rng.u64(soonest..12))) {
            (true, _) => self.note(format_args!("cancel timer {at}: {:?}", timer.cancel())),
            (_, to) => self.note(format_args!("reset timer {at} to {to:?}: {:?}", timer.reset(to))),
        }
    }

    pub fn may_have_timers(&self, at: usize) -> bool {
        !self.has_slow_calls || self.priorities[at].get() == Some(Priority::High)
    }

    /// Uses the static flags or the static timer, which it arms for at least `soonest`
    /// milliseconds.
    pub fn change_static(&self, soonest: u64, rng: &mut Rng) {
        let (timer, flags) = (self.static_timer, self.static_flags);
        // With no clock yet, the timer is armed in the middle of a turn, and must not be due then.
        let has_clock = self.priorities[0].get().is_some();
        let soonest = if has_clock { soonest } else { 1 };
        let (time, bits) = (milliseconds(rng.u64(soonest..12)), rng.u32(..8));
        let (name, said) = match rng.u8(..10) {
            0..2 => ("raise", format!("{:?}", flags.raise(bits))),
            2 => ("lower", format!("{:?}", flags.lower(bits))),
            3 => ("cancel", format!("{:?}", timer.cancel())),
            _ if !self.may_have_timers(0) => return,
            4 => ("every", format!("{:?}", timer.every(time))),
            5 => ("set_period", format!("{:?}", timer.set_period(time))),
            6 if has_clock => ("at", format!("{:?}", timer.at(self.clock.now() + time))),
            _ => ("after", format!("{:?}", timer.after(time))),
        };
        let pending = timer.is_pending();
        self.note(format_args!("static {name}, {time:?} or {bits}: {said}, pending {pending}"));
    }

    pub fn change_flags(&self, rng: &mut Rng) {
        let Some((at, flags)) = recent(&self.flags.borrow(), rng) else { return };
        match (rng.u8(..8), rng.u32(..8)) {
            (0, _) => self.note(format_args!("cancel flags {at}: {:?}", flags.cancel())),
            (1, bits) => self.note(format_args!("lower {bits} of {at}: {:?}", flags.lower(bits))),
            (_, bits) => self.note(format_args!("raise {bits} of {at}: {:?}", flags.raise(bits))),
        }
    }
}
