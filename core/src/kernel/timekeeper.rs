//! Deadlines that are no handler's timers, and so go on while its sources are silent.

use super::header::Locked;
use super::ready::bits;
use super::scheduler::Scheduler;
use crate::error::SourceError;
use crate::storage::counted::{Borrowed, Ref};

/// A dispatcher that has a clock, and how urgent its deadlines for some mailbox are.
#[derive(Clone)]
pub(crate) struct Timekeeper<S = Ref<Scheduler>> {
    pub(super) scheduler: S,
    /// The summary's bit for that mailbox's lane.
    pub(super) rank: u8,
}

impl<S> Timekeeper<S> {
    /// `retain` takes the references to the dispatcher that the caller needs.
    #[inline]
    pub(crate) fn of<'a>(
        mailbox: &'a Locked<'_>,
        retain: impl FnOnce(Borrowed<'a, Scheduler>) -> S,
    ) -> Result<Self, SourceError> {
        let scheduler = mailbox.scheduler.as_ref().ok_or(SourceError::Unregistered)?;
        if let Some(reason) = mailbox.refusal().filter(|_| mailbox.life.discards()) {
            return Err(SourceError::Closed(reason));
        }
        scheduler.platform_under(mailbox).ok_or(SourceError::NoClock)?;
        Ok(Self { scheduler: retain(scheduler.borrow()), rank: bits::lane(mailbox.priority) })
    }
}
