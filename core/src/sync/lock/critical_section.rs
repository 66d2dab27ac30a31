//! Every lock as the application's one critical section.

use core::marker::PhantomData;

use critical_section::RestoreState;

pub(crate) const MASKS_INTERRUPTS: bool = true;

/// The critical section, until this is dropped.
pub(crate) struct Section(RestoreState);

impl Section {
    #[inline(always)]
    pub(crate) fn enter() -> Self {
        // SAFETY: `drop` releases it, and a section ends before any that was entered earlier.
        Self(unsafe { critical_section::acquire() })
    }

    #[inline(always)]
    pub(crate) fn allow_interrupts(&mut self) {
        // SAFETY: this is the innermost section, and is entered again before it can be dropped.
        unsafe {
            critical_section::release(self.0);
            self.0 = critical_section::acquire();
        }
    }
}

impl Drop for Section {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the state came from the matching `acquire`, the innermost one still held.
        unsafe { critical_section::release(self.0) }
    }
}

/// Inside the section, there is nobody else to keep out.
pub(super) struct Flag;

pub(super) struct Key<'a>(PhantomData<&'a Flag>);

/// It has nothing to do, but has the compiler treat a held lock the same on every target.
impl Drop for Key<'_> {
    #[inline(always)]
    fn drop(&mut self) {}
}

impl Flag {
    pub(super) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(super) fn acquire(&self) -> Key<'_> {
        Key(PhantomData)
    }

    pub(super) fn try_acquire(&self) -> Option<Key<'_>> {
        Some(self.acquire())
    }

    #[cfg(feature = "host")]
    pub(super) fn acquire_promptly(&self) -> Key<'_> {
        self.acquire()
    }

    #[cfg(feature = "host")]
    pub(super) fn try_acquire_promptly(&self) -> Option<Key<'_>> {
        self.try_acquire()
    }

    #[cfg(feature = "host")]
    pub(super) fn release(&self) {}
}

/// No attempt at a lock fails.
#[cfg(feature = "host")]
pub(crate) fn back_off(_: u32) {}
