//! A context, and the two things that the driver keeps for each thread: its current context, and
//! what it may do during a capture.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cudarc::driver::{CudaContext, sys};
use postlude_core::stream::{DeviceId, Location};
use postlude_std::backend::Process;

use super::{Code, code, ok, out};
use crate::CudaError;

/// cudarc panics if there is no driver, so this looks first.
fn load_driver() -> Result<(), CudaError> {
    let names = ["libcuda.so", "libcuda.so.1", "nvcuda.dll"];
    // SAFETY: the driver's initialisers ask nothing of their caller, and it is never unloaded.
    let library = names.iter().find_map(|name| unsafe { libloading::Library::new(*name) }.ok());
    library.map(std::mem::forget).ok_or(CudaError::NoDriver)
}

pub(crate) struct Context {
    pub cudarc: Arc<CudaContext>,
    /// Work was still running at a shutdown's deadline, so freeing anything might wait for ever.
    pub overrun: AtomicBool,
    process: Process,
}

impl Context {
    pub fn new(cudarc: Arc<CudaContext>) -> Self {
        Self { cudarc, overrun: AtomicBool::new(false), process: Process::current() }
    }

    /// Whether this is a forked child's copy, with which the driver must not be called.
    pub fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    pub fn primary(ordinal: usize) -> Result<Arc<CudaContext>, CudaError> {
        load_driver()?;
        match CudaContext::device_count().map_err(Code::from)? as usize {
            0 => Err(CudaError::NoDevice),
            devices if ordinal >= devices => Err(CudaError::WrongOrdinal { ordinal, devices }),
            _ => Ok(CudaContext::new(ordinal).map_err(Code::from)?),
        }
    }

    pub fn location(&self) -> Location {
        let context = self.cudarc.cu_ctx().expose_provenance();
        Location::Device(DeviceId::new("cuda", self.cudarc.ordinal(), context))
    }

    /// Makes it the calling thread's context.
    pub fn bind(&self) -> Result<(), Code> {
        let own = self.cudarc.cu_ctx();
        // SAFETY: the first call writes a context, and ours lives as long as `cudarc` does.
        unsafe {
            if out(|current| sys::cuCtxGetCurrent(current))? != own {
                ok(sys::cuCtxSetCurrent(own))?;
            }
        }
        Ok(())
    }

    /// The same, for a while.
    pub fn visit(&self) -> Visit {
        Visit::to(&self.cudarc)
    }

    /// Drops a reference. cudarc would leave the last one's context on the calling thread.
    pub fn release(self: Arc<Self>) {
        if let Some(last) = Arc::into_inner(self).and_then(|own| Arc::into_inner(own.cudarc)) {
            let mut visit = Visit::to(&last);
            // Any other kind is destroyed, which pops it.
            visit.has_pushed &= last.is_primary();
            drop(last);
        }
    }

    pub fn name(&self) -> Result<String, Code> {
        Ok(cudarc::driver::result::device::get_name(self.cudarc.cu_device())?)
    }

    /// Lets this context's streams use `peer`'s memory, if the hardware can.
    pub fn enable_peer(&self, peer: &Self) -> Result<bool, Code> {
        self.bind()?;
        let (own, other) = (self.cudarc.cu_device(), peer.cudarc.cu_device());
        // SAFETY: both devices and contexts are live, and the first call writes an integer.
        unsafe {
            if out(|can| sys::cuDeviceCanAccessPeer(can, own, other))? == 0 {
                return Ok(false);
            }
            match ok(sys::cuCtxEnablePeerAccess(peer.cudarc.cu_ctx(), 0)) {
                Ok(()) | Err(Code(code::PEER_ACCESS_ALREADY_ENABLED)) => Ok(true),
                Err(code) => Err(code),
            }
        }
    }
}

/// A context is the calling thread's until this is dropped, and then the one before it is again.
///
/// That one stays on the thread's stack meanwhile. Naming it again would be wrong if it had been
/// destroyed.
pub(crate) struct Visit {
    has_pushed: bool,
    stays_on_thread: PhantomData<*const ()>,
}

impl Visit {
    /// If the driver refuses, the calls that follow fail or bind the context themselves.
    fn to(context: &CudaContext) -> Self {
        let own = context.cu_ctx();
        // SAFETY: the first call writes a context, and the second is given a live one.
        let has_pushed = unsafe {
            out(|current| sys::cuCtxGetCurrent(current)) != Ok(own)
                && ok(sys::cuCtxPushCurrent_v2(own)).is_ok()
        };
        Self { has_pushed, stays_on_thread: PhantomData }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if self.has_pushed {
            // SAFETY: it takes back this thread's own push, and may be given no place for that.
            let _ = unsafe { sys::cuCtxPopCurrent_v2(ptr::null_mut()) };
        }
    }
}

/// Until this is dropped, the calling thread may query, allocate and free during a capture. The
/// driver otherwise refuses those, and ruins the capture, whichever thread began it.
pub(crate) struct Relaxation {
    before: sys::CUstreamCaptureMode,
    stays_on_thread: PhantomData<*const ()>,
}

impl Relaxation {
    pub fn begin() -> Result<Self, Code> {
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: it only swaps a mode with the thread's.
        ok(unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) })?;
        Ok(Self { before: mode, stays_on_thread: PhantomData })
    }
}

impl Drop for Relaxation {
    fn drop(&mut self) {
        // SAFETY: as in `begin`.
        let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.before) };
    }
}
