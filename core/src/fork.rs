//! Telling a forked child's copy of a stream, or of a pool of packets, from the original.
//!
//! The child has none of its parent's other threads, and one of those may have held a lock. So a
//! copy must find out what it is before it takes any.
#![cfg_attr(not(feature = "stream"), allow(dead_code, reason = "only streams ask"))]

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::features::{HOST, IfHost, Optional};

/// One more than the number of forks that led to this process.
static PROCESS: AtomicU32 = AtomicU32::new(1);

/// Makes every stream and pool of packets that has been used so far inert. It is for the child of
/// a `fork`, while that has one thread.
#[cfg(all(feature = "host", not(loom)))]
pub(crate) fn note_fork() {
    PROCESS.store(PROCESS.load(Relaxed).saturating_add(1), Relaxed);
}

/// The process that first used something, or zero. A `const fn` cannot know its process.
pub(crate) struct Origin(IfHost<AtomicU32>);

impl Origin {
    pub(crate) const fn new() -> Self {
        Self(Optional([const { AtomicU32::new(0) }; HOST as usize]))
    }

    /// Whether this is a child's copy. The first call makes the caller's process the owner.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.0.get().is_some_and(|origin| match origin.load(Relaxed) {
            0 => {
                origin.store(PROCESS.load(Relaxed), Relaxed);
                false
            }
            owner => owner != PROCESS.load(Relaxed),
        })
    }
}
