//! What stands in for `last_figures` where no platform hears them.

use crate::kernel::header::Locked;
use crate::kernel::scheduler::Scheduler;

pub(super) struct LastFigures;

impl LastFigures {
    #[inline(always)]
    pub(super) fn of(_: &Locked<'_>) -> Self {
        Self
    }

    #[inline(always)]
    pub(super) fn report(self, _: &Scheduler) {}
}
