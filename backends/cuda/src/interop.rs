//! Adopting the context and the streams of an application that uses cudarc itself.

use std::sync::Arc;

use cudarc::driver;

use crate::driver::{Context, RawStream, is_capturing};
use crate::{CudaError, CudaStream, Device};

/// `CU_STREAM_PER_THREAD`.
const PER_THREAD: usize = 2;

impl Device {
    /// Works in the application's own context.
    ///
    /// # Errors
    ///
    /// The driver or the OS refuses the device's thread.
    pub fn adopt(context: Arc<driver::CudaContext>) -> Result<Self, CudaError> {
        Self::start(Context::new(context))
    }

    /// Its context, for the application's own calls.
    pub fn context(&self) -> &Arc<driver::CudaContext> {
        &self.watcher().context.cudarc
    }

    /// Like [`stream`](Self::stream), on the application's own stream. A completion then also
    /// waits for what the application has queued there. Work is refused while the stream is being
    /// captured into a graph; do not begin a capture during another thread's call.
    ///
    /// The default stream can be adopted. The per-thread stream is a different one on each thread,
    /// so [wait for](CudaStream::wait_for_external) it instead.
    ///
    /// ```no_run
    /// # mod postlude { pub use postlude_cuda as cuda; }
    /// # use postlude_core::{Address, Task, stream::Stream};
    /// use postlude::cuda::{Device, cudarc::driver::CudaContext};
    ///
    /// # fn example(tasks: Address<Task>) -> Result<(), Box<dyn std::error::Error>> {
    /// let own = CudaContext::new(0)?.new_stream()?;
    /// let device = Device::adopt(own.context().clone())?;
    /// let stream = device.adopt_stream(own.clone(), 64)?;
    ///
    /// let zeros = own.alloc_zeros::<f32>(1 << 20)?;
    /// stream.then(&tasks, |status| println!("cleared: {status:?}"))?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`CudaError::ForeignStream`] or [`CudaError::Capturing`], or as for `stream`.
    pub fn adopt_stream(
        &self,
        stream: Arc<driver::CudaStream>,
        depth: usize,
    ) -> Result<CudaStream, CudaError> {
        if let Err(closed) = self.own_context() {
            // Dropping its last reference would call the driver.
            std::mem::forget(stream);
            return Err(closed.into());
        }
        if stream.context() != self.context() || stream.cu_stream().addr() == PER_THREAD {
            return Err(CudaError::ForeignStream);
        }
        self.watcher().context.bind()?;
        if is_capturing(&stream)? {
            return Err(CudaError::Capturing);
        }
        CudaStream::new(self.watcher(), RawStream::adopt(stream), depth)
    }
}
