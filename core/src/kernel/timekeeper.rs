//! Deadlines that are no handler's timers, and so go on while its sources are silent.

use super::header::{Header, Locked};
use super::ready::bits;
use super::scheduler::Scheduler;
use crate::error::SourceError;
use crate::storage::counted::{Borrowed, Ref};

/// A dispatcher that has a clock, and how urgent its deadlines for some mailbox are.
#[derive(Clone)]
pub(crate) struct Timekeeper {
    pub(super) scheduler: Ref<Scheduler>,
    /// The summary's bit for that mailbox's lane.
    pub(super) rank: u8,
}

impl Timekeeper {
    #[inline]
    pub(crate) fn of(mailbox: Borrowed<'_, Header>) -> Result<Self, SourceError> {
        let mailbox = mailbox.lock();
        let (scheduler, rank) = mailbox.time_is_kept_by()?;
        Ok(Self { scheduler: scheduler.retain(), rank })
    }
}

impl Locked<'_> {
    /// What a [`Timekeeper`] is made of.
    #[inline]
    pub(super) fn time_is_kept_by(&self) -> Result<(Borrowed<'_, Scheduler>, u8), SourceError> {
        let scheduler = self.scheduler.as_ref().ok_or(SourceError::Unregistered)?;
        if let Some(reason) = self.refusal().filter(|_| self.life.discards()) {
            return Err(SourceError::Closed(reason));
        }
        scheduler.platform_under(self).ok_or(SourceError::NoClock)?;
        Ok((scheduler.borrow(), bits::lane(self.priority)))
    }
}
