//! One-shot and periodic timers.

use core::fmt;
use core::time::Duration;

use super::delivery::{Firing, Payload, Recipe};
use super::site::{Handle, Site};
use super::table::Entry;
use super::{Race, SourceError};
use crate::time::nanos;
use crate::{Address, Instant};

/// Cancels or resets a timer. Dropping it leaves the timer running.
///
/// A timer is never early. It ends when it is cancelled, when its handler goes, or, if it is
/// one-shot, when it is delivered.
///
/// # Interrupts
///
/// Timers may be made, reset and cancelled in one, in time that grows with the logarithm of their
/// number.
///
/// ```
/// # use postlude_core::*;
/// # use core::time::Duration;
/// # struct Frozen;
/// # impl Platform for Frozen { fn now(&self) -> Instant { Instant::ZERO } }
/// static TIMEOUTS: Mailbox<Tick, 1> = Mailbox::new();
/// static DISPATCHER: Dispatcher<4> = Dispatcher::new();
/// # DISPATCHER.attach(&Frozen)?;
///
/// let timeouts = DISPATCHER.register(&TIMEOUTS, |tick: Tick| {
///     println!("connection {} timed out", tick.key);
/// })?;
/// let timer = timeouts.after(Duration::from_secs(30), 7, |tick| tick)?;
/// assert_eq!(timer.cancel(), Race::Won);
/// assert_eq!(timer.cancel(), Race::TooLate);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Timer(Handle);

/// A timer has fallen due.
///
/// See [`Timer`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Tick {
    /// What the timer was made with.
    pub key: u64,
    /// When it was due. For a periodic timer, the latest deadline that has passed.
    pub deadline: Instant,
    /// Earlier ticks that were merged into this one. It stops at `u32::MAX`.
    pub missed: u32,
}

impl Payload for Tick {
    fn new(Firing { key, deadline, value }: Firing) -> Self {
        Self { key, deadline, missed: value }
    }
}

impl<M> Address<M> {
    /// Delivers `constructor`'s message once, after `delay`. It takes no slot in the mailbox.
    ///
    /// # Errors
    ///
    /// The mailbox has no handler, or its dispatcher has no clock or no room for another source.
    pub fn after(
        &self,
        delay: Duration,
        key: u64,
        constructor: fn(Tick) -> M,
    ) -> Result<Timer, SourceError> {
        let recipe = Recipe::new::<Tick, _, _>(key, constructor);
        let entry = Entry { recipe, one_shot: true, ..Entry::VACANT };
        Handle::new(self.header(), entry, Some(delay)).map(Timer)
    }

    /// Delivers `constructor`'s message every `period`, starting one period from now. Lateness
    /// does not move later deadlines, and ticks that were missed are counted in the next.
    ///
    /// # Errors
    ///
    /// As for [`after`](Self::after), or [`SourceError::ZeroPeriod`].
    pub fn every(
        &self,
        period: Duration,
        key: u64,
        constructor: fn(Tick) -> M,
    ) -> Result<Timer, SourceError> {
        if period.is_zero() {
            return Err(SourceError::ZeroPeriod);
        }
        let recipe = Recipe::new::<Tick, _, _>(key, constructor);
        let entry = Entry { recipe, period: nanos(period), ..Entry::VACANT };
        Handle::new(self.header(), entry, Some(period)).map(Timer)
    }
}

impl Timer {
    /// Ends the timer, even if it has fallen due and waits to be delivered.
    pub fn cancel(&self) -> Race {
        self.0.cancel()
    }

    /// Moves the next deadline to `delay` from now, even if the timer has fallen due and waits to
    /// be delivered. A periodic timer goes on from there.
    pub fn reset(&self, delay: Duration) -> Race {
        let deadline = self.0.scheduler.now() + delay;
        let reset = |site: &mut Site<'_>| {
            site.state.life.is_open().then(|| {
                site.set_due(false);
                site.table.arm(site.id, deadline);
                site.race()
            })
        };
        self.0.with(reset).flatten().unwrap_or(Race::TooLate)
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}

/// The last deadline not after `now`, and how many came before it.
///
/// This is long division by hand: that of a `u64` would cost a microcontroller a kilobyte.
pub(super) fn catch_up(first: Instant, period: u64, now: Instant) -> (Instant, u32) {
    let late = now.nanos_since(first);
    let (mut left, mut missed, mut step, mut weight) = (late, 0u64, period, 1u64);
    while step <= left / 2 {
        (step, weight) = (step * 2, weight * 2);
    }
    while weight != 0 {
        if step <= left {
            (left, missed) = (left - step, missed + weight);
        }
        (step, weight) = (step / 2, weight / 2);
    }
    (first.plus_nanos(late - left), missed.try_into().unwrap_or(u32::MAX))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn catching_up_agrees_with_division() {
        let edges = [1, 2, 3, 9, 10, 11, 35, 1 << 32, (1 << 63) - 1, 1 << 63, u64::MAX];
        for period in edges {
            for late in edges.into_iter().chain([0]) {
                let (deadline, missed) = catch_up(Instant::ZERO, period, Instant::from_nanos(late));
                assert_eq!(deadline.as_nanos(), late - late % period);
                assert_eq!(u64::from(missed), (late / period).min(u32::MAX.into()));
            }
        }
    }
}
