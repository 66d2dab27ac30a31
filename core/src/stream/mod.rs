//! In-order queues of asynchronous work on packets: a GPU's, a thread pool's or a DMA engine's.
//!
//! Code that uses streams needs [`Stream`], [`Packets`], [`InFlight`] and perhaps [`Link`]. A
//! backend implements [`Engine`].

pub(crate) mod books;
#[allow(unsafe_code)]
mod buffer;
#[allow(unsafe_code)]
mod contain;
#[allow(unsafe_code)]
pub(crate) mod engine;
#[allow(unsafe_code)]
pub(crate) mod enqueue;
mod entry;
mod error;
mod link;
mod location;
#[allow(unsafe_code)]
mod operand;
mod operations;
mod ordering;
mod packets;
#[allow(unsafe_code)]
pub(crate) mod queue;
mod span;
mod this_thread;
mod waiters;

use core::ops::RangeBounds;

use books::Slot;
pub use buffer::Buffer;
pub use bytemuck;
use engine::{Engine, Spans, Work};
pub use enqueue::HostStream;
use error::Rejected;
pub use error::StreamError;
pub use link::Link;
pub use location::{DeviceId, Location};
pub use operand::{InFlight, Input, Output};
pub use packets::Packets;
use queue::Queue;
pub use span::Span;

use crate::completion::Completion;
use crate::failure::Failure;
use crate::mailbox::Address;
use crate::pool::Owned;
use crate::task::Task;

/// The most packets that one operation reads.
pub const MAX_INPUTS: usize = 4;
/// The most packets that one operation writes.
pub const MAX_OUTPUTS: usize = 4;

