//! Timers and flags. They merge instead of queueing, so they are never full, and their message is
//! built on delivery, so a cancelled one stays silent.
//!
//! Each lives in its dispatcher's [`Table`], and on one of its mailbox's two [`Chains`].

mod chain;
#[allow(unsafe_code)]
mod delivery;
mod flags;
mod heap;
#[allow(unsafe_code)]
mod site;
#[allow(unsafe_code)]
mod table;
#[cfg(feature = "host")]
mod ticket;
mod timer;

use core::fmt;

pub(crate) use chain::Chains;
#[cfg(feature = "host")]
pub(crate) use delivery::Delivery;
pub use flags::{Flags, Raised};
#[cfg(feature = "host")]
pub(crate) use table::HeapStorage;
pub(crate) use table::{Storage, Table};
#[cfg(feature = "host")]
pub use ticket::Ticket;
pub use timer::{Tick, Timer};

use crate::Refusal;

/// Whether a cancel or a reset came in time.
///
/// See [`Timer`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Race {
    /// It took effect, and what was due will never be delivered.
    Won,
    /// It took effect, but one earlier delivery may be starting or running now.
    Overlapped,
    /// It did nothing: the source had been delivered for the last time, cancelled, or stopped
    /// with its handler.
    TooLate,
}

/// Why a timer or flags could not be made or raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum SourceError {
    /// The mailbox has no handler yet, and so no dispatcher. Register one first.
    Unregistered,
    /// The dispatcher has no room for another source. Give it more when it is made.
    TableFull,
    /// The dispatcher has no clock. Attach a platform first.
    NoClock,
    /// A period of zero would never let the handler rest.
    ZeroPeriod,
    /// The flags were cancelled, or their handler has gone.
    Cancelled,
    /// The mailbox takes nothing more, for this reason.
    Closed(Refusal),
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unregistered => "the mailbox has no handler yet",
            Self::TableFull => "the dispatcher has no room for another timer or flags",
            Self::NoClock => "the dispatcher has no clock",
            Self::ZeroPeriod => "a timer's period cannot be zero",
            Self::Cancelled => "the source was cancelled",
            Self::Closed(reason) => return reason.fmt(f),
        })
    }
}

impl core::error::Error for SourceError {}
