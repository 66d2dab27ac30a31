//! Running handlers on the test's own thread, when the test says so.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::ops::Deref;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, panic, thread};

use postlude_core::backend::{Local, Remote, Settings, inside_pass};
use postlude_core::{Instant, SetupError, Status};
use postlude_std::backend::{DEFAULT_SHUTDOWN_LIMIT, Member, inside_handler};
use postlude_std::{Report, Runtime, WaitError};

use crate::Clock;

/// Handlers take no virtual time, so one that keeps posting to itself would hold the clock still
/// for ever. After this many passes at one instant, time moves on all the same.
const MOST_PASSES: usize = 1 << 15;

/// A runtime that one test owns, with a clock that moves only when told to. It dereferences to its
/// [`Runtime`], which registers handlers; they need not be `Send`.
///
/// A handler's panic is contained as on any backend, and then raised again in the test, so that a
/// failed assertion fails it. Dropping it shuts it down, even inside another runtime's handler.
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
    clock: Clock,
    raise_panics: Cell<bool>,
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
        let clock = Clock::new();
        let mut settings = Settings::default();
        settings.sources = sources;
        let runtime = Runtime::new(clock.clone(), settings)?;
        Ok(Self { runtime, clock, raise_panics: Cell::new(true) })
    }

    /// Stops raising handlers' panics in the test. It is for tests of what happens after one.
    pub fn allow_panics(&self) {
        self.raise_panics.set(false);
    }

    /// Its clock.
    pub fn clock(&self) -> Clock {
        self.clock.clone()
    }

    /// Handles one message, and returns whether there was one. Time stands still.
    pub fn step(&self) -> bool {
        let stepped = self.runner().step();
        self.raise_panic();
        stepped
    }

    /// Handles messages until there are none. Time stands still. If they never end, it gives up
    /// after about a million, and says [`Status::Busy`].
    pub fn run_until_idle(&self) -> Status {
        let mut passes = (0..MOST_PASSES).map(|_| self.poll());
        passes.find(|&status| status != Status::Busy).unwrap_or(Status::Busy)
    }

    /// Lets `duration` go by, stopping at each timer's deadline to
    /// [run handlers](Self::run_until_idle).
    pub fn advance(&self, duration: Duration) {
        let end = self.now() + duration;
        while self.move_on(self.run_until_idle(), end) {}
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
        let mut check = || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let (mut status, mut passes) = (Status::Busy, 0);
        loop {
            if let Poll::Ready(output) = check() {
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

    /// Runs handlers and lets time go by until nothing is queued or reserved, for at most `limit`.
    ///
    /// # Errors
    ///
    /// [`WaitError::TimedOut`] or [`WaitError::InsideHandler`].
    pub fn wait_idle(&self, limit: Duration) -> Result<(), WaitError> {
        self.wait(self.idle(), limit)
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
        let status = self.runner().poll();
        self.raise_panic();
        status
    }

    /// Moves the clock to the next thing that happens, and returns whether that is by `end`.
    fn move_on(&self, status: Status, end: Instant) -> bool {
        let next = match status {
            Status::IdleUntil(deadline) if deadline <= end => deadline,
            _ if self.now() < end => end,
            _ => return false,
        };
        self.clock.move_to(next);
        true
    }

    fn raise_panic(&self) {
        if self.raise_panics.get()
            && !thread::panicking()
            && let Some(payload) = self.take_panic()
        {
            panic::resume_unwind(payload);
        }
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
        self.clock.jump(duration);
        true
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
        let raise = self.raise_panics.replace(false);
        let limit = if thread::panicking() { Duration::ZERO } else { DEFAULT_SHUTDOWN_LIMIT };
        self.request_shutdown(limit);
        self.finish_shutdown();
        self.raise_panics.set(raise);
        self.raise_panic();
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").field("now", &self.now()).finish_non_exhaustive()
    }
}
