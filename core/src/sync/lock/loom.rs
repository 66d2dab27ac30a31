//! Each lock as a mutex that loom can see.

use loom::sync::{Mutex, MutexGuard};

pub(crate) const MASKS_INTERRUPTS: bool = false;

pub(crate) struct Section;

impl Section {
    pub(crate) fn enter() -> Self {
        Self
    }

    pub(crate) fn allow_interrupts(&mut self) {}
}

pub(super) struct Flag(Mutex<()>);

pub(super) type Key<'a> = MutexGuard<'a, ()>;

impl Flag {
    pub(super) fn new() -> Self {
        Self(Mutex::new(()))
    }

    pub(super) fn acquire(&self) -> Key<'_> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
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
}
