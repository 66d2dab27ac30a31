//! Under loom nothing forks, and a lock cannot be a static, so no dispatcher is listed.

use crate::kernel::scheduler::Scheduler;
use crate::storage::counted::Borrowed;

#[repr(transparent)]
pub(super) struct Listed(Scheduler);

impl Listed {
    pub(super) fn new(scheduler: Scheduler) -> Self {
        Self(scheduler)
    }

    pub(super) unsafe fn add(_: Borrowed<'_, Scheduler>) {}

    pub(super) unsafe fn remove(_: Borrowed<'_, Scheduler>) {}
}
