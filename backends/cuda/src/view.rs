//! A span as cudarc's typed calls want it.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, LaunchArgs, PushKernelArg, SyncOnDrop,
};
use postlude_core::stream::bytemuck::Pod;
use postlude_core::stream::{Span, StreamError};

/// A packet's bytes as values of a plain type, inside [`enqueue`](crate::CudaStream::enqueue).
/// cudarc takes it wherever it takes a `CudaSlice`: in a launch, a copy, or a call of cuBLAS.
///
/// ```no_run
/// # mod postlude { pub use postlude_cuda as cuda; }
/// # use postlude_core::stream::InFlight;
/// use postlude::cuda::cudarc::driver::CudaSlice;
/// use postlude::cuda::{CudaStream, View};
///
/// type Outcome = Result<(), Box<dyn std::error::Error>>;
///
/// /// Copies all but the first 16 bytes of a packet into the application's own tensor.
/// fn unpack(stream: &CudaStream, from: &mut InFlight<CudaStream>, to: &mut CudaSlice<f32>) -> Outcome {
///     stream.enqueue([from], InFlight::NONE, |stream, [from], []| -> Outcome {
///         // SAFETY: it is only read, on this stream.
///         let from = unsafe { View::new(stream, from.slice(16..)?) }?;
///         Ok(stream.memcpy_dtod(&from, to)?)
///     })?;
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct View<'a, T> {
    address: CUdeviceptr,
    len: usize,
    stream: &'a Arc<CudaStream>,
    values: PhantomData<T>,
}

impl<'a, T: Pod> View<'a, T> {
    /// A view of `span`, for work on `stream`.
    ///
    /// # Errors
    ///
    /// [`StreamError::Misaligned`].
    ///
    /// # Safety
    ///
    /// Both are what a closure of `enqueue` was given, or the span is a [slice](Span::slice) of such
    /// a one. The view is used only for work that the closure queues on that stream, and is written
    /// only if it is of an output.
    pub unsafe fn new(stream: &'a Arc<CudaStream>, span: Span) -> Result<Self, StreamError> {
        let (address, len) = (span.address as CUdeviceptr, span.count::<T>()?);
        Ok(Self { address, len, stream, values: PhantomData })
    }
}

impl<T> DeviceSlice<T> for View<'_, T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

/// cudarc has nothing to wait for or to record: the operation does both.
impl<T> DevicePtr<T> for View<'_, T> {
    fn device_ptr<'a>(&'a self, _: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}

impl<T> DevicePtrMut<T> for View<'_, T> {
    fn device_ptr_mut<'a>(&'a mut self, _: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}

// SAFETY: the argument is the address, which is borrowed until the launch.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b View<'_, T>> for LaunchArgs<'a> {
    fn arg(&mut self, view: &'b View<'_, T>) -> &mut Self {
        self.arg(&view.address)
    }
}

// SAFETY: as for a shared reference.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b mut View<'_, T>> for LaunchArgs<'a> {
    fn arg(&mut self, view: &'b mut View<'_, T>) -> &mut Self {
        self.arg(&view.address)
    }
}
