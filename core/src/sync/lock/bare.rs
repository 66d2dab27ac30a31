//! Holding a lock with no guard, for a thread that holds any number of them across a `fork`.

use core::mem;

use super::{Lock, raw};

/// A lock, less the way to its value. Its user keeps to the order of locks, and stays inside one
/// guard's section from `hold` to `release`.
#[derive(Clone, Copy)]
pub(crate) struct BareLock<'a>(&'a raw::Flag);

impl<T> Lock<T> {
    pub(crate) fn bare(&self) -> BareLock<'_> {
        BareLock(&self.flag)
    }

    /// # Safety
    ///
    /// The caller holds its [`BareLock`] for as long as it uses the result.
    pub(crate) unsafe fn assume_held(&self) -> &T {
        // SAFETY: nobody has a `Held` meanwhile, so nobody changes the value.
        unsafe { &*self.value.get() }
    }
}

impl BareLock<'_> {
    pub(crate) fn hold(self) {
        mem::forget(self.0.acquire_promptly());
    }

    pub(crate) fn try_hold(self) -> bool {
        self.0.try_acquire_promptly().map(mem::forget).is_some()
    }

    /// # Safety
    ///
    /// The caller holds it, by one of the calls above.
    pub(crate) unsafe fn release(self) {
        self.0.release();
    }
}
