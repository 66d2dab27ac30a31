//! The errors that more than one part of the library returns.

use core::error::Error;
use core::fmt;

/// Something was not accepted: here is why, and here it is back.
///
/// `?` turns it into its bare reason, and drops the payload. It is `Send` and `Sync` only if the
/// payload is; where an error must be both, as under `anyhow`, write
/// [`.drop_payload()?`](RefusedExt::drop_payload).
///
/// ```
/// # use postlude_core::*;
/// static ONE: Mailbox<char, 1> = Mailbox::new();
///
/// assert!(ONE.post('a').is_ok());
/// let refused = ONE.post('b').unwrap_err();
/// assert_eq!((refused.reason, refused.payload), (Refusal::Full, 'b'));
///
/// fn press(key: char) -> Result<(), Refusal> {
///     Ok(ONE.post(key)?)
/// }
/// assert_eq!(press('c'), Err(Refusal::Full));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused<T, R = Refusal> {
    /// Why.
    pub reason: R,
    /// What was offered.
    pub payload: T,
}

impl<T, R> Refused<T, R> {
    /// Hands `payload` back for `reason`.
    pub const fn new(reason: R, payload: T) -> Self {
        Self { reason, payload }
    }
}

/// Makes a refusal fit any error type, whatever was refused. It is sealed.
///
/// ```
/// # use postlude_core::*;
/// # use std::rc::Rc;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: LocalDispatcher = LocalDispatcher::new();
/// let (runner, not_send) = (DISPATCHER.claim()?, Rc::new(0));
/// runner.register(&INBOX, move |n: u8| assert!(n > *not_send)).drop_payload()?;
/// # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
/// ```
pub trait RefusedExt<T, R>: sealed::Sealed {
    /// Drops what was handed back, and keeps the reason.
    ///
    /// # Errors
    ///
    /// That reason.
    fn drop_payload(self) -> Result<T, R>;
}

impl<T, P, R> RefusedExt<T, R> for Result<T, Refused<P, R>> {
    #[inline]
    fn drop_payload(self) -> Result<T, R> {
        self.map_err(|refused| refused.reason)
    }
}

mod sealed {
    pub trait Sealed {}

    impl<T, P, R> Sealed for Result<T, super::Refused<P, R>> {}
}

// The payload is left out, so that any message can be unwrapped or passed up with `?`.
impl<T, R: fmt::Debug> fmt::Debug for Refused<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<T, R: fmt::Display> fmt::Display for Refused<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(f)
    }
}

impl<T, R: Error> Error for Refused<T, R> {}

#[cfg(feature = "defmt")]
impl<T, R: defmt::Format> defmt::Format for Refused<T, R> {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.reason.format(f);
    }
}

/// Why a mailbox, a pool or a router did not accept something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Refusal {
    /// Every slot is in use. Try later, shed the load, or raise the capacity.
    Full,
    /// The handler was removed. The mailbox opens again when another is registered.
    Removed,
    /// The handler panicked and was retired.
    Panicked,
    /// The dispatcher is shutting down, or has done so.
    ShuttingDown,
    /// The router has nothing bound to the id.
    UnknownId,
    /// There was no room, and a handler may not wait for any.
    InsideHandler,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "every slot is in use",
            Self::Removed => "the handler was removed",
            Self::Panicked => "the handler panicked and was retired",
            Self::ShuttingDown => "the dispatcher is shutting down",
            Self::UnknownId => "nothing is bound to that id",
            Self::InsideHandler => "there is no room, and a handler may not wait for any",
        })
    }
}

impl Error for Refusal {}

impl<T> From<Refused<T>> for Refusal {
    fn from(refused: Refused<T>) -> Self {
        refused.reason
    }
}

/// Why something could not be created, registered or attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SetupError {
    /// A capacity or a limit is zero, or too large.
    BadCapacity,
    /// The heap had no room.
    OutOfMemory,
    /// The mailbox has a handler, or the dispatcher a platform or a local runner, already.
    Occupied,
    /// The dispatcher is shutting down, or has done so.
    ShuttingDown,
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadCapacity => "a capacity or limit is zero or too large",
            Self::OutOfMemory => "out of memory",
            Self::Occupied => "the place is already taken",
            Self::ShuttingDown => "the dispatcher is shutting down",
        })
    }
}

impl Error for SetupError {}

impl<T> From<Refused<T, Self>> for SetupError {
    fn from(refused: Refused<T, Self>) -> Self {
        refused.reason
    }
}

/// Why a timer, flags or another source could not be made or raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(
    postlude_docs,
    doc(cfg(any(feature = "statics", all(feature = "async", feature = "lifecycle"))))
)]
pub enum SourceError {
    /// The mailbox has no handler yet, and so no dispatcher: register one first. Or it is a
    /// handler's second mailbox: use the first.
    Unregistered,
    /// The dispatcher has no room for another source. Give it more when it is made.
    TableFull,
    /// The dispatcher has no clock. Attach a platform first.
    NoClock,
    /// A period of zero would never let the handler rest.
    #[cfg_attr(not(feature = "statics"), allow(dead_code, reason = "only timers say it"))]
    ZeroPeriod,
    /// The flags were cancelled, or their handler has gone.
    Cancelled,
    /// The handler has a second mailbox already, or the one that was offered has a handler.
    Occupied,
    /// The mailbox takes nothing more, for this reason.
    Closed(Refusal),
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unregistered => "the mailbox has no handler of its own",
            Self::TableFull => "the dispatcher has no room for another timer or flags",
            Self::NoClock => "the dispatcher has no clock",
            Self::ZeroPeriod => "a timer's period cannot be zero",
            Self::Cancelled => "the source was cancelled",
            Self::Closed(reason) => return reason.fmt(f),
            Self::Occupied => {
                "the handler has a second mailbox, or that mailbox a handler, already"
            }
        })
    }
}

impl Error for SourceError {}

impl<T> From<Refused<T, Self>> for SourceError {
    fn from(refused: Refused<T, Self>) -> Self {
        refused.reason
    }
}

/// Why a handler could not be held or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub enum ControlError {
    /// The handler has gone already.
    Stale,
    /// The count of holds would overflow: at 2¹⁶ on bare metal, and 2³² elsewhere.
    TooManyHolds,
}

impl fmt::Display for ControlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stale => "the handler has gone already",
            Self::TooManyHolds => "the handler has too many holds",
        })
    }
}

impl Error for ControlError {}
