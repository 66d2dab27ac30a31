//! Each lock as a flag that a thread spins on, backing off as the wait grows.
//!
//! Two posters do best to take long turns at a lock, so a poster that loses stays away for a while.
//! A runner wants a mailbox's lock only once in a turn, so nobody should stay away for it, nor it
//! for them. The flag therefore says who holds it, which no ready-made lock does.

// Not by way of `primitives`, or a count of writes would hear of each lock three times.
use portable_atomic::AtomicU8;

use super::BACK_OFF;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) const MASKS_INTERRUPTS: bool = false;

/// There are no interrupts to keep out.
pub(crate) struct Section;

impl Section {
    #[inline(always)]
    pub(crate) fn enter() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn allow_interrupts(&mut self) {}
}

pub(super) struct Flag(AtomicU8);

const FREE: u8 = 0;
const HELD: u8 = 1;
/// By a runner, which will not want it again at once.
const HELD_ONCE: u8 = 2;

pub(super) struct Key<'a>(&'a AtomicU8);

impl Drop for Key<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(FREE, Release);
    }
}

impl Flag {
    pub(super) const fn new() -> Self {
        Self(AtomicU8::new(FREE))
    }

    #[inline]
    pub(super) fn acquire(&self) -> Key<'_> {
        self.try_acquire().unwrap_or_else(|| self.acquire_contended(HELD))
    }

    #[inline(always)]
    pub(super) fn try_acquire(&self) -> Option<Key<'_>> {
        self.try_acquire_as(HELD)
    }

    #[inline(always)]
    fn try_acquire_as(&self, held: u8) -> Option<Key<'_>> {
        self.0.compare_exchange(FREE, held, Acquire, Relaxed).is_ok().then(|| Key(&self.0))
    }

    #[cfg(feature = "host")]
    #[inline]
    pub(super) fn acquire_promptly(&self) -> Key<'_> {
        self.try_acquire_promptly().unwrap_or_else(|| self.acquire_contended(HELD_ONCE))
    }

    #[cfg(feature = "host")]
    #[inline(always)]
    pub(super) fn try_acquire_promptly(&self) -> Option<Key<'_>> {
        self.try_acquire_as(HELD_ONCE)
    }

    /// For a holder that has forgotten its key.
    #[cfg(feature = "host")]
    pub(super) fn release(&self) {
        drop(Key(&self.0));
    }

    #[cold]
    fn acquire_contended(&self, held: u8) -> Key<'_> {
        const PROMPT_RETRIES: u32 = 16;

        let retry = || (self.0.load(Relaxed) == FREE).then(|| self.try_acquire_as(held)).flatten();
        if held == HELD_ONCE || self.0.load(Relaxed) == HELD_ONCE {
            for _ in 0..PROMPT_RETRIES {
                core::hint::spin_loop();
                if let Some(key) = retry() {
                    return key;
                }
            }
        }
        let mut attempt = 0;
        loop {
            back_off(attempt);
            attempt = attempt.saturating_add(1);
            if let Some(key) = retry() {
                return key;
            }
        }
    }
}

/// Waits before another attempt at a lock.
#[inline(always)]
pub(crate) fn back_off(attempt: u32) {
    BACK_OFF.get().unwrap_or(back_off_unaided)(attempt);
}

/// What a thread does until a backend sets a hook, which a program with only statics never has.
fn back_off_unaided(attempt: u32) {
    // Only sleeping lets a holder of lower real-time priority run.
    #[cfg(feature = "std")]
    if attempt >= 20 {
        extern crate std;
        return std::thread::sleep(core::time::Duration::from_micros(50));
    }
    (0..1u32 << attempt.min(6)).for_each(|_| core::hint::spin_loop());
}
