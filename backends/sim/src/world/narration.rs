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

    /// Its name, shortened, and its number if others have that name too.
    pub(crate) fn handler(&self, mailbox: usize, name: &'static str) -> Actor {
        let describe = || {
            let runtimes = self.runtimes.borrow();
            let all = runtimes.iter().flat_map(|runtime| runtime.handlers());
            let namesakes: Vec<_> = all.filter(|it| it.name == name && !it.is_second).collect();
            let short = shorten(name);
            match namesakes.iter().position(|it| it.mailbox == mailbox) {
                Some(index) if namesakes.len() > 1 => format!("{short:?} #{}", index + 1),
                _ => format!("{short:?}"),
            }
        };
        let known =
            |log: &mut Log| log.handlers.entry((mailbox, name)).or_insert_with(describe).clone();
        self.tell(known).unwrap_or_default()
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

/// Of a type's name, the last part of its path, with no generic arguments.
fn shorten(name: &str) -> String {
    if !name.contains("::") {
        return name.into();
    }
    let mut depth = 0_usize;
    let is_outside = |&letter: &char| {
        depth += usize::from(letter == '<');
        let was_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(letter == '>'));
        was_outside
    };
    let plain: String = name.replace("->", "").chars().filter(is_outside).collect();
    plain.rsplit("::").next().unwrap_or_default().into()
}
