//! What a backend supplies to get a [`Stream`](super::Stream).

use core::ops::Deref;
use core::task::Poll;

use super::enqueue::Enqueued;
use super::{Location, MAX_INPUTS, Queue, Slot, Span, StreamError};
use crate::failure::Failure;

/// The backend's half of a stream: it moves bytes, and says when it has finished.
///
/// Every engine is a [`Stream`](super::Stream). Its [`Queue`] does the rest: it checks sizes, holds
/// packets, orders streams, completes completions and cleans up after a fault. A value of the type
/// is a cheap handle, such as an `Arc` or a `&'static`.
///
/// An engine with a queue in hardware starts work in [`submit`](Self::submit). One without starts
/// it in [`check`](Self::check), which sees one operation at a time.
///
/// # Panics
///
/// A panic in any method leaves the queue's books right. With `std` it is caught as well:
///
/// | in | the queue |
/// |---|---|
/// | `submit`, `check` | takes the work to have started, and faults the stream with [`Failure::Panicked`] |
/// | `prepare` | refuses the launch with [`StreamError::WrongInputs`] |
/// | any other, or `clone` | calls it again, up to eight times in all, so these must bear repeating |
///
/// If `clone`, `queue`, `location` or `before_submit` never stops panicking, the panic goes on to
/// the caller.
///
/// # Safety
///
/// - A handle and its clones always return the same queue, which no other stream returns.
/// - The engine touches only the spans of a [`Work`], writes only to `to` or `output`, and does so
///   only between a `submit` that succeeds or panics and a `check` that returns
///   `Ready(Ok(()))`. If `check` never returns that, the spans stay valid for ever.
/// - An engine that starts work in `submit` runs it in order, and honours [`Work::Wait`].
/// - `submit` uses no stream.
/// - `Slots` gives the same slice each time, and runs no other code.
///
/// The manual's page on streams builds one.
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub unsafe trait Engine: Clone + Send + Sync + 'static {
    /// What this kind of stream launches. [`Infallible`](core::convert::Infallible) if it only
    /// copies.
    type Kernel: Send;

    /// The queue's storage, whose length is the stream's depth: an array or a boxed slice.
    type Slots: AsMut<[Slot<Self>]> + Send;

    /// This stream's queue.
    fn queue(&self) -> &Queue<Self>;

    /// Where this stream's kernels read and write.
    fn location(&self) -> Location;

    /// Whether this stream can copy directly between these two places.
    fn can_copy(&self, from: Location, to: Location) -> bool;

    /// Sets up one launch over inputs of these lengths. Returns the kernel as [`Work::Launch`] will
    /// carry it, and the length of its output.
    ///
    /// # Errors
    ///
    /// Usually [`StreamError::WrongInputs`].
    fn prepare(
        &self,
        kernel: &Self::Kernel,
        input_lens: &[usize],
    ) -> Result<(Self::Kernel, usize), StreamError>;

    /// Accepts the next operation. Tickets count up from zero, and fewer than the depth are ever
    /// unfinished, so `ticket % depth` can index the engine's own tables.
    ///
    /// It runs under the stream's lock, which on bare metal is a critical section.
    ///
    /// # Errors
    ///
    /// Only if nothing was started: the caller gets the packets back, and the ticket is used again.
    ///
    /// # Safety
    ///
    /// Only the queue calls this.
    unsafe fn submit(&self, ticket: u64, work: &Work<Self>) -> Result<(), StreamError>;

    /// Says whether the oldest unfinished operation has finished. An error faults the stream.
    ///
    /// [`Queue::advance`] calls it with no lock held, from one thread at a time, and never for a
    /// [`Work::Wait`].
    ///
    /// # Safety
    ///
    /// Only the queue calls this.
    unsafe fn check(&self, ticket: u64, work: &Work<Self>) -> Poll<Result<(), Failure>>;

    /// Arranges for [`Queue::advance`] to be called: there is new work, or a stream that this one
    /// waits for has moved. The engine also arranges that call when a pending operation ends, and
    /// calls [`Queue::abort`] if it can no longer make it.
    ///
    /// It may also be called with nothing new to do, as it is after a `submit` that fails.
    fn wake(&self);

    /// Whether it does [`Work::Fill`]. If not, a fill is refused with [`StreamError::Unsupported`].
    fn can_fill(&self) -> bool {
        false
    }

    /// Gives a guard that is kept for the length of a [`submit`](Self::submit), from before the
    /// stream's own lock is taken. That is a spin lock, so an engine whose `submit` may block locks
    /// a mutex here, on which other threads sleep instead.
    ///
    /// # Errors
    ///
    /// The operation is refused with this.
    fn before_submit(&self) -> Result<impl Sized, StreamError> {
        Ok(())
    }

    /// Gives a guard that is kept while a closure of [`then`](super::Stream::then) runs, for what
    /// a driver wants of the threads that call it.
    fn before_closure(&self) -> impl Sized {}

    /// Hears that a completion or a closure has been queued, with the address of the
    /// [`Platform`](crate::Platform) of the dispatcher that it goes to, if that is known. An engine
    /// that has to be polled can then have that dispatcher's idle workers do so.
    #[cfg(feature = "host")]
    #[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
    fn note_listener(&self, _platform: Option<usize>) {}
}

/// One operation, as an [`Engine`] sees it. Its sizes and locations have been checked.
///
/// A kind that is added later will go only to engines that ask for it, so a `match` may ignore
/// those that it does not name.
#[derive(Debug)]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub enum Work<E: Engine> {
    /// Copy bytes between two spans of equal length, which may be zero.
    Copy {
        /// What to read.
        from: Span,
        /// What to write.
        to: Span,
    },
    /// Run a kernel.
    Launch {
        /// What [`Engine::prepare`] returned.
        kernel: E::Kernel,
        /// What it reads.
        inputs: Spans,
        /// What it writes.
        output: Span,
    },
    /// Nothing to do, but another stream will wait for this point.
    Fence,
    /// Start nothing more until an operation of another stream has finished. That is never a wait
    /// or a report.
    Wait {
        /// The other stream.
        stream: E,
        /// Its operation.
        ticket: u64,
    },
    /// Nothing to do, but a completion will report that the stream has passed this point.
    Report,
    /// Set each byte of a span, which may be empty. It goes only to an engine that
    /// [can fill](Engine::can_fill).
    Fill {
        /// What to write.
        to: Span,
        /// What each byte becomes.
        byte: u8,
    },
    /// The application's own work. Either the engine has started it, in [`Queue::submit_with`], or
    /// it is a [`HostStream`](super::HostStream), and the queue runs it once `check` has succeeded.
    Enqueued(Enqueued),
}

/// A kernel's inputs: a slice of at most [`MAX_INPUTS`] spans.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub struct Spans {
    pub(super) spans: [Span; MAX_INPUTS],
    pub(super) len: usize,
}

impl Deref for Spans {
    type Target = [Span];

    fn deref(&self) -> &[Span] {
        self.spans.get(..self.len).unwrap_or_default()
    }
}
