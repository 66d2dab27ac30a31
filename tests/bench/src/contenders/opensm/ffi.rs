//! OpenSM's `cl_dispatcher`, loaded at run time so that the benchmark builds without it.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

use crate::Result;

/// The major version whose `cl_dispatcher.h` the signatures below follow.
const LIBRARY: &str = "libosmcomp.so.5";
const NO_ID: u32 = u32::MAX;

type Raw = *mut c_void;
type RawCallback = unsafe extern "C" fn(context: Raw, data: Raw);

struct Api {
    init: unsafe extern "C" fn(Raw, u32, *const c_char) -> c_int,
    shutdown: unsafe extern "C" fn(Raw),
    destroy: unsafe extern "C" fn(Raw),
    register: unsafe extern "C" fn(Raw, u32, Option<RawCallback>, Raw) -> Raw,
    unregister: unsafe extern "C" fn(Raw),
    post: unsafe extern "C" fn(Raw, u32, Raw, Option<RawCallback>, Raw) -> c_int,
    _library: Library,
}

static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: loading the library has no precondition; each field has the type that the header
    // declares for its symbol; and the pointers are stored beside the library, never unloaded.
    unsafe {
        let library = Library::new(LIBRARY)?;
        Ok(Api {
            init: *library.get("cl_disp_init")?,
            shutdown: *library.get("cl_disp_shutdown")?,
            destroy: *library.get("cl_disp_destroy")?,
            register: *library.get("cl_disp_register")?,
            unregister: *library.get("cl_disp_unregister")?,
            post: *library.get("cl_disp_post")?,
            _library: library,
        })
    }
});

fn api() -> Result<&'static Api> {
    API.as_ref().map_err(|_| format!("cannot load {LIBRARY}").into())
}

pub fn probe() -> Result<()> {
    api().map(drop)
}

/// Room for a `cl_dispatcher_t`, which takes about 500 bytes.
#[repr(C, align(128))]
struct Storage([u8; 4096]);

/// A dispatcher whose messages are integers, carried in the payload pointer.
pub struct Dispatcher<H, D> {
    api: &'static Api,
    storage: *mut Storage,
    sender: Raw,
    receivers: Vec<Raw>,
    _handler: Box<H>,
    done: Option<Box<D>>,
}

// SAFETY: the dispatcher locks around every call, and its workers share the callbacks anyway.
unsafe impl<H: Sync, D: Sync> Sync for Dispatcher<H, D> {}
// SAFETY: nothing in the dispatcher is tied to the thread that made it.
unsafe impl<H: Send, D: Send> Send for Dispatcher<H, D> {}

/// # Safety
///
/// `context` must point to a live `F`.
unsafe extern "C" fn call<F: Fn(u64)>(context: Raw, data: Raw) {
    // SAFETY: the caller's duty.
    let callback = unsafe { &*context.cast::<F>() };
    callback(data.addr() as u64);
}

fn context<F>(callback: &F) -> Raw {
    ptr::from_ref(callback).cast_mut().cast()
}

impl<H: Fn(u64) + Sync + 'static, D: Fn(u64) + Sync + 'static> Dispatcher<H, D> {
    /// Runs `handler` for each of the ids `0..ids`, and then `done`.
    pub fn new(workers: u32, ids: u32, handler: H, done: Option<D>) -> Result<Self> {
        let api = api()?;
        let storage = Box::into_raw(Box::new(Storage([0; 4096])));
        // SAFETY: the storage is large enough and stays in place until `drop`.
        if unsafe { (api.init)(storage.cast(), workers, c"opensm".as_ptr()) } != 0 {
            return Err("cl_disp_init failed".into());
        }
        let handler = Box::new(handler);
        let register = |id, callback| {
            // SAFETY: the dispatcher is initialised, and `drop` unregisters before it frees the
            // boxed handler, which is the `H` that `call` needs.
            unsafe { (api.register)(storage.cast(), id, callback, context(&*handler)) }
        };
        let dispatcher = Self {
            api,
            storage,
            sender: register(NO_ID, None),
            receivers: (0..ids).map(|id| register(id, Some(call::<H>))).collect(),
            _handler: handler,
            done: done.map(Box::new),
        };
        if dispatcher.sender.is_null() || dispatcher.receivers.iter().any(|r| r.is_null()) {
            return Err("cl_disp_register failed".into());
        }
        Ok(dispatcher)
    }

    #[inline]
    pub fn post(&self, id: u32, value: u64) -> Result<()> {
        let (callback, context) = match self.done.as_deref() {
            Some(done) => (Some(call::<D> as RawCallback), context(done)),
            None => (None, ptr::null_mut()),
        };
        let data = ptr::without_provenance_mut(value as usize);
        // SAFETY: the sender is registered, the payload is never dereferenced, and `drop` waits
        // for every callback before it frees the `D` that `call` needs.
        match unsafe { (self.api.post)(self.sender, id, data, callback, context) } {
            0 => Ok(()),
            status => Err(format!("cl_disp_post failed with status {status}").into()),
        }
    }
}

impl<H, D> Drop for Dispatcher<H, D> {
    fn drop(&mut self) {
        // SAFETY: each handle is live or null, which is ignored. Unregistering waits for the
        // handle's messages and shutting down joins the workers, so nothing uses the storage,
        // which came from a `Box`, when it is freed.
        unsafe {
            for &handle in self.receivers.iter().chain([&self.sender]) {
                (self.api.unregister)(handle);
            }
            (self.api.shutdown)(self.storage.cast());
            (self.api.destroy)(self.storage.cast());
            drop(Box::from_raw(self.storage));
        }
    }
}
