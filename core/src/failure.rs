//! The reasons for which work can end with no value.

use core::fmt;

use crate::error::Refusal;

/// Why some work gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Failure {
    /// The completion was dropped: its holder forgot it, panicked or was removed.
    Abandoned,
    /// The work was called off: a request or a spawned future was cancelled. Of
    /// [`Completion::cancel`](crate::Completion::cancel), only a future or a join hears this; a
    /// mailbox hears nothing.
    Cancelled,
    /// A lent payload was never handled.
    Discarded,
    /// The code that did the work panicked.
    Panicked,
    /// Whatever was to do the work shut down first.
    ShuttingDown,
    /// A device failed, with its driver's code.
    Device(u32),
    /// The application's own reason.
    Code(u32),
    /// No answer came within a request's time limit.
    TimedOut,
    /// A mailbox would not take the work, or will never have the room that was waited for.
    Refused(Refusal),
}

impl From<Refusal> for Failure {
    fn from(reason: Refusal) -> Self {
        Self::Refused(reason)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Abandoned => f.write_str("the work was abandoned"),
            Self::Cancelled => f.write_str("the work was cancelled"),
            Self::Discarded => f.write_str("the message was discarded unhandled"),
            Self::Panicked => f.write_str("the work panicked"),
            Self::ShuttingDown => f.write_str("shutdown came before the work was done"),
            Self::Device(code) => write!(f, "the device failed with code {code}"),
            Self::Code(code) => write!(f, "the work failed with code {code}"),
            Self::TimedOut => f.write_str("no answer came in time"),
            Self::Refused(reason) => write!(f, "the work was refused: {reason}"),
        }
    }
}

impl core::error::Error for Failure {}
