//! Events, memory and kernels.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use cudarc::driver::sys;

use super::{Code, Context, RawStream, Relaxation, code, ok, out};

/// One of the driver's objects, which keeps its context alive.
pub(crate) struct Object<H: Copy> {
    pub(super) handle: H,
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
    pub(super) unsafe fn new(
        context: &Arc<Context>,
        create: impl FnOnce(*mut H) -> sys::CUresult,
        destroy: unsafe fn(H) -> sys::CUresult,
    ) -> Result<Self, Code> {
        context.bind()?;
        let _relaxed = Relaxation::begin()?;
        // SAFETY: the caller vouches for `create`.
        Ok(Self { handle: unsafe { out(create) }?, context: context.clone(), destroy })
    }
}

impl<H: Copy> Drop for Object<H> {
    fn drop(&mut self) {
        // A failure means a ruined context, whose objects all go with it.
        if let Ok(_relaxed) = self.context.bind().and_then(|()| Relaxation::begin()) {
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
        let (stream, _relaxed) = (RawStream::create(context, 0)?, Relaxation::begin()?);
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
    pub(super) entry: Object<sys::CUfunction>,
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
