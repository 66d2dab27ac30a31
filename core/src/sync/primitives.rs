//! The primitives that ship. `primitives_loom.rs` has the same names.

#[cfg(feature = "host")]
pub(crate) use core::hint::spin_loop;
#[cfg(not(postlude_observe_writes))]
pub(crate) use {core::sync::atomic, portable_atomic as portable};

#[cfg(postlude_observe_writes)]
pub(crate) use super::observed::{atomic, atomic as portable};

/// A `const fn`, except under loom, whose primitives cannot be built at compile time.
macro_rules! const_fn {
    ($($function:tt)*) => { $($function)* };
}

/// An array of values that are not `Copy`, for use inside [`const_fn!`].
macro_rules! array {
    ($value:expr; $length:expr) => {
        [const { $value }; $length]
    };
}

/// [`core::cell::UnsafeCell`] with loom's interface.
#[repr(transparent)]
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
