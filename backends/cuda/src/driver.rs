//! The driver's objects, each of which is given back when it is dropped.
//!
//! Calls go through cudarc's `sys` layer. Its safe layer keeps the error of any destructor for the
//! next unrelated call, which here would fault a healthy stream.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use cudarc::driver::{CudaContext, CudaStream, DriverError, sys};
use postlude_core::stream::{DeviceId, Location, Span};
use postlude_std::backend::Process;

use crate::{CudaError, Launch};

/// The codes of `cuda.h` that get treatment of their own.
pub(crate) mod code {
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const STUB_LIBRARY: u32 = 34;
    pub const NO_DEVICE: u32 = 100;
    pub const NOT_READY: u32 = 600;
    pub const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;
}

/// A refusal by the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub u32);

impl Code {
    /// Whether it has ruined its context for good.
    pub fn is_sticky(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 911)
    }
}

impl From<DriverError> for Code {
    fn from(error: DriverError) -> Self {
        Self(error.0 as u32)
    }
}

fn ok(result: sys::CUresult) -> Result<(), Code> {
    Ok(result.result()?)
}

/// Runs a call that leaves its result behind a pointer.
///
/// # Safety
///
/// `call` writes a `T` if it succeeds.
unsafe fn out<T>(call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T, Code> {
    let mut value = MaybeUninit::uninit();
    ok(call(value.as_mut_ptr()))?;
    // SAFETY: it succeeded.
    Ok(unsafe { value.assume_init() })
}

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

/// Keeps the calling thread's queries from breaking another thread's capture.
pub(crate) fn relax_capture_mode() -> Result<(), Code> {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: it only swaps a mode with the thread's.
    ok(unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) })
}

/// One of the driver's objects, which keeps its context alive.
pub(crate) struct Object<H: Copy> {
    handle: H,
    context: Arc<Context>,
    destroy: unsafe fn(H) -> sys::CUresult,
}

// SAFETY: `H` is a handle or an address, and the driver may be called with it from any thread.
unsafe impl<H: Copy> Send for Object<H> {}
// SAFETY: as for `Send`; the driver does its own locking.
unsafe impl<H: Copy> Sync for Object<H> {}

impl<H: Copy> Object<H> {
    /// # Safety
    ///
    /// `create` writes a handle if it succeeds, which `destroy` may be called with once.
    unsafe fn new(
        context: &Arc<Context>,
        create: impl FnOnce(*mut H) -> sys::CUresult,
        destroy: unsafe fn(H) -> sys::CUresult,
    ) -> Result<Self, Code> {
        context.bind()?;
        // SAFETY: the caller vouches for `create`.
        Ok(Self { handle: unsafe { out(create) }?, context: context.clone(), destroy })
    }
}

impl<H: Copy> Drop for Object<H> {
    fn drop(&mut self) {
        // A failure means a ruined context, whose objects all go with it.
        if self.context.bind().is_ok() {
            // SAFETY: this is the one call that `new` allows.
            let _ = unsafe { (self.destroy)(self.handle) };
        }
    }
}

pub(crate) type Event = Object<sys::CUevent>;

impl Event {
    /// With no timing and no blocking flag, which is the fastest kind to query.
    pub fn create(context: &Arc<Context>) -> Result<Self, Code> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the calls are a pair.
        unsafe {
            Self::new(context, |event| sys::cuEventCreate(event, flags), sys::cuEventDestroy_v2)
        }
    }

    pub fn is_complete(&self) -> Result<bool, Code> {
        self.context.bind()?;
        // SAFETY: the event is live.
        match ok(unsafe { sys::cuEventQuery(self.handle) }) {
            Err(Code(code::NOT_READY)) => Ok(false),
            answer => answer.map(|()| true),
        }
    }
}

pub(crate) type DeviceMemory = Object<sys::CUdeviceptr>;

impl DeviceMemory {
    pub fn zeroed(context: &Arc<Context>, size: usize) -> Result<Self, Code> {
        let stream = RawStream::create(context)?;
        // SAFETY: the first two calls are a pair, and the fill is over before anyone has the block.
        unsafe {
            let block = Self::new(context, |at| sys::cuMemAlloc_v2(at, size), sys::cuMemFree_v2)?;
            ok(sys::cuMemsetD8Async(block.handle, 0, size, stream.handle()))?;
            match ok(sys::cuStreamSynchronize(stream.handle())) {
                Ok(()) => Ok(block),
                Err(code) => {
                    // The fill may yet run.
                    std::mem::forget(block);
                    Err(code)
                }
            }
        }
    }

    pub fn address(&self) -> usize {
        self.handle as usize
    }
}

pub(crate) type PinnedMemory = Object<*mut c_void>;

impl PinnedMemory {
    /// Every context can copy it, and it is not write-combined, so the CPU reads it at full speed.
    pub fn zeroed(context: &Arc<Context>, size: usize) -> Result<Self, Code> {
        // SAFETY: the calls are a pair, and give `size` bytes of our own.
        unsafe {
            let create = |at| sys::cuMemHostAlloc(at, size, sys::CU_MEMHOSTALLOC_PORTABLE);
            let block = Self::new(context, create, sys::cuMemFreeHost)?;
            block.handle.cast::<u8>().write_bytes(0, size);
            Ok(block)
        }
    }

    pub fn address(&self) -> usize {
        self.handle.expose_provenance()
    }
}

/// A kernel's entry, with the module that holds it.
pub(crate) struct Function {
    entry: Object<sys::CUfunction>,
    _module: Object<sys::CUmodule>,
}

impl Function {
    pub fn load(context: &Arc<Context>, ptx: &CStr, name: &CStr) -> Result<Self, Code> {
        // SAFETY: PTX and names are C strings. An entry is not destroyed, but goes with its module.
        unsafe {
            let load = |module| sys::cuModuleLoadData(module, ptx.as_ptr().cast());
            let module = Object::new(context, load, sys::cuModuleUnload)?;
            let find = |entry| sys::cuModuleGetFunction(entry, module.handle, name.as_ptr());
            let entry = Object::new(context, find, |_| sys::CUresult::CUDA_SUCCESS)?;
            Ok(Self { entry, _module: module })
        }
    }
}

/// Its methods expect its context to be the calling thread's.
pub(crate) enum RawStream {
    Own(Object<sys::CUstream>),
    /// The application may queue work on it too.
    Adopted(Arc<CudaStream>),
}

impl RawStream {
    pub fn create(context: &Arc<Context>) -> Result<Self, Code> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the calls are a pair.
        unsafe {
            let create = |stream| sys::cuStreamCreate(stream, flags);
            Object::new(context, create, sys::cuStreamDestroy_v2).map(Self::Own)
        }
    }

    fn handle(&self) -> sys::CUstream {
        match self {
            Self::Own(stream) => stream.handle,
            Self::Adopted(stream) => stream.cu_stream(),
        }
    }

    pub fn is_capturing(&self) -> Result<bool, Code> {
        if let Self::Own(_) = self {
            return Ok(false);
        }
        // SAFETY: the stream is live, and the call writes a status.
        let status = unsafe { out(|status| sys::cuStreamIsCapturing(self.handle(), status)) }?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    pub fn record(&self, event: &Event) -> Result<(), Code> {
        // SAFETY: both are live.
        ok(unsafe { sys::cuEventRecord(event.handle, self.handle()) })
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
