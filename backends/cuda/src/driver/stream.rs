//! A stream, and the calls that queue work on one. They expect its context to be the thread's.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::{CudaStream, sys};
use postlude_core::stream::{DeviceId, Location, Span};

use super::objects::Object;
use super::{Code, Context, Event, Function, code, ok, out};
use crate::Launch;

pub(crate) struct RawStream {
    /// What the application knows it as.
    pub cudarc: Arc<CudaStream>,
    /// An adopted stream has none.
    own: Option<Object<sys::CUstream>>,
}

/// Whether work sent to `stream` would be captured, or would ruin a capture.
pub(crate) fn is_capturing(stream: &CudaStream) -> Result<bool, Code> {
    // SAFETY: the stream is live, and the call writes a status.
    match unsafe { out(|status| sys::cuStreamIsCapturing(stream.cu_stream(), status)) } {
        Ok(status) => Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE),
        // It is the default stream, which would wait for one that is being captured.
        Err(Code(code::STREAM_CAPTURE_IMPLICIT)) => Ok(true),
        Err(code) => Err(code),
    }
}

pub(crate) fn record(event: &Event, stream: &CudaStream) -> Result<(), Code> {
    // SAFETY: both are live.
    ok(unsafe { sys::cuEventRecord(event.handle, stream.cu_stream()) })
}

impl RawStream {
    /// cudarc's own way to make one may wait for the whole context.
    pub fn create(context: &Arc<Context>, priority: i32) -> Result<Self, Code> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the first two calls are a pair. A stream whose wrapper the application has been
        // given is dropped only once `is_unused`.
        unsafe {
            let create = |stream| sys::cuStreamCreateWithPriority(stream, flags, priority);
            let own = Object::new(context, create, sys::cuStreamDestroy_v2)?;
            Ok(Self { cudarc: context.cudarc.wrap_borrowed_stream(own.handle), own: Some(own) })
        }
    }

    pub fn adopt(cudarc: Arc<CudaStream>) -> Self {
        Self { cudarc, own: None }
    }

    pub fn is_adopted(&self) -> bool {
        self.own.is_none()
    }

    /// Whether dropping it leaves the application no way to a destroyed stream.
    pub fn is_unused(&mut self) -> bool {
        self.is_adopted() || Arc::get_mut(&mut self.cudarc).is_some()
    }

    pub(super) fn handle(&self) -> sys::CUstream {
        self.cudarc.cu_stream()
    }

    pub fn wait(&self, event: &Event) -> Result<(), Code> {
        // SAFETY: both are live.
        ok(unsafe { sys::cuStreamWaitEvent(self.handle(), event.handle, 0) })
    }

    /// # Safety
    ///
    /// The spans are of one length, each pinned or in a live context that this one reaches, and
    /// not both pinned. They are the stream's to use until it has passed the copy.
    pub unsafe fn copy(&self, from: &Span, to: &Span) -> Result<(), Code> {
        let (source, target, len, stream) =
            (from.address as _, to.address as _, to.len, self.handle());
        let context = |device: DeviceId| ptr::with_exposed_provenance_mut(device.context);
        // SAFETY: the caller vouches for the spans.
        ok(unsafe {
            match (from.location, to.location) {
                (Location::Device(here), Location::Device(there)) if here == there => {
                    sys::cuMemcpyDtoDAsync_v2(target, source, len, stream)
                }
                (Location::Device(here), Location::Device(there)) => sys::cuMemcpyPeerAsync(
                    target,
                    context(there),
                    source,
                    context(here),
                    len,
                    stream,
                ),
                (Location::Device(_), _) => {
                    sys::cuMemcpyDtoHAsync_v2(to.as_ptr().cast(), source, len, stream)
                }
                _ => sys::cuMemcpyHtoDAsync_v2(target, from.as_ptr().cast(), len, stream),
            }
        })
    }

    /// # Safety
    ///
    /// The span is on this stream's device, and is the stream's to write until it has passed this.
    pub unsafe fn fill(&self, to: &Span, byte: u8) -> Result<(), Code> {
        // SAFETY: the caller vouches for the span.
        ok(unsafe { sys::cuMemsetD8Async(to.address as _, byte, to.len, self.handle()) })
    }

    /// # Safety
    ///
    /// `parameters` point to what `function` takes, and running it so is sound.
    pub unsafe fn launch(
        &self,
        function: &Function,
        Launch { blocks, threads, .. }: Launch,
        parameters: &mut [*mut c_void],
    ) -> Result<(), Code> {
        let (entry, stream) = (function.entry.handle, self.handle());
        let (parameters, extra) = (parameters.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller vouches for the kernel, and the driver copies the parameters now.
        ok(unsafe {
            sys::cuLaunchKernel(entry, blocks, 1, 1, threads, 1, 1, 0, stream, parameters, extra)
        })
    }
}
