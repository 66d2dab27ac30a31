//! Running handlers on the test's own thread, when the test says so.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, thread};

use postlude_core::backend::{Local, Remote, Settings, inside_pass};
use postlude_core::{Instant, Platform, SetupError, Status};
use postlude_std::backend::{DEFAULT_SHUTDOWN_LIMIT, Member, inside_handler};
use postlude_std::{Report, Runtime, WaitError};

use crate::Clock;
use crate::descriptors::Descriptors;
use crate::world::{Workers, World};

/// Handlers take no virtual time, so one that keeps posting to itself would hold the clock still
/// for ever. After this many passes at one instant, time moves on all the same.
const MOST_PASSES: usize = 1 << 15;

/// A runtime that one test owns, with a clock that moves only when told to. It dereferences to its
/// [`Runtime`], which registers handlers; they need not be `Send`.
///
/// A handler's panic is contained as on any backend, and then raised again in the test, so that a
/// failed assertion fails it. Dropping it shuts it down, even inside another runtime's handler.
///
/// It has one order of calls. An [`Explorer`](crate::Explorer) runs a test in many.
///
/// Its limits are in virtual time, so none can end a handler or a destructor that really blocks.
///
/// ```
/// # use postlude_core::Tick;
/// # use postlude_sim::Sim;
/// # use std::{cell::Cell, rc::Rc, time::Duration};
/// let sim = Sim::new();
/// let ticks = Rc::new(Cell::new(0));
/// let seen = ticks.clone();
/// let counter = sim.register(1, move |_: Tick| seen.set(seen.get() + 1))?;
/// counter.tick_every(Duration::from_secs(1))?;
///
/// sim.advance(Duration::from_secs(3600));
/// assert_eq!(ticks.get(), 3600);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Sim {
    runtime: Runtime<Local>,
    world: Rc<World>,
    descriptors: Arc<Descriptors>,
    sources: usize,
    /// The world runs its handlers, a call at a time. Until then it polls them itself.
    is_in_world: Cell<bool>,
}

/// Its clock, and its descriptors, which hold the runtime that owns this.
struct SimPlatform(Clock, Weak<Descriptors>);

impl Platform for SimPlatform {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn poll_events(&self) {
        // If this fails, so does the next look between steps, which reports it.
        let _ = self.1.upgrade().map(|descriptors| descriptors.look());
    }

    fn note_orphaned(&self, ticket: u64) {
        self.1.upgrade().inspect(|descriptors| descriptors.note_orphaned(ticket));
    }
}

impl Sim {
    /// A simulator at [`Instant::ZERO`], with room for 1,024 timers and flags.
    pub fn new() -> Self {
        Self::with_sources(Settings::default().sources)
            .unwrap_or_else(|_| handle_alloc_error(Layout::new::<Self>()))
    }

    /// Like [`new`](Self::new), with room for this many timers and flags.
    ///
    /// # Errors
    ///
    /// That is too many, or there is no memory.
    pub fn with_sources(sources: usize) -> Result<Self, SetupError> {
        Self::in_world(Rc::new(World::new(None)), sources)
    }

    pub(crate) fn in_world(world: Rc<World>, sources: usize) -> Result<Self, SetupError> {
        let mut settings = Settings::default();
        settings.sources = sources;
        let descriptors = Arc::<Descriptors>::default();
        let platform = SimPlatform(world.clock.clone(), Arc::downgrade(&descriptors));
        let runtime = Runtime::new(platform, settings)?;
        let sim = Self { runtime, world, descriptors, sources, is_in_world: Cell::new(false) };
        if sim.world.exploration.is_some() {
            sim.enter_world();
        }
        Ok(sim)
    }

    /// For a test that has more than this simulator's own handlers, or explores.
    pub(crate) fn enter_world(&self) -> &Rc<World> {
        if !self.is_in_world.replace(true) {
            let (runtime, descriptors) = (self.runtime.clone(), Some(self.descriptors.clone()));
            self.world.add(Rc::new(Workers::new(&self.world, runtime, 1, descriptors)));
        }
        &self.world
    }

    pub(crate) fn world(&self) -> Option<&World> {
        self.is_in_world.get().then_some(&self.world)
    }

    #[cfg(all(feature = "epoll", target_os = "linux"))]
    pub(crate) fn descriptors(&self) -> &Arc<Descriptors> {
        &self.descriptors
    }

    pub(crate) fn sources(&self) -> usize {
        self.sources
    }

    /// Stops raising handlers' panics in the test. It is for tests of what happens after one.
    pub fn allow_panics(&self) {
        self.world.allows_panics.set(true);
    }

    /// Its clock.
    pub fn clock(&self) -> Clock {
        self.world.clock.clone()
    }

    /// Handles one message, and returns whether there was one. Time stands still. Under an
    /// [`Explorer`](crate::Explorer), the calls that overlap that one are made too.
    pub fn step(&self) -> bool {
        let stepped = self.world().map_or_else(|| self.runner().step(), World::run_one_call);
        self.raise_panic();
        stepped
    }

    /// Handles messages until there are none. Time stands still. If they never end, it gives up
    /// after about a million, and says [`Status::Busy`].
    pub fn run_until_idle(&self) -> Status {
        if let Some(world) = self.world() {
            let status = world.run(self.now(), || false);
            return if status != Status::Busy && self.is_stopped() {
                Status::Stopped
            } else {
                status
            };
        }
        let mut passes = (0..MOST_PASSES).map(|_| self.poll());
        passes.find(|&status| status != Status::Busy).unwrap_or(Status::Busy)
    }

