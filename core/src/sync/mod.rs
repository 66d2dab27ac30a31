//! Synchronisation primitives. Under `--cfg loom` they are loom's, so that the models run the
//! code that ships.

/// A `const fn`, except under loom, whose primitives cannot be built at compile time.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis const fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(loom)]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}

/// An array of values that are not `Copy`, for use inside [`const_fn!`].
macro_rules! array {
    ($value:expr; $length:expr) => {{
        #[cfg(not(loom))]
        let array = [const { $value }; $length];
        #[cfg(loom)]
        let array = core::array::from_fn(|_| $value);
        array
    }};
}

#[allow(unsafe_code)]
mod lock;
#[cfg(feature = "platform")]
#[allow(unsafe_code)]
mod once;
mod refcount;
#[cfg(feature = "async")]
#[allow(unsafe_code)]
mod wait_list;

#[cfg(not(loom))]
pub(crate) use core::sync::atomic;
#[cfg(loom)]
pub(crate) use loom::{cell::UnsafeCell, sync::atomic};

#[cfg(all(feature = "host", not(loom)))]
pub(crate) use core::hint::spin_loop;
#[cfg(all(feature = "host", loom))]
pub(crate) use loom::hint::spin_loop;

#[cfg(feature = "host")]
pub use lock::set_back_off;
pub(crate) use lock::{Guard, Lock, Locked};
#[cfg(feature = "platform")]
#[allow(unused_imports, reason = "which features use it varies")]
pub(crate) use once::Once;
pub(crate) use refcount::Refcount;
#[cfg(feature = "async")]
pub(crate) use wait_list::WaitList;

/// A capacity, an index or a wrapping position.
#[cfg(target_os = "none")]
pub(crate) type Count = u16;
#[cfg(target_os = "none")]
pub(crate) type AtomicCount = atomic::AtomicU16;
#[cfg(not(target_os = "none"))]
pub(crate) type Count = u32;
#[cfg(not(target_os = "none"))]
pub(crate) type AtomicCount = atomic::AtomicU32;

/// The most slots in any one table. Half the range, so that positions can be told apart.
pub(crate) const MAX_CAPACITY: usize = (Count::MAX / 2) as usize;

/// Keeps `T` on cache lines of its own, where there are caches.
#[cfg_attr(not(target_os = "none"), repr(align(64)))]
pub(crate) struct Padded<T>(pub(crate) T);

impl<T> core::ops::Deref for Padded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// [`core::cell::UnsafeCell`] with loom's interface.
#[cfg(not(loom))]
#[repr(transparent)]
pub(crate) struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(core::cell::UnsafeCell::new(value))
    }

    #[inline]
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
