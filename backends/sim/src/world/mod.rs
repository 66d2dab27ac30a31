//! Everything that one simulation plays on its one thread: runtimes, outside threads and streams.
//!
//! Each is a [`Player`], and they take one step each in turn. A schedule can put a player on
//! [hold](hold), so that others go first, and can [pause](overlap) a call while others go on inside
//! it. Time moves only when nobody can take a step.
//!
//! No `RefCell` here is borrowed while user code runs, since that may come back in.

mod hold;
mod narration;
#[allow(unsafe_code)]
mod overlap;
mod runtime;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{panic, thread};

pub(crate) use hold::Lag;
pub(crate) use narration::{Activity, Role};
use postlude_core::backend::{Remote, direct};
use postlude_core::{Instant, Platform, Scheduler, Status};
use postlude_std::WaitError;
use postlude_std::backend::Caller;
pub(crate) use runtime::Workers;

use crate::explore::Pulse;
use crate::schedule::{Delay, Log, Plan, Script, Site, Subject};
use crate::{Clock, Fault};

/// Steps take no time, so players that never rest would hold the clock still for ever. After this
/// many at one instant, time moves on all the same.
const MOST_STEPS: usize = 1 << 20;

pub(crate) type Payload = Box<dyn Any + Send>;

/// Something that takes steps.
pub(crate) trait Player {
    fn lag(&self) -> &Lag;

    /// Takes one, if it can.
    fn step(&self, world: &World) -> Outcome;
}

pub(crate) enum Outcome {
    Stepped,
    /// It has just been put on hold.
    Held,
    /// It has nothing to do until someone gives it work, or until this time.
    Waits(Instant),
    /// It will take no other step.
    Gone,
}

/// What a simulation has if it is one of an explorer's.
pub(crate) struct Exploration {
    pub(crate) plan: RefCell<Plan>,
    pub(crate) log: Option<RefCell<Log>>,
    pub(crate) pulse: Arc<Pulse>,
}

impl Exploration {
    /// The departures that it has made, and its log.
    pub(crate) fn take(&self) -> (Script, Option<Log>) {
        (self.plan.borrow_mut().take_script(), self.log.as_ref().map(RefCell::take))
    }
}

pub(crate) struct World {
    pub(crate) clock: Clock,
    pub(crate) exploration: Option<Exploration>,
    players: RefCell<Vec<Rc<dyn Player>>>,
    next_player: Cell<usize>,
    /// The simulator's own, and then the pools'.
    pub(crate) runtimes: RefCell<Vec<Remote>>,
    /// The mailboxes of streams' handlers, which are the library's and get no faults. Each is kept,
    /// so that no other gets its id.
    pub(crate) pumps: RefCell<BTreeMap<usize, Box<dyn Any>>>,
    steps: Cell<u64>,
    calls: Cell<u64>,
    activity: Cell<Activity>,
    /// How far the test has let time go, while it waits for that.
    end: Cell<Option<Instant>>,
    /// When the calls that are paused must go on.
    pause_limit: Cell<Instant>,
    pub(crate) allows_panics: Cell<bool>,
    pub(crate) defers_panics: Cell<bool>,
    panic: Cell<Option<Payload>>,
    /// The test has failed, so the rest is only cleaning up.
    has_failed: Cell<bool>,
}

impl World {
    pub(crate) fn new(exploration: Option<Exploration>) -> Self {
        Self {
            clock: Clock::new(),
            exploration,
            players: RefCell::default(),
            next_player: Cell::new(0),
            runtimes: RefCell::default(),
            pumps: RefCell::default(),
            steps: Cell::new(0),
            calls: Cell::new(0),
            activity: Cell::new(Activity::TEST),
            end: Cell::new(None),
            pause_limit: Cell::new(Instant::MAX),
            allows_panics: Cell::new(false),
            defers_panics: Cell::new(false),
            panic: Cell::new(None),
            has_failed: Cell::new(false),
        }
    }

    /// What a group knows all of its runtimes by.
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(crate) fn now(&self) -> Instant {
        self.clock.now()
    }

    pub(crate) fn steps(&self) -> u64 {
        self.steps.get()
    }

    pub(crate) fn add(&self, player: Rc<dyn Player>) {
        self.players.borrow_mut().push(player);
    }

