//! The application's own CUDA work, as a stream's operations.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver;
use postlude_core::Refused;
use postlude_core::backend::Queue;
use postlude_core::stream::{InFlight, Input, Output, Span, StreamError};

use crate::driver::{Code, code, is_capturing, record};
use crate::stream::{Mark, Objects};
use crate::{CudaStream, EnqueueError};

impl CudaStream {
    /// Calls `closure` now, to queue any work on this stream: a launch, a call of cuBLAS, a graph.
    /// That work is one operation, which reads at most four `inputs` and writes at most four
    /// `outputs`. Each output comes with the length that it is to have.
    ///
    /// The closure gets the stream as cudarc knows it, and a [`Span`] for each packet, with the
    /// device's context current. The stream has waited for each packet's last use, and keeps them
    /// all until it has passed this work. Packets may be on this device, on a peer, or pinned.
    ///
    /// Using a span's address takes `unsafe`. Its duty is to stay within the spans, write only the
    /// outputs, and queue on this stream or on one that this is made to wait for before the closure
    /// returns. A [`View`](crate::View) gives a span to cudarc's typed calls.
    ///
    /// ```no_run
    /// # mod postlude { pub use postlude_cuda as cuda; }
    /// # use postlude_core::{Owned, stream::{Buffer, InFlight}};
    /// # use postlude_cuda::CudaStream;
    /// use postlude::cuda::cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
    ///
    /// # fn example(
    /// #     stream: &CudaStream, scale: &CudaFunction, mut x: InFlight<CudaStream>, y: Owned<Buffer>,
    /// # ) -> Result<(), Box<dyn std::error::Error>> {
    /// let (len, count) = (x.len(), x.len() as u32 / 4);
    /// let [y] = stream.enqueue([&mut x], [(y, len)], |stream, [x], [y]| {
    ///     let mut launch = stream.launch_builder(scale);
    ///     launch.arg(&x.address).arg(&y.address).arg(&count).arg(&0.5_f32);
    ///     // SAFETY: the kernel reads `count` numbers, and writes as many.
    ///     unsafe { launch.launch(LaunchConfig::for_num_elems(count)) }.map(drop)
    /// })?;
    /// # Ok(()) }
    /// ```
    ///
    /// cudarc does not count a stream that [`Device`](crate::Device) made, so unless the program has
    /// made one through cudarc, it does not order a `CudaSlice` between this and the default stream.
    /// [Wait for](Self::wait_for_external) that after writing the slice there, and keep the slice until
    /// a completion; or adopt a stream.
    ///
    /// The stream is locked while the closure runs, and any operation that the closure asks of a
    /// `CudaStream` is refused with [`StreamError::Nested`]. If it keeps a clone of cudarc's stream,
    /// as a cuBLAS handle does, this one behaves from then on as if it had been adopted. A capture
    /// that it begins and does not end faults the stream.
    ///
    /// # Errors
    ///
    /// The outputs come back in flight. After [`EnqueueError::Stream`] the closure was not called.
    /// After [`EnqueueError::Closure`], whatever it had queued is an operation all the same, and
    /// the stream is unharmed.
    ///
    /// # Panics
    ///
    /// The closure's panic goes on to the caller, once what it had queued is an operation.
    #[expect(clippy::type_complexity, reason = "it is the outputs, handed back")]
    pub fn enqueue<'a, T: Output<Self>, E, const N: usize, const M: usize>(
        &self,
        inputs: [impl Into<Input<'a, Self>>; N],
        outputs: [(T, usize); M],
        closure: impl FnOnce(&Arc<driver::CudaStream>, [Span; N], [Span; M]) -> Result<(), E>,
    ) -> Result<[InFlight<Self>; M], Refused<[InFlight<Self>; M], EnqueueError<E>>> {
        let mut outcome = Ok(Ok(()));
        let start = |ticket, reads, writes| {
            self.admit(ticket, |mark| {
                self.make_ready()?;
                let stream = &self.objects().stream.cudarc;
                outcome = catch_unwind(AssertUnwindSafe(|| closure(stream, reads, writes)));
                self.take_back(mark);
                Ok(())
            })
        };
        // SAFETY: it fails only before the closure is called, and after that it marks the end of
        // whatever was queued. Whoever used the addresses vouched for that work.
        let queued = unsafe { Queue::submit_with(self, inputs, outputs, start) };
        match (queued, outcome.unwrap_or_else(|panic| resume_unwind(panic))) {
            (Ok(written), Ok(())) => Ok(written),
            (Ok(written), Err(error)) => Err(Refused::new(EnqueueError::Closure(error), written)),
            (Err(it), _) => Err(Refused::new(EnqueueError::Stream(it.reason), it.payload)),
        }
    }

    /// Makes this stream's later work wait for all that has been queued so far on `other`, which is
    /// any of the application's streams in this context. The per-thread stream is the caller's own.
    ///
    /// ```no_run
    /// # use postlude_core::{Completion, stream::Stream};
    /// # fn example(
    /// #     device: &postlude_cuda::Device, done: Completion<()>,
    /// # ) -> Result<(), Box<dyn std::error::Error>> {
    /// let (stream, per_thread) = (device.stream(64)?, device.context().per_thread_stream());
    /// let zeros = per_thread.alloc_zeros::<f32>(1 << 20)?;
    /// stream.wait_for_external(&per_thread)?;
    /// stream.notify(done)?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`StreamError::WrongDevice`], [`StreamError::Capturing`] if either stream is being captured,
    /// or a stream that is full, faulted or closed.
    pub fn wait_for_external(&self, other: &driver::CudaStream) -> Result<(), StreamError> {
        let watcher = self.watcher();
        let wait = |mark: &Mark| {
            if other.context() != &watcher.context.cudarc {
                return Err(StreamError::WrongDevice);
            }
            self.make_ready().and_then(|()| self.refuse_capture(other))?;
            let waits =
                record(&mark.event, other).and_then(|()| self.objects().stream.wait(&mark.event));
            waits.map_err(|code| watcher.refusal(code))?;
            mark.set(Ok(()));
            Ok(())
        };
        let start = |ticket, _, _| self.admit(ticket, wait);
        // SAFETY: it touches no memory. Its event does not follow this stream's earlier work, but
        // the queue checks that first, and with no packets no other stream can wait for it.
        unsafe { Queue::submit_with(self, Input::NONE, InFlight::NONE, start) }?;
        Ok(())
    }

    /// Marks the end of what the application has queued, whatever state it has left things in.
    fn take_back(&self, mark: &Mark) {
        let Objects { stream, is_shared, .. } = self.objects();
        let stream = &stream.cudarc;
        let is_capturing = self.watcher().context.bind().and_then(|()| is_capturing(stream));
        if Arc::strong_count(stream) + Arc::weak_count(stream) > 1 || is_capturing != Ok(false) {
            is_shared.store(true, Relaxed);
        }
        mark.set(match is_capturing {
            Ok(false) => record(&mark.event, stream),
            // The event would be captured too, so nothing could tell when earlier work ends.
            Ok(true) => Err(Code(code::CAPTURED_EVENT)),
            Err(code) => Err(code),
        });
    }
}
