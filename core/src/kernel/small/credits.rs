//! With no cache line to fight over, every reservation takes the lock, and none is made ahead.

use crate::kernel::lifecycle::Generation;

pub(crate) struct Credits;

impl Credits {
    pub(in crate::kernel) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(in crate::kernel) fn take(&self) -> Option<Generation> {
        None
    }

    pub(in crate::kernel) fn left(&self) -> u8 {
        0
    }

    pub(in crate::kernel) fn grant(&self, _: u8, _: Generation) -> u8 {
        0
    }

    pub(in crate::kernel) fn recall(&self) -> u8 {
        0
    }
}
