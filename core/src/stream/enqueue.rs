//! The application's own work as an operation, in its two forms.
//!
//! A device with a queue of its own lets the application add to that at once, in
//! [`Queue::submit_with`]. A [`HostStream`] keeps the closure in its slot, and it is called when
//! the stream gets there. Either way the packets are held and ordered as a kernel's are.

use core::panic::RefUnwindSafe;
use core::{array, fmt, ptr};

use super::contain::ask;
use super::operand::Key;
use super::ordering::{Outputs, check_process, write};
use super::queue::Turn;
use super::{
    Engine, InFlight, Input, MAX_INPUTS, MAX_OUTPUTS, Output, Queue, Rejected, Span, Stream,
    StreamError, Work,
};
use crate::failure::Failure;
use crate::storage::closure::Closure;
use crate::unwind::insist;

/// A stream whose work the CPU does, so that it can run a closure over its packets' bytes. The
/// streams of the thread pool and the simulator are such.
///
/// # Safety
///
/// The engine starts each operation in [`Engine::check`]. Memory from which it can copy to its own
/// [location](Engine::location) is ordinary memory, at addresses whose provenance is exposed.
pub unsafe trait HostStream: Stream {
    /// Queues `closure` as an operation that reads at most [`MAX_INPUTS`] `inputs`, and writes at
    /// most [`MAX_OUTPUTS`] `outputs`. Each output comes with the length that it is to have, and
    /// the closure sees what it held before.
    ///
    /// The closure runs when the stream gets to it, and captures no more than a
    /// [`Task`](crate::Task) can. If it fails or panics, the stream faults with that failure, as it
    /// does for a kernel. If the stream faults first, the closure is dropped uncalled.
    ///
    /// ```
    /// # use postlude_core::stream::{Buffer, HostStream, InFlight, StreamError};
    /// # use postlude_core::Owned;
    /// /// Splits `bytes` at `middle`.
    /// fn split<S: HostStream>(
    ///     stream: &S,
    ///     bytes: &mut InFlight<S>,
    ///     middle: usize,
    ///     [head, tail]: [Owned<Buffer>; 2],
    /// ) -> Result<[InFlight<S>; 2], StreamError> {
    ///     let outputs = [(head, middle), (tail, bytes.len() - middle)];
    ///     Ok(stream.enqueue([bytes], outputs, move |[bytes], [head, tail]| {
    ///         head.copy_from_slice(&bytes[..middle]);
    ///         tail.copy_from_slice(&bytes[middle..]);
    ///         Ok(())
    ///     })?)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`copy`](Stream::copy). The outputs and the closure come back.
    #[expect(clippy::type_complexity, reason = "it is two arguments, handed back")]
    fn enqueue<'a, T: Output<Self>, F, const N: usize, const M: usize>(
        &self,
        inputs: [impl Into<Input<'a, Self>>; N],
        outputs: [(T, usize); M],
        closure: F,
    ) -> Result<[InFlight<Self>; M], Rejected<([(T, usize); M], F)>>
    where
        F: FnOnce([&[u8]; N], [&mut [u8]; M]) -> Result<(), Failure> + Send + 'static,
    {
        let mut closure = Some(closure);
        let queued = enqueue(self, inputs, outputs, |turn, work, reads, writes| {
            Queue::offer(self, turn, work)?;
            *work = Work::Enqueued(Enqueued(closure.take().map(|it| Call::new(it, reads, writes))));
            Ok(())
        });
        queued.map_err(|Rejected { reason, payload }| {
            // SAFETY: it is taken only once the engine has accepted the work, which settles it.
            Rejected::new(reason, (payload, unsafe { closure.unwrap_unchecked() }))
        })
    }
}