/// An in-order queue of copies, kernels and completions. Every call returns at once, and none
/// allocates. A value is a handle: its clones are the same stream.
///
/// The stream keeps each packet until it has passed the operation that uses it. If an operation
/// fails, the stream is *faulted*: everything unfinished on it, and on the streams that wait for
/// it, fails once; their packets never return to a pool; and new work is refused.
///
/// In a forked child, a copy of a stream refuses everything with [`StreamError::Closed`].
///
/// To implement it, implement [`Engine`].
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::{Buffer, Stream, StreamError};
/// use postlude::{Completion, Owned, Shared};
///
/// /// Uploads, computes and downloads, with no return to the host in between.
/// fn process<S: Stream>(
///     stream: &S,
///     kernel: &S::Kernel,
///     data: &Shared<Buffer>,
///     [input, output, result]: [Owned<Buffer>; 3],
///     done: Completion<Owned<Buffer>>,
/// ) -> Result<(), StreamError> {
///     let mut input = stream.copy(data, input)?;
///     let mut output = stream.launch(kernel, [&mut input], output)?;
///     let result = stream.copy(&mut output, result)?;
///     Ok(stream.deliver(result, done)?)
/// }
/// ```
pub trait Stream: Engine {
    /// Copies all of `from` into `to`, which takes on its length.
    ///
    /// # Errors
    ///
    /// [`StreamError::TooSmall`], [`StreamError::Unreachable`], or a stream that is full, faulted
    /// or closed. `to` comes back.
    fn copy<'a, T: Output<Self>>(
        &self,
        from: impl Into<Input<'a, Self>>,
        to: T,
    ) -> Result<InFlight<Self>, Rejected<T>>;

    /// Copies a `range` of `from`'s bytes into `to`, starting `at` this byte. The rest of `to`
    /// stays as it is. It grows if it must, and any bytes that this skips hold what they held last.
    ///
    /// # Errors
    ///
    /// [`StreamError::OutOfRange`], or as for [`copy`](Self::copy).
    fn copy_range<'a, T: Output<Self>>(
        &self,
        from: impl Into<Input<'a, Self>>,
        range: impl RangeBounds<usize>,
        to: T,
        at: usize,
    ) -> Result<InFlight<Self>, Rejected<T>> {
        operations::copy_range(self, from.into(), range, to, at)
    }

    /// Sets each byte in a `range` of `to`, which must be on this stream's device. It grows as for
    /// [`copy_range`](Self::copy_range). A range with no end stops at its present length.
    ///
    /// # Errors
    ///
    /// [`StreamError::Unsupported`] if the engine cannot fill, or as for `copy_range`.
    fn fill<T: Output<Self>>(
        &self,
        to: T,
        range: impl RangeBounds<usize>,
        byte: u8,
    ) -> Result<InFlight<Self>, Rejected<T>> {
        operations::fill(self, to, range, byte)
    }

    /// Runs `kernel` over at most [`MAX_INPUTS`] `inputs`. The kernel decides the length of
    /// `output`, and sees what it held before. All of them must be on this stream's device.
    ///
    /// # Errors
    ///
    /// As for [`copy`](Self::copy), and [`StreamError::WrongInputs`] if the kernel turns the
    /// inputs down or panics as it sizes its output. `output` comes back.
    fn launch<'a, T: Output<Self>, const N: usize>(
        &self,
        kernel: &Self::Kernel,
        inputs: [impl Into<Input<'a, Self>>; N],
        output: T,
    ) -> Result<InFlight<Self>, Rejected<T>>;

    /// Makes this stream's later work wait for all that `other` has been given so far. An
    /// [`InFlight`] needs no such call: it brings its own fence.
    ///
    /// # Errors
    ///
    /// If either stream is full, faulted or closed.
    fn wait_for(&self, other: &Self) -> Result<(), StreamError>;

    /// After the stream's earlier work, completes `done` with `packet`, or with the fault.
    ///
    /// # Errors
    ///
    /// If the stream is full, faulted or closed. The packet and the completion come back.
    #[expect(clippy::type_complexity, reason = "it is the two arguments, handed back")]
    fn deliver<T: Output<Self>>(
        &self,
        packet: T,
        done: Completion<Owned<Buffer>>,
    ) -> Result<(), Rejected<(T, Completion<Owned<Buffer>>)>>;

    /// After the stream's earlier work, completes `done`, or fails it with the fault.
    ///
    /// # Errors
    ///
    /// If the stream is full, faulted or closed. The completion comes back.
    fn notify(&self, done: Completion<()>) -> Result<(), Rejected<Completion<()>>>;

    /// After the stream's earlier work, posts `closure` to `tasks`, to be called with the status.
    ///
    /// It runs on that mailbox's dispatcher, so it does not stall the stream, and may queue more
    /// work. It shares a [`Task`] with a stream handle and a `u64`, which leaves it 32 bytes.
    ///
    /// # Errors
    ///
    /// If the stream or the mailbox is full or closed, or the stream is faulted. The closure comes
    /// back.
    fn then<F>(&self, tasks: &Address<Task>, closure: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(Result<(), Failure>) + Send + 'static;

    /// The stream's figures, all from one instant.
    fn figures(&self) -> StreamFigures;
}

/// A stream's figures. Each call that it accepts is an operation, and so is each fence and wait
/// between streams.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::Stream;
///
/// fn is_quiet(stream: &impl Stream) -> bool {
///     stream.figures().pending == 0
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct StreamFigures {
    /// Unfinished operations, plus closures that have not returned. It falls only after a
    /// completion is in its mailbox, or a closure has queued whatever follows it.
    pub pending: u64,
    /// The most operations ever queued at once: the depth that the stream needs.
    pub peak: u64,
    /// Operations queued.
    pub accepted: u64,
    /// Operations that ended in the fault.
    pub failed: u64,
    /// Calls that returned an error.
    pub refused: u64,
    /// References to packets that are kept for ever, since the device may not have let go of them.
    pub quarantined: u64,
    /// Why the stream has failed, if it has.
    pub fault: Option<Failure>,
}

impl StreamFigures {
    /// Those of a forked child's copy.
    const INERT: Self = Self {
        pending: 0,
        peak: 0,
        accepted: 0,
        failed: 0,
        refused: 0,
        quarantined: 0,
        fault: Some(Failure::ShuttingDown),
    };
}
