//! A value that is set once, and read often.

use super::{Lock, MASKS_INTERRUPTS};
use crate::features::Optional;
use crate::sync::UnsafeCell;
use crate::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct Once<T> {
    value: UnsafeCell<Option<T>>,
    writer: Lock<()>,
    /// Spares readers a spin lock. A critical section costs no more than this would.
    is_set: Optional<AtomicBool, { !MASKS_INTERRUPTS as usize }>,
}

// SAFETY: the value is written once, under the lock, and copied out under that or after `is_set`.
unsafe impl<T: Copy + Send + Sync> Sync for Once<T> {}

impl<T: Copy> Once<T> {
    const_fn! {
        pub(crate) const fn new() -> Self {
            let is_set = optional!(!MASKS_INTERRUPTS, AtomicBool::new(false));
            Self { value: UnsafeCell::new(None), writer: Lock::new(()), is_set }
        }
    }

    /// Returns whether this call set it.
    #[cfg(feature = "platform")]
    #[inline]
    pub(crate) fn set(&self, value: T) -> bool {
        let _writer = self.writer.lock();
        // SAFETY: the lock excludes other writers.
        let first = self.value.with(|value| unsafe { (*value).is_none() });
        if first {
            // SAFETY: the lock excludes readers too, or else none reads before `is_set`.
            self.value.with_mut(|place| unsafe { place.write(Some(value)) });
            self.is_set.get().into_iter().for_each(|is_set| is_set.store(true, Ordering::Release));
        }
        first
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<T> {
        let _reader = match self.is_set.get() {
            Some(is_set) if is_set.load(Ordering::Acquire) => None,
            Some(_) => return None,
            None => Some(self.writer.lock()),
        };
        // SAFETY: the only write is excluded by the lock, or came before `is_set`.
        self.value.with(|value| unsafe { *value })
    }
}
