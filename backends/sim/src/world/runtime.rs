//! One runtime as a player: each step is a call, or a look at its deadlines.
//!
//! The core's [`Stepper`] keeps to the rules of order. This only asks it for less usual ones.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use postlude_core::Instant;
use postlude_core::backend::{Stepper, Upcoming};
use postlude_std::Runtime;

use super::{Activity, Lag, Outcome, Player, Role, World};
use crate::descriptors::Descriptors;
use crate::schedule::{Delay, Site, Subject, Thread};

/// The most calls that a real runner makes with no look at the clock.
const MOST_CALLS_PAST_A_TIMER: u32 = 7;
/// The same for its descriptors, and the most that one handler lets go first: a turn's worth.
const MOST_CALLS_FIRST: u32 = 32;

/// The threads of one runtime.
pub(crate) struct Workers<K> {
    runtime: Runtime<K>,
    stepper: Stepper<K>,
    /// A pool's, from 1. The simulator's own runtime, which runs on the test's thread, has 0.
    number: usize,
    count: usize,
    busy: Cell<usize>,
    subject: Subject,
    lag: Lag,
    descriptors: Option<Arc<Descriptors>>,
    calls: Cell<u64>,
    /// That of the last call. The next is mostly to the same handler.
    last_subject: Cell<Option<(&'static str, Subject)>>,
    /// The mailboxes whose next call has had its delay.
    delayed: RefCell<Vec<usize>>,
    /// The mailboxes that let others go first, and the count of calls at which each stops that, from
    /// the earliest.
    passed_over: RefCell<(Vec<usize>, Vec<u64>)>,
    /// The count of calls at which it serves the timers that are due, once that is decided.
    next_service: Cell<Option<u64>>,
    next_look: Cell<u64>,
}

impl<K> Workers<K> {
    /// The next of the world's runtimes.
    pub(crate) fn new(
        world: &World,
        runtime: Runtime<K>,
        count: usize,
        descriptors: Option<Arc<Descriptors>>,
    ) -> Self {
        let number = world.runtimes.borrow().len();
        world.runtimes.borrow_mut().push(runtime.runner().remote());
        Self {
            stepper: Stepper::new(runtime.runner().clone()),
            runtime,
            number,
            count,
            busy: Cell::new(0),
            subject: world.subject(if number == 0 { "the loop" } else { "a pool" }),
            lag: Lag::default(),
            descriptors,
            calls: Cell::new(0),
            last_subject: Cell::new(None),
            delayed: RefCell::default(),
            passed_over: RefCell::default(),
            next_service: Cell::new(None),
            next_look: Cell::new(0),
        }
    }

    fn name(&self) -> String {
        if self.number == 0 { "the main thread".into() } else { format!("pool {}", self.number) }
    }

    fn after_calls(&self, calls: u32) -> u64 {
        self.calls.get() + u64::from(calls)
    }

    fn look_at_descriptors(&self, world: &World) {
        let Some(descriptors) = self.descriptors.as_ref().filter(|it| it.are_in_use()) else {
            return;
        };
        if self.runtime.has_work() {
            if self.calls.get() < self.next_look.get() {
                return;
            }
            if let Some(Delay::Calls(calls)) = world.delay(self.subject, Site::Look) {
                let calls = calls.min(MOST_CALLS_FIRST);
                let text = || format!("ready descriptors go unnoticed for {}", Calls(calls));
                world.tell_departure(None, text);
                return self.next_look.set(self.after_calls(calls));
            }
        }
        if let Err(cause) = descriptors.look() {
            world.fail(Box::new(format!("the simulator cannot watch its descriptors: {cause}")));
        }
    }

    /// Serves its deadlines, unless that is to wait. If it `may_call` first, that gives `None`.
    fn serve(&self, world: &World, may_call: bool) -> Option<Outcome> {
        if self.next_service.get().is_none() {
            match world.delay(self.subject, Site::Service) {
                Some(Delay::Calls(calls)) if may_call => {
                    let calls = calls.min(MOST_CALLS_PAST_A_TIMER);
                    let text = || format!("a timer goes unnoticed for {}", Calls(calls));
                    world.tell_departure(None, text);
                    self.next_service.set(Some(self.after_calls(calls)));
                }
                Some(delay) => {
                    let hold = self.lag.hold(world, delay);
                    let what = if self.runtime.is_shutting_down() { "shutdown" } else { "timers" };
                    world.tell_departure(None, || {
                        format!("{} waits {hold}, before it sees to its {what}", self.name())
                    });
                    return Some(Outcome::Held);
                }
                None => {}
            }
        }
        if may_call && self.next_service.get() > Some(self.calls.get()) {
            return None;
        }
        self.next_service.set(None);
        self.work(world, Activity::LIBRARY, || self.stepper.serve());
        Some(Outcome::Stepped)
    }

