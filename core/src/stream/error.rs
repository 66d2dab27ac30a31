//! Why a stream says no.

use core::fmt;

use super::Location;
use crate::error::{Refusal, Refused, SetupError};
use crate::failure::Failure;

/// Why an operation was not queued, or a packet not made.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::{Buffer, StreamError};
///
/// let mut buffer = Buffer::from_static(Box::leak(Box::new([0; 2])));
/// assert_eq!(buffer.write(b"abc"), Err(StreamError::TooSmall { needed: 3, capacity: 2 }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum StreamError {
    /// The stream holds as many operations as its depth. Try again after a completion.
    Full,
    /// The mailbox for a completion or a closure has no room. Try again later.
    MailboxFull,
    /// A pool has no free packet. Try again after one is released.
    NoPacket,
    /// The stream's runtime, or the mailbox, has shut down, or this is a forked child's copy.
    Closed,
    /// The stream has failed for good, for this reason.
    Faulted(Failure),
    /// The bytes do not fit in the buffer.
    TooSmall {
        /// How many bytes there are.
        needed: usize,
        /// How many the buffer can hold.
        capacity: usize,
    },
    /// Memory here is out of the operation's reach. Copy it nearer first.
    Unreachable(Location),
    /// The kernel does not take this many inputs, or inputs of these lengths.
    WrongInputs,
    /// The kernel was loaded on another device, or the stream to wait for belongs to one.
    WrongDevice,
    /// A pool's count or size is zero, or too large.
    BadCapacity,
    /// There is no memory for a pool.
    OutOfMemory,
    /// The stream is being captured into a graph, so the work would not run.
    Capturing,
    /// The driver turned this operation down, with this code. The stream is unharmed.
    Driver(u32),
    /// A range ends before it starts, or after the bytes do.
    OutOfRange {
        /// The range's first byte.
        start: usize,
        /// The byte after its last.
        end: usize,
        /// How many bytes there are.
        len: usize,
    },
    /// The bytes are not a whole number of values of a type, or are not aligned for it.
    Misaligned {
        /// The type's size.
        size: usize,
        /// The type's alignment.
        align: usize,
    },
    /// This kind of stream has no such operation.
    Unsupported,
    /// The call came from inside a closure that is queuing work on a GPU. Make it afterwards.
    Nested,
}

impl fmt::Display for StreamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("the stream is full"),
            Self::MailboxFull => f.write_str("the mailbox is full"),
            Self::NoPacket => f.write_str("the pool has no free packet"),
            Self::Closed => f.write_str("the runtime has shut down"),
            Self::Faulted(failure) => write!(f, "the stream has failed: {failure}"),
            Self::TooSmall { needed, capacity } => {
                write!(f, "{needed} bytes do not fit in a buffer of {capacity}")
            }
            Self::Unreachable(location) => write!(f, "{location} is out of this operation's reach"),
            Self::WrongInputs => f.write_str("the kernel does not take these inputs"),
            Self::WrongDevice => f.write_str("the kernel or the stream belongs to another device"),
            Self::BadCapacity => SetupError::BadCapacity.fmt(f),
            Self::OutOfMemory => SetupError::OutOfMemory.fmt(f),
            Self::Capturing => f.write_str("the stream is being captured into a graph"),
            Self::Driver(code) => write!(f, "the driver refused the operation with code {code}"),
            Self::OutOfRange { start, end, len } => {
                write!(f, "{start}..{end} is not a range within {len} bytes")
            }
            Self::Misaligned { size, align } => {
                write!(f, "the bytes are not whole values of size {size} and alignment {align}")
            }
            Self::Unsupported => f.write_str("this kind of stream has no such operation"),
            Self::Nested => f.write_str("a closure that is queuing GPU work cannot queue more"),
        }
    }
}

impl core::error::Error for StreamError {}

impl From<Refusal> for StreamError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Full | Refusal::InsideHandler => Self::MailboxFull,
            _ => Self::Closed,
        }
    }
}

/// An operation that was not queued, with the packet, completion or closure that it was given.
pub(super) type Rejected<T> = Refused<T, StreamError>;

impl<T> From<Refused<T, Self>> for StreamError {
    fn from(refused: Refused<T, Self>) -> Self {
        refused.reason
    }
}
