//! A dispatcher that preempts others, because an interrupt polls it.

use core::fmt;

use postlude_core::{Instant, Platform, Runner, Scheduler, SetupError, Status};

use crate::{Alarm, Clock};

/// Runs a dispatcher in a software interrupt, so that its handlers preempt the main loop and any
/// less urgent level.
///
/// ```
/// # use postlude_core::*;
/// # use postlude_bare_metal::Level;
/// # fn pend_swi0() { swi0_interrupt() }
/// static FAULTS: Mailbox<u8, 4> = Mailbox::new();
/// static URGENT: Dispatcher = Dispatcher::new();
/// static LEVEL: Level = Level::new(pend_swi0);
///
/// fn swi0_interrupt() {
///     LEVEL.serve(&URGENT.runner());
/// }
///
/// let faults = URGENT.register(&FAULTS, |code: u8| { /* ... */ })?;
/// LEVEL.start(&URGENT)?;
/// faults.post(3)?;
/// assert_eq!(faults.figures().depth, 0); // it has been handled already
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "bare-metal", feature = "platform"))))]
pub struct Level {
    pend: fn(),
    clock: Option<&'static dyn AnyClock>,
}

/// A [`Clock`] with the board left out of its type.
trait AnyClock: Platform {
    fn wake_by(&self, deadline: Instant);
}

impl<A: Alarm> AnyClock for Clock<A> {
    fn wake_by(&self, deadline: Instant) {
        Clock::wake_by(self, deadline);
    }
}

impl Level {
    /// A level whose interrupt `pend` raises. Its time stands still until it has a clock.
    pub const fn new(pend: fn()) -> Self {
        Self { pend, clock: None }
    }

    /// Gives it a clock, which other levels and the main loop may share. The alarm's interrupt
    /// must be at least as urgent as the level's, or less urgent code can hold its timers up. For
    /// timers that the alarm itself keeps, it must be more urgent.
    pub const fn with_clock<A: Alarm>(self, clock: &'static Clock<A>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Makes this `scheduler`'s platform, and raises the interrupt for the first time.
    ///
    /// # Errors
    ///
    /// [`SetupError::Occupied`] if it has a platform already.
    pub fn start(&'static self, scheduler: &Scheduler) -> Result<(), SetupError> {
        scheduler.attach(self).map(|()| self.wake())
    }

    /// The body of the interrupt's handler. It returns when the dispatcher has no more work.
    pub fn serve(&self, runner: &Runner) {
        loop {
            while runner.poll() == Status::Busy {}
            // The alarm may be no more urgent than this, so handlers cannot count on it to
            // interrupt.
            match (runner.prepare_to_sleep(), self.clock) {
                (Status::Busy, _) => {}
                (Status::IdleUntil(deadline), Some(clock)) => return clock.wake_by(deadline),
                _ => return,
            }
        }
    }
}

impl Platform for Level {
    fn now(&self) -> Instant {
        self.clock.map_or(Instant::ZERO, Platform::now)
    }

    fn resolution_nanos(&self) -> u32 {
        self.clock.map_or(0, Platform::resolution_nanos)
    }

    fn wake(&self) {
        (self.pend)();
    }

    fn wraps_calls(&self) -> bool {
        false
    }
}

impl fmt::Debug for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Level").field("has_clock", &self.clock.is_some()).finish_non_exhaustive()
    }
}