    fn remove(&self, player: &dyn Player) {
        self.players.borrow_mut().retain(|other| !std::ptr::addr_eq(&**other, player));
    }

    /// Whether there is more to it than the simulator's own handlers.
    pub(crate) fn has_several_players(&self) -> bool {
        self.players.borrow().len() > 1
    }

    /// Drops the players, and what their closures own.
    pub(crate) fn clear(&self) {
        drop(self.players.take());
    }

    /// Takes steps and lets time go by until `is_done`, and returns [`Status::Stopped`] if it is. If
    /// not, it is `end` or later, and the status says what remains.
    pub(crate) fn run(&self, end: Instant, mut is_done: impl FnMut() -> bool) -> Status {
        self.has_failed.set(self.has_failed.get() || thread::panicking());
        let mut steps = 0;
        while !is_done() {
            let outer = self.end.replace(Some(end));
            let stepped = direct(self, || self.step(u64::MAX));
            self.end.set(outer);
            self.raise_panic();
            steps += 1;
            let (status, next) = match stepped {
                Ok(()) if steps < MOST_STEPS => continue,
                Ok(()) => (Status::Busy, end),
                Err(Instant::MAX) => (Status::Idle, Instant::MAX),
                Err(next) => (Status::IdleUntil(next), next),
            };
            if self.now() >= end {
                return status;
            }
            self.clock.move_to(next.min(end));
            steps = 0;
        }
        Status::Stopped
    }

    /// Takes steps until one has called a handler, and returns whether one has.
    pub(crate) fn run_one_call(&self) -> bool {
        let before = self.calls.get();
        self.run(self.now(), || self.calls.get() != before);
        self.calls.get() != before
    }

