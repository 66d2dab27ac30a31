//! A value that is set once and then read without a lock.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering};

use super::Lock;

pub(crate) struct Once<T> {
    value: UnsafeCell<MaybeUninit<T>>,
    ready: AtomicBool,
    writer: Lock<()>,
}

// SAFETY: the value is written once before `ready`, and only copied out after it.
unsafe impl<T: Copy + Send + Sync> Sync for Once<T> {}

impl<T: Copy> Once<T> {
    const_fn! {
        pub(crate) const fn new() -> Self {
            Self {
                value: UnsafeCell::new(MaybeUninit::uninit()),
                ready: AtomicBool::new(false),
                writer: Lock::new(()),
            }
        }
    }

    /// Returns whether this call set it.
    pub(crate) fn set(&self, value: T) -> bool {
        let _writer = self.writer.lock();
        let first = !self.ready.load(Ordering::Relaxed);
        if first {
            // SAFETY: the lock excludes other writers, and nobody reads before `ready` is set.
            unsafe { (*self.value.get()).write(value) };
            self.ready.store(true, Ordering::Release);
        }
        first
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<T> {
        // SAFETY: `ready` is set after the only write, and acquiring it makes that visible.
        self.ready.load(Ordering::Acquire).then(|| unsafe { (*self.value.get()).assume_init() })
    }
}