    /// Lets `duration` go by, stopping at each timer's deadline to
    /// [run handlers](Self::run_until_idle).
    pub fn advance(&self, duration: Duration) {
        let end = self.now() + duration;
        // A handler may add a pool or an outside step meanwhile.
        while self.world().is_none() && self.move_on(self.run_until_idle(), end) {}
        self.world().map(|world| world.run(end, || false));
    }

    /// Runs handlers and lets time go by until `future` is ready, for at most `limit`.
    ///
    /// # Errors
    ///
    /// Any [`WaitError`].
    pub fn wait<F: Future>(&self, future: F, limit: Duration) -> Result<F::Output, WaitError> {
        if inside_handler() {
            return Err(WaitError::InsideHandler);
        }
        self.run_until(future, self.now() + limit)
    }

    fn run_until<F: Future>(&self, future: F, end: Instant) -> Result<F::Output, WaitError> {
        let mut future = pin!(future);
        let (mut status, mut passes) = (Status::Busy, 0);
        loop {
            if let Some(world) = self.world() {
                return world.run_until(future, end);
            }
            if let Poll::Ready(output) =
                future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return Ok(output);
            }
            if status == Status::Stopped {
                return Err(WaitError::Stopped);
            }
            // Handlers that pretend to be slow move the clock themselves.
            let time = self.now();
            if time > end {
                return Err(WaitError::TimedOut);
            }
            // The future may have posted something just now.
            if status != Status::Busy && !self.has_work() || passes == MOST_PASSES {
                let next = match self.prepare_to_sleep() {
                    // A timer that is always due holds the clock still as well.
                    Status::IdleUntil(due) if due <= time && passes == MOST_PASSES => Status::Busy,
                    next => next,
                };
                if !self.move_on(next, end) {
                    return Err(WaitError::TimedOut);
                }
                if self.now() > time {
                    passes = 0;
                }
            }
            (status, passes) = (self.poll(), passes + 1);
        }
    }

    /// Runs handlers and lets time go by until nothing is queued or reserved, here or in its
    /// [pools](Self::thread_pool), for at most `limit`.
    ///
    /// # Errors
    ///
    /// [`WaitError::TimedOut`] or [`WaitError::InsideHandler`].
    pub fn wait_idle(&self, limit: Duration) -> Result<(), WaitError> {
        let Some(world) = self.world() else { return self.wait(self.idle(), limit) };
        self.wait(poll_fn(|_| if world.is_idle() { Poll::Ready(()) } else { Poll::Pending }), limit)
    }

    /// [Shuts down](postlude_core::Scheduler::request_shutdown), letting up to `limit` go by. From
    /// inside a handler it only asks.
    pub fn shutdown(&self, limit: Duration) -> Report {
        self.request_shutdown(limit);
        if !inside_handler() {
            self.finish_shutdown();
        }
        self.report()
    }

    /// It never sleeps. Inside its own pass it could not finish, and whoever polls its runner will.
    fn finish_shutdown(&self) {
        if inside_pass(self.runner()) {
            return;
        } else if let Some(world) = self.world() {
            return world.finish_shutdown(self);
        }
        let deadline = self.shutdown_deadline();
        let is_late = self.run_until(self.stopped(), deadline).is_err();
        // With no limit, there is no deadline to reach.
        if is_late && deadline == Instant::MAX && !self.timed_out() {
            self.force_shutdown();
        }
        while self.run_until_idle() == Status::Busy {}
    }

    fn poll(&self) -> Status {
        if self.world().is_some() {
            return self.run_until_idle();
        }
        let status = self.runner().poll();
        self.raise_panic();
        if self.world().is_some() { Status::Busy } else { status }
    }

    /// Moves the clock to the next thing that happens, and returns whether that is by `end`.
    fn move_on(&self, status: Status, end: Instant) -> bool {
        let next = match status {
            Status::IdleUntil(deadline) if deadline <= end => deadline,
            _ if self.now() < end => end,
            _ => return false,
        };
        self.world.clock.move_to(next);
        true
    }

    fn raise_panic(&self) {
        let world = &self.world;
        if !(world.allows_panics.get() || world.defers_panics.get() || thread::panicking())
            && let Some(payload) = self.take_panic()
        {
            self.world.fail(payload);
        }
        self.world.raise_panic();
    }
}

impl Default for Sim {
    fn default() -> Self {
        Self::new()
    }
}

impl Member for Sim {
    fn remote(&self) -> Option<Remote> {
        Some(self.runner().remote())
    }

    fn is_polled(&self) -> bool {
        true
    }

    fn poll(&self) {
        Self::poll(self);
    }

    fn skip(&self, duration: Duration) -> bool {
        self.world.clock.jump(duration);
        true
    }

    fn simulation(&self) -> Option<usize> {
        Some(self.world.id())
    }

    fn finish(&self, limit: Duration) -> Report {
        self.shutdown(limit)
    }
}

impl Deref for Sim {
    type Target = Runtime<Local>;

    #[inline]
    fn deref(&self) -> &Runtime<Local> {
        &self.runtime
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        // Finish first, so that a panic now leaks nothing.
        let defers = self.world.defers_panics.replace(true);
        let limit = if thread::panicking() { Duration::ZERO } else { DEFAULT_SHUTDOWN_LIMIT };
        self.request_shutdown(limit);
        self.world.request_shutdown(limit);
        self.finish_shutdown();
        let pools = self.world.runtimes.borrow().clone();
        pools.iter().skip(1).for_each(|pool| self.world.finish_shutdown(pool));
        self.world.clear();
        self.world.defers_panics.set(defers);
        self.raise_panic();
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").field("now", &self.now()).finish_non_exhaustive()
    }
}