    pub(crate) fn run_until<F: Future>(
        &self,
        future: F,
        end: Instant,
    ) -> Result<F::Output, WaitError> {
        let (mut future, mut outcome) = (pin!(future), Err(WaitError::TimedOut));
        self.run(end, || {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(output) => outcome = Ok(output),
                Poll::Pending if self.has_stopped() => outcome = Err(WaitError::Stopped),
                // Handlers that pretend to be slow move the clock themselves.
                Poll::Pending => return self.now() > end,
            }
            true
        });
        outcome
    }

    fn has_stopped(&self) -> bool {
        self.runtimes.borrow().iter().all(|runtime| has_finished(runtime))
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.runtimes.borrow().iter().all(|runtime| runtime.is_idle() || runtime.is_stopped())
    }

    /// Sees a shutdown through that has been asked of `runtime`.
    pub(crate) fn finish_shutdown(&self, runtime: &Scheduler) {
        let has_stopped = || has_finished(runtime);
        let deadline = runtime.shutdown_deadline();
        self.run(deadline, || has_stopped() || self.now() > deadline);
        // With no limit, there is no deadline to reach.
        if deadline == Instant::MAX && !has_stopped() && !runtime.timed_out() {
            runtime.force_shutdown();
        }
        // A backlog may take more steps to discard than one run allows.
        while self.run(self.now(), has_stopped) == Status::Busy && runtime.has_work() {}
    }

    /// Has the next player take a step. If none can, the one whose hold ends first is let go, unless
    /// that is after `last_step`. The error is the time at which there is next something to do.
    fn step(&self, last_step: u64) -> Result<(), Instant> {
        let outer = self.activity.replace(Activity::LIBRARY);
        let stepped = loop {
            match self.go_round() {
                Err(_) if self.release_first_hold(last_step) => {}
                stepped => break stepped,
            }
        };
        self.activity.set(outer);
        stepped
    }

    fn go_round(&self) -> Result<(), Instant> {
        let (mut next, mut left) = (Instant::MAX, self.players.borrow().len());
        while let Some(player) = (left > 0).then(|| self.take_next_player()).flatten() {
            let lag = player.lag();
            match if lag.is_held(self) { Outcome::Held } else { player.step(self) } {
                Outcome::Stepped => return Ok(()),
                Outcome::Held => next = next.min(lag.end_of_hold()),
                Outcome::Waits(time) => next = next.min(time),
                Outcome::Gone => {
                    self.remove(&*player);
                    self.next_player.set(self.next_player.get() - 1);
                }
            }
            left -= 1;
        }
        Err(next)
    }

    fn take_next_player(&self) -> Option<Rc<dyn Player>> {
        let players = self.players.borrow();
        let index = Some(self.next_player.get()).filter(|&it| it < players.len()).unwrap_or(0);
        self.next_player.set(index + 1);
        players.get(index).cloned()
    }

    /// Counts a step, which `activity` describes, and takes it.
    pub(crate) fn play<R>(&self, activity: Activity, step: impl FnOnce() -> R) -> R {
        self.steps.set(self.steps.get() + 1);
        self.exploration.as_ref().inspect(|it| it.pulse.beat(activity.name));
        let outer = self.activity.replace(Activity { step: self.steps.get(), ..activity });
        let result = step();
        self.activity.set(outer);
        result
    }

    /// The same for a step outside any handler, whose panic fails the test.
    pub(crate) fn play_outside<R>(
        &self,
        activity: Activity,
        step: impl FnOnce() -> R,
    ) -> Option<R> {
        self.play(activity, || {
            self.tell_step();
            let step = panic::AssertUnwindSafe(|| Caller::OUTSIDE.run(step));
            let failed = |payload| {
                self.tell_panic();
                self.fail(payload);
            };
            panic::catch_unwind(step).map_err(failed).ok()
        })
    }

    /// Asks the plan, unless there is none or the test has failed.
    pub(crate) fn ask<R>(&self, ask: impl FnOnce(&mut Plan) -> Option<R>) -> Option<R> {
        let exploration = self.exploration.as_ref().filter(|_| !self.has_failed.get())?;
        ask(&mut exploration.plan.borrow_mut())
    }

    pub(crate) fn subject(&self, name: &'static str) -> Subject {
        self.ask(|plan| Some(plan.subject(name))).unwrap_or(Subject::TEST)
    }

    pub(crate) fn delay(&self, subject: Subject, site: Site) -> Option<Delay> {
        self.ask(|plan| plan.delay(subject, site))
    }

    pub(crate) fn fault(&self, subject: Subject, site: Site) -> Option<Fault> {
        self.ask(|plan| plan.fault(subject, site))
    }

    /// Asks every runtime to shut down, if the plan has that before the next step of `subject`.
    pub(crate) fn injects_shutdown(&self, subject: Subject) -> bool {
        let is_running = || self.runtimes.borrow().iter().any(|it| !it.is_shutting_down());
        let fault = self.ask(|plan| {
            (plan.may_inject(Site::Shutdown) && is_running())
                .then(|| plan.fault(subject, Site::Shutdown))?
        });
        let Some(Fault::Shutdown(limit)) = fault else { return false };
        self.tell_departure(None, || format!("a shutdown begins, with a limit of {limit:?}"));
        self.play(Activity::LIBRARY, || Caller::OUTSIDE.run(|| self.request_shutdown(limit)));
        true
    }

    pub(crate) fn request_shutdown(&self, limit: Duration) {
        let runtimes = self.runtimes.borrow().clone();
        runtimes.iter().for_each(|runtime| runtime.request_shutdown(limit));
    }

    /// Keeps the first panic, to be raised in the test.
    pub(crate) fn fail(&self, payload: Payload) {
        if !payload.is::<overlap::Injected>() {
            self.has_failed.set(true);
            let (first, second) = match self.panic.take() {
                Some(first) => (first, Some(payload)),
                None => (payload, None),
            };
            self.panic.set(Some(first));
            // A payload's own destructor can panic.
            std::mem::forget(panic::catch_unwind(panic::AssertUnwindSafe(|| drop(second))));
        }
    }

    /// The test has returned an error, which nothing that follows is to hide.
    pub(crate) fn fail_with_error(&self) {
        self.has_failed.set(true);
        self.defers_panics.set(true);
    }

    pub(crate) fn raise_panic(&self) {
        if !(self.defers_panics.get() || thread::panicking())
            && let Some(payload) = self.panic.take()
        {
            panic::resume_unwind(payload);
        }
    }
}

/// Whether it has stopped, and has nothing left to discard.
fn has_finished(runtime: &Scheduler) -> bool {
    runtime.is_stopped() && !runtime.has_work()
}
