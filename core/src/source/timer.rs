//! One-shot and periodic timers.

use core::fmt;
use core::time::Duration;

use super::events::Tick;
use crate::error::SourceError;
use crate::kernel::source::Race;
use crate::kernel::source::table::handle::TableHandle;
use crate::mailbox::Address;
use crate::time::nanos;

/// Cancels or resets a timer. Dropping it leaves the timer running.
///
/// A timer is never early. It ends when it is cancelled, when its handler goes, or, if it is
/// one-shot, when it is delivered. For one that can always be set again, see
/// [`StaticTimer`](crate::StaticTimer).
///
/// A one-shot timer is a timeout: it is delivered after every message, outcome and flag that
/// reached its handler before its deadline. A periodic timer's ticks alternate with messages.
///
/// # Interrupts
///
/// Timers may be made, reset and cancelled in one, in time that grows at most with their number
/// (with `std`, its logarithm). Interrupts are let in meanwhile.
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
#[cfg_attr(postlude_docs, doc(cfg(feature = "sources")))]
pub struct Timer(TableHandle);

#[cfg_attr(postlude_docs, doc(cfg(feature = "sources")))]
impl<M> Address<M> {
    /// Delivers `constructor`'s message once, after `delay`. It takes no slot in the mailbox.
    ///
    /// # Errors
    ///
    /// The mailbox has no handler, or its dispatcher has no clock or no room for another source.
    #[inline]
    pub fn after(
        &self,
        delay: Duration,
        key: u64,
        constructor: fn(Tick) -> M,
    ) -> Result<Timer, SourceError> {
        self.mailbox.add_timer((nanos(delay), 0), key, constructor).map(Timer)
    }

    /// Delivers `constructor`'s message every `period`, starting one period from now. Lateness
    /// does not move later deadlines, and ticks that were missed are counted in the next.
    ///
    /// # Errors
    ///
    /// As for [`after`](Self::after), or [`SourceError::ZeroPeriod`].
    #[inline]
    pub fn every(
        &self,
        period: Duration,
        key: u64,
        constructor: fn(Tick) -> M,
    ) -> Result<Timer, SourceError> {
        if period.is_zero() {
            return Err(SourceError::ZeroPeriod);
        }
        self.mailbox.add_timer((nanos(period), nanos(period)), key, constructor).map(Timer)
    }
}

/// The short forms, for a handler whose message is a [`Tick`] or can be made from one.
#[cfg_attr(postlude_docs, doc(cfg(feature = "sources")))]
impl<M: From<Tick>> Address<M> {
    /// Short for [`after(delay, 0, M::from)`](Self::after).
    ///
    /// # Errors
    ///
    /// As for `after`.
    #[inline]
    pub fn tick_after(&self, delay: Duration) -> Result<Timer, SourceError> {
        self.after(delay, 0, M::from)
    }

    /// Short for [`every(period, 0, M::from)`](Self::every).
    ///
    /// # Errors
    ///
    /// As for `every`.
    #[inline]
    pub fn tick_every(&self, period: Duration) -> Result<Timer, SourceError> {
        self.every(period, 0, M::from)
    }
}

impl Timer {
    /// Ends the timer, even if it has fallen due and waits to be delivered.
    #[inline]
    pub fn cancel(&self) -> Race {
        self.0.cancel()
    }

    /// Moves the next deadline to `delay` from now, even if the timer has fallen due and waits to
    /// be delivered. A periodic timer goes on from there.
    #[inline]
    pub fn reset(&self, delay: Duration) -> Race {
        self.0.reset(nanos(delay))
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}
