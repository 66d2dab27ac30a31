//! A value that is set once and then read without a lock.

use core::mem::MaybeUninit;

use super::atomic::{AtomicBool, Ordering};
use super::{Lock, UnsafeCell};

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
            self.value.with_mut(|place| unsafe { place.write(MaybeUninit::new(value)) });
            self.ready.store(true, Ordering::Release);
        }
        first
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<T> {
        // SAFETY: it runs once `ready` has been acquired, which is set after the only write.
        let read = || self.value.with(|value| unsafe { (*value).assume_init() });
        self.ready.load(Ordering::Acquire).then(read)
    }
}
