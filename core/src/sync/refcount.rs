//! An atomic reference count that saturates: forgetting handles leaks, and never frees early.

use super::Count;
use super::atomic::Ordering;
use super::width::SharedCount as Atomic;

/// A count past this is stuck for good.
const LIMIT: Count = Count::MAX / 2;
/// Where a stuck count is put back: as far as can be from both the limit and zero, so that racing
/// updates cannot reach either.
const STUCK: Count = LIMIT + LIMIT / 2;

/// Counts the references beyond the first, so that a new one is all zeros.
pub(crate) struct Refcount(Atomic);

impl Refcount {
    const_fn! {
        pub(crate) const fn one() -> Self {
            Self(Atomic::new(0))
        }
    }

    /// Starts again at one. Nobody else may hold a reference.
    #[inline]
    pub(crate) fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn retain(&self) {
        self.retain_several(1);
    }

    #[inline]
    pub(crate) fn retain_several(&self, count: u8) {
        // Relaxed: the caller's own reference keeps the object alive.
        if self.0.fetch_add(count.into(), Ordering::Relaxed) >= LIMIT {
            self.0.store(STUCK, Ordering::Relaxed);
        }
    }

    /// Returns whether that was the last reference. If so, every other holder's use of the object
    /// happened before the return.
    #[inline]
    pub(crate) fn release(&self) -> bool {
        let others = self.0.fetch_sub(1, Ordering::AcqRel);
        if others > LIMIT {
            self.0.store(STUCK, Ordering::Relaxed);
        }
        others == 0
    }

    #[inline]
    pub(crate) fn is_unique(&self) -> bool {
        self.0.load(Ordering::Acquire) == 0
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_overflows_sticks() {
        let count = Refcount(Atomic::new(LIMIT));
        count.retain();
        for _ in 0..3 {
            assert!(!count.release());
            assert_eq!(count.0.load(Ordering::Relaxed), STUCK);
        }
    }

    #[test]
    fn a_count_at_the_limit_still_falls() {
        let count = Refcount(Atomic::new(LIMIT - 1));
        count.retain();
        assert!(!count.release());
        assert_eq!(count.0.load(Ordering::Relaxed), LIMIT - 1);
    }
}
