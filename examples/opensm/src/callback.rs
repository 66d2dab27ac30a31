//! C's pointers and callbacks, as values that may cross threads.

use std::ffi::c_void;

/// A receiver's or a sender's callback, which gets its context and then a message's data.
pub type Function = unsafe extern "C" fn(context: Pointer, data: Pointer);

/// A `void *`, which is only ever handed back to C.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Pointer(pub *mut c_void);

// SAFETY: nothing here reads through it, and `cl_dispatcher` says that callbacks get it on any thread.
unsafe impl Send for Pointer {}
// SAFETY: as for `Send`, since it can only be copied.
unsafe impl Sync for Pointer {}

/// A function and its context.
pub struct Callback(Function, Pointer);

impl Callback {
    /// # Safety
    ///
    /// Until the result is dropped, `function` may be called on any thread, with `context` and the
    /// data of any message that it is for.
    pub unsafe fn new(function: Option<Function>, context: Pointer) -> Option<Self> {
        function.map(|function| Self(function, context))
    }

    /// Calls it with a message's data.
    pub fn call(&self, data: Pointer) {
        // SAFETY: `new` was promised this.
        unsafe { (self.0)(self.1, data) }
    }
}