impl<E: Engine> Queue<E> {
    /// Queues an operation that `start` begins, in place of [`Engine::submit`] and under the same
    /// lock. It is given the ticket, and the spans of `inputs` and of `outputs`. Each output comes
    /// with the length that it is to have. [`Engine::check`] is later given [`Work::Enqueued`].
    ///
    /// It is how a backend lets the application queue work of its own on a device.
    ///
    /// # Errors
    ///
    /// As for [`Stream::copy`], or what `start` says. The outputs come back in flight.
    ///
    /// # Safety
    ///
    /// `start` does all that this engine's `submit` has to, and keeps the promises that the engine
    /// makes of that.
    pub unsafe fn submit_with<'a, T: Output<E>, const N: usize, const M: usize>(
        stream: &E,
        inputs: [impl Into<Input<'a, E>>; N],
        outputs: [(T, usize); M],
        start: impl FnOnce(u64, [Span; N], [Span; M]) -> Result<(), StreamError>,
    ) -> Result<[InFlight<E>; M], Rejected<[InFlight<E>; M]>> {
        enqueue(stream, inputs, outputs, |turn, _, reads, writes| {
            start(turn.ticket(), reads, writes)
        })
        .map_err(|it| Rejected::new(it.reason, it.payload.map(|(output, _)| InFlight::of(output))))
    }
}

fn enqueue<'a, S: Engine, T: Output<S>, const N: usize, const M: usize>(
    stream: &S,
    inputs: [impl Into<Input<'a, S>>; N],
    outputs: Outputs<T, M>,
    submit: impl FnOnce(Turn, &mut Work<S>, [Span; N], [Span; M]) -> Result<(), StreamError>,
) -> Result<[InFlight<S>; M], Rejected<Outputs<T, M>>> {
    const { assert!(N <= MAX_INPUTS, "an operation reads at most four packets") };
    const { assert!(M <= MAX_OUTPUTS, "an operation writes at most four packets") };
    let mut inputs = inputs.map(Into::into);
    let reads = inputs.each_ref().map(Input::span);
    let buffers = outputs.each_ref().map(|(output, len)| (output.peek(Key(())).0, *len));
    let writes = buffers.map(|(buffer, len)| Span { len, ..buffer.span() });
    let plan = check_process(stream)
        .and_then(|()| reads.iter().chain(&writes).try_for_each(|it| check_in_reach(stream, it)))
        .and_then(|()| buffers.iter().try_for_each(|(buffer, len)| buffer.span_of(*len).map(drop)))
        .map(|()| Work::Enqueued(Enqueued(None)));
    write(stream, |_, turn, work| submit(turn, work, reads, writes), plan, &mut inputs, outputs)
}

fn check_in_reach<S: Engine>(stream: &S, span: &Span) -> Result<(), StreamError> {
    let here = ask(|| stream.location());
    match insist(|| stream.can_copy(span.location, here)) {
        Some(true) => Ok(()),
        _ => Err(StreamError::Unreachable(span.location)),
    }
}

/// What the queue keeps of the application's own work. An engine has no use for it.
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub struct Enqueued(Option<Call>);

/// A shared reference gives no access to the closure.
impl RefUnwindSafe for Enqueued {}

/// The address and the length of each input, and then of each output. Whole spans would make every
/// slot larger.
type Operands = [(usize, usize); MAX_INPUTS + MAX_OUTPUTS];

struct Call {
    closure: Closure<Operands, Result<(), Failure>>,
    operands: Operands,
}

impl Call {
    fn new<F, const N: usize, const M: usize>(
        closure: F,
        reads: [Span; N],
        writes: [Span; M],
    ) -> Self
    where
        F: FnOnce([&[u8]; N], [&mut [u8]; M]) -> Result<(), Failure> + Send + 'static,
    {
        let mut spans = reads.iter().chain(&writes);
        let operands = array::from_fn(|_| spans.next().map_or((0, 0), |it| (it.address, it.len)));
        let closure = Closure::new(move |operands: Operands| {
            let bytes = |index: usize| {
                let (address, len) = operands[index];
                ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len)
            };
            // SAFETY: only `run` calls this, while the packets are the operation's. They are within
            // a `HostStream`'s reach. Nobody writes to an input, and each output is exclusive, so
            // it is no other operand.
            let (reads, writes) = unsafe {
                (array::from_fn(|at| &*bytes(at)), array::from_fn(|at| &mut *bytes(N + at)))
            };
            closure(reads, writes)
        });
        Self { closure, operands }
    }
}

impl Enqueued {
    /// Calls the closure, if there is one.
    ///
    /// # Safety
    ///
    /// Its stream has finished all earlier work, and keeps its packets meanwhile.
    pub(super) unsafe fn run(&mut self) -> Result<(), Failure> {
        self.0.as_mut().and_then(|call| call.closure.call(call.operands)).unwrap_or(Ok(()))
    }
}

impl fmt::Debug for Enqueued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Enqueued").finish_non_exhaustive()
    }
}