    /// Makes the call that has been chosen, unless that is to wait. If it is to let other calls go
    /// first, that gives `None`.
    fn call(&self, world: &World, mailbox: usize, name: &'static str) -> Option<Outcome> {
        let known = self.last_subject.get().filter(|&(last, _)| std::ptr::eq(last, name));
        let subject = known.map_or_else(|| world.subject(name), |(_, subject)| subject);
        self.last_subject.set(Some((name, subject)));
        let is_undecided = !self.delayed.borrow().contains(&mailbox);
        if is_undecided && world.injects_shutdown(subject) {
            return Some(Outcome::Stepped);
        }
        let handler = || world.handler(mailbox, name);
        let delay = is_undecided.then(|| world.delay(subject, Site::Turn)).flatten();
        match delay.inspect(|_| self.delayed.borrow_mut().push(mailbox)) {
            Some(Delay::Calls(calls)) => {
                let calls = calls.min(MOST_CALLS_FIRST);
                let text = || format!("{} lets others go first, for {}", handler(), Calls(calls));
                world.tell_departure(Some(&handler), text);
                let (mailboxes, ends) = &mut *self.passed_over.borrow_mut();
                let place = ends.partition_point(|&end| end < self.after_calls(calls));
                mailboxes.insert(place, mailbox);
                ends.insert(place, self.after_calls(calls));
                return None;
            }
            Some(delay) => {
                let hold = self.lag.hold(world, delay);
                let text =
                    || format!("{} waits {hold}, before it calls {}", self.name(), handler());
                world.tell_departure(Some(&handler), text);
                return Some(Outcome::Held);
            }
            None => {}
        }
        self.count_call(mailbox);
        let activity = Activity { role: Role::Turn, name, mailbox, subject, ..Activity::LIBRARY };
        self.work(world, activity, || self.stepper.call());
        Some(Outcome::Stepped)
    }

    fn count_call(&self, mailbox: usize) {
        self.calls.set(self.calls.get() + 1);
        self.delayed.borrow_mut().retain(|&other| other != mailbox);
        let (mailboxes, ends) = &mut *self.passed_over.borrow_mut();
        for index in (0..mailboxes.len()).rev() {
            if mailboxes[index] == mailbox || ends[index] <= self.calls.get() {
                mailboxes.remove(index);
                ends.remove(index);
            }
        }
    }

    fn work(&self, world: &World, activity: Activity, work: impl FnOnce()) {
        let worker = self.busy.replace(self.busy.get() + 1) + 1;
        let thread =
            if self.number == 0 { Thread::Main } else { Thread::Worker(self.number, worker) };
        world.play(Activity { thread, latest: self.lag.latest(world), ..activity }, work);
        self.busy.set(worker - 1);
        if !world.allows_panics.get()
            && let Some(payload) = self.runtime.take_panic()
        {
            world.fail(payload);
        }
    }
}

impl<K> Player for Workers<K> {
    fn lag(&self) -> &Lag {
        &self.lag
    }

    fn step(&self, world: &World) -> Outcome {
        // The simulator's own handlers run only when the test says so.
        if self.busy.get() == self.count || self.number == 0 && world.end.get().is_none() {
            return Outcome::Waits(Instant::MAX);
        }
        self.look_at_descriptors(world);
        loop {
            let upcoming = self.stepper.upcoming(world.now(), &self.passed_over.borrow().0);
            let outcome = match upcoming {
                Upcoming::Service => self.serve(world, false),
                Upcoming::Call { mailbox, handler, is_timer_due, .. } => is_timer_due
                    .then(|| self.serve(world, true))
                    .flatten()
                    .or_else(|| self.call(world, mailbox, handler)),
                Upcoming::Sleep(until) => {
                    if self.busy.get() == 0 {
                        self.lag.catch_up();
                    }
                    Some(Outcome::Waits(until))
                }
            };
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }
}

struct Calls(u32);

impl std::fmt::Display for Calls {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} call{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}
