//! Free slots that have been reserved ahead, so that a stream of reservations takes no lock.
//!
//! One thread reserves and another completes. Were both to take the mailbox's lock each time, its
//! cache line would change CPUs twice for every request. So a reservation that finds many others
//! out also reserves some *credits*, which later ones take from another line.
//!
//! To everyone else a credit is a free slot. It is in no figure, and `admission` recalls them all
//! before it refuses anything or sets a peak, when the handler is held or leaves, and before they
//! could be the only reservations left.

use crate::kernel::lifecycle::Generation;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::primitives::portable::AtomicU64;

/// How many are left, in the low byte, and above that the generation that they are for. It grows
/// only under the mailbox's lock, which is what orders a credit's grant before its use.
pub(crate) struct Credits(AtomicU64);

impl Credits {
    const_fn! {
        pub(in crate::kernel) const fn new() -> Self {
            Self(AtomicU64::new(0))
        }
    }

    /// Takes one, with no lock. It may fail though there are some.
    #[inline(always)]
    pub(in crate::kernel) fn take(&self) -> Option<Generation> {
        let word = self.0.load(Relaxed);
        (word as u8 > 0 && self.0.compare_exchange_weak(word, word - 1, Release, Relaxed).is_ok())
            .then(|| Generation::from_number(word >> u8::BITS))
    }

    pub(in crate::kernel) fn left(&self) -> u8 {
        self.0.load(Relaxed) as u8
    }

    /// Offers `count` where there are none, and returns how many it could.
    pub(in crate::kernel) fn grant(&self, count: u8, generation: Generation) -> u8 {
        let Some(word) = generation.number().checked_mul(1 << u8::BITS) else { return 0 };
        self.0.store(word | u64::from(count), Relaxed);
        count
    }

    /// Returns how many nobody had taken. The caller then sees the slots that takers had freed.
    pub(in crate::kernel) fn recall(&self) -> u8 {
        self.0.swap(0, Acquire) as u8
    }
}
