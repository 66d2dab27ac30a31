//! Telling a host's platform what a handler had done by the time that it went.

use crate::director;
use crate::figures::HandlerInfo;
use crate::kernel::header::Locked;
use crate::kernel::scheduler::Scheduler;
use crate::unwind::shield;

#[must_use]
pub(super) struct LastFigures(HandlerInfo);

impl LastFigures {
    pub(super) fn of(mailbox: &Locked<'_>) -> Self {
        Self(mailbox.info(mailbox.load().into()))
    }

    /// No lock may be held. A second try could count them twice, so there is none.
    pub(super) fn report(self, scheduler: &Scheduler) {
        director::with(|director| shield(|| director.note_removed(self.0.mailbox)));
        scheduler.platform().inspect(|platform| shield(|| platform.note_removed(&self.0)));
    }
}
