//! The functions of `<complib/cl_dispatcher.h>`.
//!
//! # Safety
//!
//! Each asks what that header does. A dispatcher's storage is first constructed, initialised or
//! zeroed, and stays until it is destroyed. A handle is used only until its dispatcher is
//! destroyed. A callback may be called on any thread, for as long as it is
//! registered.
#![allow(clippy::missing_safety_doc, reason = "it is the same for all, and stands above")]

use std::env;
use std::error::Error;
use std::ffi::{CStr, c_char, c_int};
use std::num::NonZero;
use std::ptr::{self, NonNull};

use postlude::Refusal;

use crate::callback::Callback;
pub use crate::callback::{Function, Pointer};
use crate::dispatcher::{Dispatcher, Handle};

const CL_SUCCESS: c_int = 0;
const CL_ERROR: c_int = 1;
const CL_INVALID_STATE: c_int = 2;
const CL_INSUFFICIENT_MEMORY: c_int = 7;
const CL_NOT_FOUND: c_int = 16;
const CL_DISP_MSGID_NONE: u32 = u32::MAX;

const DEFAULT_QUEUE: NonZero<usize> = NonZero::new(4096).unwrap();

/// The first word of a `cl_dispatcher_t`, which is all that is used of it.
#[repr(C)]
pub struct Storage(Option<NonNull<Dispatcher>>);

/// What a `cl_disp_reg_handle_t` points to.
pub struct Registered(Handle<'static>);

/// A count from the environment, if it is set.
fn setting(name: &str) -> Result<Option<NonZero<usize>>, String> {
    let parse = |text: std::ffi::OsString| {
        let count = text.to_string_lossy().parse();
        count.map_err(|_| format!("{name} must be a number above 0, not {text:?}"))
    };
    env::var_os(name).map(parse).transpose()
}

fn start(name: &str, threads: u32) -> Result<Dispatcher, Box<dyn Error>> {
    let workers = NonZero::new(threads as usize).or(setting("POSTLUDE_OPENSM_WORKERS")?);
    Dispatcher::new(name, workers, setting("POSTLUDE_OPENSM_QUEUE")?.unwrap_or(DEFAULT_QUEUE))
}

/// The dispatcher in `storage`, if it has been initialised.
unsafe fn dispatcher(storage: *const Storage) -> Option<&'static Dispatcher> {
    // SAFETY: the word is null or from `cl_disp_init`, and C uses neither the dispatcher nor its
    // handles once `cl_disp_destroy` has freed it.
    unsafe { (*storage).0.map(|dispatcher| dispatcher.as_ref()) }
}

/// Makes `storage` fit to be destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_construct(storage: *mut Storage) {
    // SAFETY: a `cl_dispatcher_t` is larger than a pointer, and aligned for one.
    unsafe { storage.write(Storage(None)) }
}

/// Starts so many workers, or with 0 one a CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_init(
    storage: *mut Storage,
    threads: u32,
    name: *const c_char,
) -> c_int {
    // SAFETY: a name that is not null is a C string.
    let name = if name.is_null() { c"dispatcher" } else { unsafe { CStr::from_ptr(name) } };
    let started = start(&name.to_string_lossy(), threads)
        .inspect_err(|cause| eprintln!("postlude: cannot start {name:?}: {cause}"));
    let dispatcher = started.ok().map(|dispatcher| NonNull::from(Box::leak(Box::new(dispatcher))));
    // SAFETY: as in `cl_disp_construct`.
    unsafe { storage.write(Storage(dispatcher)) };
    if dispatcher.is_some() { CL_SUCCESS } else { CL_ERROR }
}

/// Handles all that is queued, stops the workers, and prints the totals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_shutdown(storage: *mut Storage) {
    // SAFETY: it has not been destroyed.
    if let Some(dispatcher) = unsafe { dispatcher(storage) } {
        eprintln!("postlude: {}", dispatcher.shutdown());
    }
}

/// Frees the dispatcher.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_destroy(storage: *mut Storage) {
    // SAFETY: it has been shut down, so no callback is using it.
    if let Some(dispatcher) = unsafe { (*storage).0.take() } {
        // SAFETY: `cl_disp_init` leaked this box, and the only pointer to it has just been taken.
        drop(unsafe { Box::from_raw(dispatcher.as_ptr()) });
    }
}

/// Adds a client, or returns null if its id is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_register(
    storage: *mut Storage,
    id: u32,
    receive: Option<Function>,
    context: Pointer,
) -> *mut Registered {
    // SAFETY: it has not been destroyed, and unregistering outlasts every use of the callback.
    let (dispatcher, receive) = unsafe { (dispatcher(storage), Callback::new(receive, context)) };
    match dispatcher.map(|it| it.register((id != CL_DISP_MSGID_NONE).then_some(id), receive)) {
        Some(Ok(handle)) => return Box::into_raw(Box::new(Registered(handle))),
        Some(Err(cause)) => eprintln!("postlude: cannot register id {id}: {cause}"),
        None => eprintln!("postlude: cannot register id {id}: there is no dispatcher"),
    }
    ptr::null_mut()
}

/// Frees the client's id, and waits for its callbacks.
///
/// The handle is never freed, since OpenSM's performance manager can post through one that it has
/// unregistered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_unregister(handle: *const Registered) {
    // SAFETY: it is null or from `cl_disp_register`, and its dispatcher has not been destroyed.
    if let Some(Registered(client)) = unsafe { handle.as_ref() } {
        client.unregister();
    }
}

/// Queues a message, waiting for room if need be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_post(
    handle: *const Registered,
    id: u32,
    data: Pointer,
    done: Option<Function>,
    context: Pointer,
) -> c_int {
    // SAFETY: its dispatcher has not been destroyed, and unregistering outlasts the call of `done`.
    let (Registered(client), done) = unsafe { (&*handle, Callback::new(done, context)) };
    match client.post(id, data, done) {
        Ok(()) => CL_SUCCESS,
        Err(Refusal::UnknownId) => CL_NOT_FOUND,
        Err(Refusal::InsideHandler) => CL_INSUFFICIENT_MEMORY,
        Err(_) => CL_INVALID_STATE,
    }
}

/// Gives how many messages wait, and the last one's wait, to each pointer that is not null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cl_disp_get_queue_status(
    handle: *const Registered,
    queued: *mut u32,
    last_wait_millis: *mut u64,
) {
    // SAFETY: its dispatcher has not been destroyed.
    let (depth, wait) = unsafe { &*handle }.0.queue_status();
    // SAFETY: each is null, or may be written.
    unsafe {
        NonNull::new(queued).inspect(|queued| queued.write(depth.try_into().unwrap_or(u32::MAX)));
        NonNull::new(last_wait_millis).inspect(|millis| millis.write(wait));
    }
}
