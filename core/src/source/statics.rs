//! Timers and flags that are declared once, as statics.

use core::fmt;
use core::time::Duration;

use super::events::{Raised, Tick};
use crate::director;
use crate::error::SourceError;
use crate::kernel::source::by_alarm::ByAlarm;
use crate::kernel::source::by_dispatcher::ByDispatcher;
use crate::kernel::source::flags::StandaloneFlags;
use crate::kernel::source::standing::{Rearm, Standing, Start};
use crate::kernel::source::{Change, Race};
use crate::mailbox::Mailbox;
use crate::platform::AlarmClock;
use crate::time::{Instant, nanos};

/// A timer that is declared once, beside its mailbox, and can be set any number of times.
///
/// It takes no place in a dispatcher's table, so setting it cannot fail for lack of room. Its ticks
/// have the key 0, and keep the same order among messages as any timer's. It stops when the handler
/// goes, and can be set again for the next. How it is made says what keeps its time:
///
/// - With `new`, which needs the `sources` feature, it is whichever dispatcher runs the mailbox. If
///   it is set before that has a clock, its delay counts from the handler's first turn, so attach the
///   clock before the first poll.
/// - With [`with_alarm`](Self::with_alarm), it is a hardware alarm. That takes the least code, and
///   constant time to set. A periodic one interrupts every period, even while its tick waits, so its
///   period must be longer than that interrupt takes. Delays and periods stop at 292 years.
///
/// # Interrupts
///
/// Every method may be called from one.
///
/// ```
/// # use postlude_core::*;
/// # use core::time::Duration;
/// # #[cfg(feature = "sources")] {
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// # static CLOCK: fn() -> Instant = || Instant::ZERO;
/// # DISPATCHER.attach(&CLOCK)?;
/// enum Line {
///     Byte(u8),
///     FrameEnded,
/// }
///
/// static LINE: Mailbox<Line, 16> = Mailbox::new();
/// static GAP: StaticTimer = StaticTimer::new(&LINE, |_| Line::FrameEnded);
///
/// fn uart_interrupt(byte: u8) {
///     // A tick that the handler has not heard is withdrawn, so tell it here.
///     if GAP.after(Duration::from_millis(4)) == Ok(Rearm::Overdue) {
///         let _ = LINE.post(Line::FrameEnded);
///     }
///     let _ = LINE.post(Line::Byte(byte));
/// }
///
/// DISPATCHER.register(&LINE, |event: Line| { /* ... */ })?;
/// uart_interrupt(17);
/// assert!(GAP.is_pending());
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub struct StaticTimer<C: TimerClock = DispatcherClock>(C::Timer);

/// What keeps a [`StaticTimer`]'s time: [`DispatcherClock`], or an [`AlarmClock`]. A handler that
/// is generic over this runs on either.
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub trait TimerClock: sealed::Sealed {}

/// The clock of whichever dispatcher runs a [`StaticTimer`]'s mailbox.
#[derive(Debug)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub struct DispatcherClock(());

impl TimerClock for DispatcherClock {}
impl<C: AlarmClock> TimerClock for C {}

mod sealed {
    use super::*;

    pub trait Sealed: 'static {
        type Timer: Standing;
    }

    impl Sealed for DispatcherClock {
        type Timer = ByDispatcher;
    }

    impl<C: AlarmClock> Sealed for C {
        type Timer = ByAlarm<C>;
    }
}

#[cfg(feature = "sources")]
impl StaticTimer {
    const_fn! {
        /// A timer that is not set, and that its mailbox's dispatcher keeps.
        ///
        /// `constructor` is the name of a function or a variant, or a closure that captures
        /// nothing. Any other does not compile.
        pub const fn new<M: Send + 'static, const N: usize>(
            mailbox: &'static Mailbox<M, N>,
            constructor: impl Fn(Tick) -> M + Copy + Sync + 'static,
        ) -> Self {
            Self(ByDispatcher::new(&mailbox.block, constructor))
        }
    }
}

impl<C: AlarmClock> StaticTimer<C> {
    const_fn! {
        /// A timer that is not set, and that `clock`'s alarm keeps. Name it in that alarm's
        /// interrupt, or it never fires. That interrupt must be able to preempt the handlers.
        ///
        /// `constructor` is the name of a function or a variant, or a closure that captures
        /// nothing. Any other does not compile.
        pub const fn with_alarm<M: Send + 'static, const N: usize>(
            clock: &'static C,
            mailbox: &'static Mailbox<M, N>,
            constructor: impl Fn(Tick) -> M + Copy + Sync + 'static,
        ) -> Self {
            Self(ByAlarm::new(clock, &mailbox.block, constructor))
        }
    }
}

/// For an [`AlarmClock`]'s interrupt: makes `timer` due if its deadline has come by `now`. Returns
/// when to call again, which is [`Instant::MAX`] if there is no need.
///
/// `now` is a reading of its clock. It takes a step for each period since the last call.
#[inline]
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub fn expire<C: AlarmClock>(timer: &'static StaticTimer<C>, now: Instant) -> Instant {
    timer.0.expire(now)
}

