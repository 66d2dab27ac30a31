//! Each lock as a flag that a thread spins on, backing off as the wait grows.

use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::BACK_OFF;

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

pub(super) struct Flag(SpinMutex<()>);

pub(super) type Key<'a> = SpinMutexGuard<'a, ()>;

impl Flag {
    pub(super) const fn new() -> Self {
        Self(SpinMutex::new(()))
    }

    #[inline]
    pub(super) fn acquire(&self) -> Key<'_> {
        self.0.try_lock().unwrap_or_else(|| self.acquire_contended())
    }

    #[inline(always)]
    pub(super) fn try_acquire(&self) -> Option<Key<'_>> {
        self.0.try_lock()
    }

    #[cfg(feature = "host")]
    #[inline]
    pub(super) fn acquire_promptly(&self) -> Key<'_> {
        self.0.try_lock().unwrap_or_else(|| self.retry_at_once())
    }

    #[cfg(feature = "host")]
    #[cold]
    fn retry_at_once(&self) -> Key<'_> {
        const RETRIES: u32 = 16;

        let retry = |_| {
            core::hint::spin_loop();
            if self.0.is_locked() { None } else { self.0.try_lock() }
        };
        (0..RETRIES).find_map(retry).unwrap_or_else(|| self.acquire_contended())
    }

    #[cold]
    fn acquire_contended(&self) -> Key<'_> {
        let mut attempt = 0;
        loop {
            BACK_OFF.get().unwrap_or(back_off)(attempt);
            attempt = attempt.saturating_add(1);
            if !self.0.is_locked()
                && let Some(key) = self.0.try_lock()
            {
                return key;
            }
        }
    }
}

/// What a thread does until a backend sets a hook, which a program with only statics never has.
fn back_off(attempt: u32) {
    // Only sleeping lets a holder of lower real-time priority run.
    #[cfg(feature = "std")]
    if attempt >= 20 {
        extern crate std;
        return std::thread::sleep(core::time::Duration::from_micros(50));
    }
    (0..1u32 << attempt.min(6)).for_each(|_| core::hint::spin_loop());
}
