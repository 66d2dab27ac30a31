//! Who is doing what, and telling the log of it in a schedule that is being recorded.

use std::thread;

use postlude_core::Instant;
use postlude_core::trace::Event;

use super::World;
use crate::schedule::{Actor, Call, Log, Subject, Thread};

/// What the simulation's one real thread is playing.
#[derive(Clone, Copy)]
pub(crate) struct Activity {
    pub(crate) role: Role,
    pub(crate) name: &'static str,
    pub(crate) mailbox: usize,
    pub(crate) subject: Subject,
    pub(crate) thread: Thread,
    /// The number of its step.
    pub(crate) step: u64,
    /// How late it may get.
    pub(crate) latest: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Test,
    /// The library's own work between turns, which may be under its backend's locks.
    Library,
    /// A handler's turn, outside its call.
    Turn,
    Call,
    Outside,
    /// Its number is from 1.
    Stream(usize),
}

impl Activity {
    pub(crate) const TEST: Self = Self {
        role: Role::Test,
        name: "the test",
        mailbox: 0,
        subject: Subject::TEST,
        thread: Thread::Main,
        step: 0,
        latest: Instant::ZERO,
    };
    pub(crate) const LIBRARY: Self =
        Self { role: Role::Library, name: "the runtime", step: u64::MAX, ..Self::TEST };
}

impl World {
    pub(super) fn tell<R>(&self, tell: impl FnOnce(&mut Log) -> R) -> Option<R> {
        let log = self.exploration.as_ref()?.log.as_ref().filter(|_| !self.has_failed.get())?;
        Some(tell(&mut log.borrow_mut()))
    }

    fn is_recording(&self) -> bool {
        self.tell(|_| ()).is_some()
    }

    pub(crate) fn handler(&self, mailbox: usize, name: &'static str) -> Actor {
        let runtimes = self.runtimes.borrow();
        let all = runtimes.iter().flat_map(|runtime| runtime.handlers());
        self.tell(|log| log.labels.of(mailbox, name, all)).unwrap_or_default()
    }

    /// Whoever the current activity is of.
    pub(crate) fn actor(&self) -> Actor {
        let Activity { role, name, mailbox, .. } = self.activity.get();
        match role {
            Role::Test | Role::Library => name.into(),
            Role::Turn | Role::Call => self.handler(mailbox, name),
            Role::Outside => format!("{name:?}"),
            Role::Stream(number) => format!("stream {number}"),
        }
    }

    /// `actor` is the one whose next step it bears on. Returns its line.
    pub(crate) fn tell_departure(
        &self,
        actor: Option<&dyn Fn() -> Actor>,
        text: impl FnOnce() -> String,
    ) -> Option<usize> {
        let (actor, text) = self.is_recording().then(|| (actor.map(|actor| actor()), text()))?;
        self.tell(|log| log.depart(self.now(), actor, text))
    }

    fn tell_of_actor(&self, tell: impl FnOnce(&mut Log, Instant, u64, Actor)) {
        if self.is_recording() {
            let actor = self.actor();
            self.tell(|log| tell(log, self.now(), self.activity.get().step, actor));
        }
    }

    pub(super) fn tell_taken(&self) -> Call {
        let mut call = Call::default();
        self.tell_of_actor(|log, _, _, actor| call = log.take_call(&actor));
        call
    }

    pub(super) fn tell_call(&self, call: Call) {
        self.tell_of_actor(|log, time, step, actor| log.call(time, step, actor, call));
    }

    pub(super) fn tell_end_of_pause(&self, departure: usize) {
        self.tell_of_actor(|log, time, step, actor| log.go_on(time, step, actor, departure));
    }

    pub(super) fn tell_step(&self) {
        self.tell_of_actor(Log::step);
    }

    pub(super) fn tell_panic(&self) {
        self.tell_of_actor(Log::panic);
    }

    pub(super) fn tell_event(&self, event: &Event) {
        let Activity { role, thread, step, .. } = self.activity.get();
        if !self.is_recording() || role == Role::Test && thread::panicking() {
            return;
        }
        self.tell(|log| log.events.push((self.now(), thread, *event)));
        if !self.is_pump(event.mailbox) && Log::heeds(event) {
            let (actor, target) = (self.actor(), self.handler(event.mailbox, event.handler));
            self.tell(|log| log.observe(self.now(), step, actor, event, target));
        }
    }
}
