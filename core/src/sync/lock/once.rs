//! A value that is set once, and read often.

use super::{Held, Lock, MASKS_INTERRUPTS, Section};
use crate::features::Optional;
use crate::sync::UnsafeCell;
use crate::sync::atomic::{AtomicBool, Ordering};

pub(crate) struct Once<T> {
    value: UnsafeCell<Option<T>>,
    #[cfg_attr(not(feature = "platform"), allow(dead_code, reason = "nothing sets it"))]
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
        let _section = Section::enter();
        // SAFETY: a section has been entered.
        unsafe { self.read() }
    }

    /// The same, within the section of a lock that the caller holds.
    #[inline(always)]
    pub(crate) fn get_under<P>(&self, _: &Held<'_, P>) -> Option<T> {
        // SAFETY: a lock is held only within a section.
        unsafe { self.read() }
    }

    /// # Safety
    ///
    /// The caller is in a [`Section`].
    #[inline(always)]
    unsafe fn read(&self) -> Option<T> {
        if self.is_set.get().is_some_and(|is_set| !is_set.load(Ordering::Acquire)) {
            return None;
        }
        // SAFETY: the only write is excluded by the critical section, or came before `is_set`.
        self.value.with(|value| unsafe { *value })
    }
}