impl<C: TimerClock> StaticTimer<C> {
    /// Sets it to be delivered once, after `delay`, in place of whatever was pending.
    ///
    /// # Errors
    ///
    /// [`SourceError::Closed`] if the handler has gone or is on its way out, and
    /// [`SourceError::Unregistered`] at a second mailbox.
    #[inline]
    pub fn after(&'static self, delay: Duration) -> Result<Rearm, SourceError> {
        self.0.start(Start::After(nanos(delay)), 0)
    }

    /// Sets it to be delivered once, at `deadline`, in place of whatever was pending.
    ///
    /// # Errors
    ///
    /// As for [`after`](Self::after).
    #[inline]
    pub fn at(&'static self, deadline: Instant) -> Result<Rearm, SourceError> {
        self.0.start(Start::At(deadline), 0)
    }

    /// Sets it to be delivered every `period`, starting one period from now, in place of whatever
    /// was pending. Lateness does not move later deadlines, and ticks that were missed are counted
    /// in the next.
    ///
    /// # Errors
    ///
    /// As for [`after`](Self::after), or [`SourceError::ZeroPeriod`], which leaves it as it was.
    #[inline]
    pub fn every(&'static self, period: Duration) -> Result<Rearm, SourceError> {
        let period = checked(period)?;
        self.0.start(Start::After(period), period)
    }

    /// Leaves the pending deadline as it is, and has the timer go on from there every `period`. It
    /// does not start a timer that is not pending.
    ///
    /// # Errors
    ///
    /// [`SourceError::ZeroPeriod`].
    #[inline]
    pub fn set_period(&'static self, period: Duration) -> Result<(), SourceError> {
        checked(period).map(|period| self.0.set_period(period))
    }

    /// Stops it, even if it has fallen due and waits to be delivered. It says [`Race::TooLate`] if
    /// it was not pending.
    #[inline]
    pub fn cancel(&'static self) -> Race {
        self.0.cancel()
    }

    /// Whether a tick is still to be delivered, be its deadline ahead or behind.
    #[inline]
    pub fn is_pending(&'static self) -> bool {
        self.0.is_pending()
    }
}

#[inline]
fn checked(period: Duration) -> Result<u64, SourceError> {
    if period.is_zero() { Err(SourceError::ZeroPeriod) } else { Ok(nanos(period)) }
}

impl<C: TimerClock> fmt::Debug for StaticTimer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticTimer").finish_non_exhaustive()
    }
}

/// Bits that merge until they are delivered, declared once beside their mailbox, so that an
/// interrupt can reach them by name.
///
/// They take no place in a dispatcher's table, and have the key 0. Bits that are raised before the
/// mailbox has a handler wait for it. Those that wait when it goes are dropped.
///
/// # Interrupts
///
/// Every method may be called from one, and takes constant time.
///
/// ```
/// # use postlude_core::*;
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// static PANEL: Mailbox<u32, 1> = Mailbox::new();
/// static BUTTONS: StaticFlags = StaticFlags::new(&PANEL, |raised| raised.bits);
///
/// fn button_interrupt(pin: u32) {
///     let _ = BUTTONS.raise(1 << pin);
/// }
///
/// DISPATCHER.register(&PANEL, |pins: u32| assert_eq!(pins, 0b101))?;
/// button_interrupt(0);
/// button_interrupt(2);
/// DISPATCHER.poll();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub struct StaticFlags(StandaloneFlags);

impl StaticFlags {
    const_fn! {
        /// Flags with no bits, which `constructor` turns into messages for `mailbox`.
        ///
        /// `constructor` is the name of a function or a variant, or a closure that captures
        /// nothing. Any other does not compile.
        pub const fn new<M: Send + 'static, const N: usize>(
            mailbox: &'static Mailbox<M, N>,
            constructor: impl Fn(Raised) -> M + Copy + Sync + 'static,
        ) -> Self {
            Self(StandaloneFlags::new(&mailbox.block, constructor))
        }
    }

    /// Adds `bits` to the next delivery. Returns the bits that were waiting already.
    ///
    /// # Errors
    ///
    /// [`SourceError::Closed`] if the handler has gone or is on its way out, and
    /// [`SourceError::Unregistered`] at a second mailbox.
    #[inline]
    pub fn raise(&'static self, bits: u32) -> Result<u32, SourceError> {
        let _pauses = (bits != 0).then(director::pause_around);
        self.0.update(Change::Raise(bits))
    }

    /// Takes `bits` out of the next delivery, which is called off if none is left. Returns the bits
    /// that were waiting.
    ///
    /// # Errors
    ///
    /// As for [`raise`](Self::raise).
    #[inline]
    pub fn lower(&'static self, bits: u32) -> Result<u32, SourceError> {
        self.0.update(Change::Lower(bits))
    }
}

impl fmt::Debug for StaticFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StaticFlags").finish_non_exhaustive()
    }
}
