//! Changing one source, with both the table and its mailbox locked.

use super::delivery::Delivery;
use super::table::{Entry, Id, Table};
use super::{Race, SourceError};
use crate::dispatcher::Wake;
use crate::mailbox::{Header, State};
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::Guard;
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::{Instant, Scheduler};

/// The most timers that one pass finds due, so that it stays bounded.
const EXPIRIES: usize = 32;

pub(super) struct Site<'a> {
    pub(super) table: &'a mut Table,
    pub(super) state: &'a mut State,
    header: &'a Header,
    pub(super) id: Id,
}

impl Site<'_> {
    #[inline]
    pub(super) fn entry(&mut self) -> Option<&mut Entry> {
        self.table.entry(self.id)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn set_due(&mut self, due: bool) {
        if self.entry().is_some_and(|entry| core::mem::replace(&mut entry.due, due) != due) {
            self.state.sources.of(!due).remove(self.table, self.id);
            self.state.sources.of(due).push_back(self.table, self.id);
        }
    }

    pub(super) fn release(&mut self) {
        let due = self.entry().is_some_and(|entry| entry.due);
        self.state.sources.of(due).remove(self.table, self.id);
        self.table.disarm(self.id);
        self.table.vacate(self.id);
    }

    /// The verdict on a change that has taken effect.
    pub(super) fn race(&mut self) -> Race {
        // A one-shot timer ends when it is taken, so one that is still here has never been.
        let repeats = self.entry().is_some_and(|entry| !entry.one_shot);
        let running = self.header.front.delivering.load(Acquire) == self.id;
        #[cfg(feature = "lifecycle")]
        let running = running || self.state.life.batches > 0;
        if repeats && running { Race::Overlapped } else { Race::Won }
    }

    /// Takes the source for delivery. A periodic timer needs `now`.
    #[inline]
    fn take(&mut self, now: Instant) -> Option<Delivery> {
        let entry = self.entry()?;
        let value = core::mem::take(&mut entry.bits);
        let mut delivery = Delivery { recipe: entry.recipe, deadline: entry.deadline, value };
        let (one_shot, period) = (entry.one_shot, entry.period);
        if one_shot {
            self.release();
        } else {
            self.set_due(false);
            self.header.front.delivering.store(self.id, Relaxed);
        }
        if period != 0 {
            (delivery.deadline, delivery.value) =
                super::timer::catch_up(delivery.deadline, period, now);
            self.table.arm(self.id, delivery.deadline.plus_nanos(period));
        }
        self.state.accepted.add(1);
        Some(delivery)
    }
}

impl Scheduler {
    /// Locks `header`, runs `change`, and acts on what that did to the mailbox and to the earliest
    /// timer.
    #[inline]
    fn at_site<R>(
        &self,
        mut table: Guard<'_, Table>,
        header: Borrowed<'_, Header>,
        id: Id,
        change: impl FnOnce(&mut Site<'_>) -> R,
    ) -> R {
        let before = table.next_deadline();
        let (result, wake) = {
            let mut state = header.state().lock_within(&*table);
            let was_due = state.sources.any_due();
            let result =
                change(&mut Site { table: &mut table, state: &mut state, header: &header, id });
            let changed = was_due != state.sources.any_due();
            (result, if changed { header.reconcile(&mut state) } else { Wake::NONE })
        };
        self.leave_site(table, before, wake);
        result
    }

    /// The end of [`at_site`](Self::at_site), of which small targets keep one copy.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn leave_site(&self, mut table: Guard<'_, Table>, before: Option<Instant>, wake: Wake) {
        let after = table.next_deadline();
        let nearer = before != after && {
            let mut queue = self.queue().lock_within(&*table);
            queue.next_timer = after;
            self.update_deadline(&mut queue) && queue.claim_sleeper()
        };
        drop(table);
        wake.fire();
        if nearer {
            self.wake();
        }
    }

    /// Like [`at_site`](Self::at_site), at the mailbox of the entry `id`, if that is in use.
    #[inline]
    fn at_entry<R>(
        &self,
        mut table: Guard<'_, Table>,
        id: Id,
        change: impl FnOnce(&mut Site<'_>) -> R,
    ) -> Option<R> {
        // SAFETY: a mailbox lives while it has an entry, and cannot lose one while the table is
        // locked. `at_site` does not touch it after that.
        let header = unsafe { Borrowed::from_raw(table.entry(id)?.mailbox?) };
        Some(self.at_site(table, header, id, change))
    }

    /// Marks timers whose deadline has come as due.
    pub(crate) fn expire_timers(&self, now: Instant) {
        for _ in 0..EXPIRIES {
            let mut table = self.sources.lock();
            match table.earliest().filter(|&(deadline, _)| deadline < Instant::MAX) {
                Some((deadline, id)) if deadline <= now => {
                    self.at_entry(table, id, |site| {
                        site.table.disarm(id);
                        site.set_due(true);
                    });
                }
                _ => return,
            }
        }
    }

    /// For the token's holder: takes the source that has been due longest.
    #[inline]
    pub(crate) fn take_due(&self, header: Borrowed<'_, Header>) -> Option<Delivery> {
        let mut now = None;
        loop {
            let taken = self.at_site(self.sources.lock(), header, 0, |site| {
                // Checked under the lock, so that nothing is taken after a hold or a removal.
                let due = site.header.attention() == crate::mailbox::attention::SOURCES;
                site.id = site.state.sources.due.first().filter(|_| due)?;
                match (now, site.entry()?.period) {
                    (None, 1..) => Some(None),
                    (now, _) => site.take(now.unwrap_or_default()).map(Some),
                }
            })?;
            match taken {
                Some(delivery) => return Some(delivery),
                // The clock may not be read under a lock.
                None => now = Some(self.now()),
            }
        }
    }

    /// For the token's holder: ends up to `most` of a departing handler's sources.
    #[cfg(feature = "lifecycle")]
    pub(crate) fn release_sources(&self, header: Borrowed<'_, Header>, most: crate::sync::Count) {
        let release_one = |site: &mut Site<'_>| {
            site.id = site.state.sources.first()?;
            site.release();
            Some(())
        };
        (0..most).try_for_each(|_| self.at_site(self.sources.lock(), header, 0, release_one));
    }
}

/// Names one source for good: it never reaches a later one in the same entry.
#[derive(Clone)]
pub(super) struct Handle {
    pub(super) scheduler: Ref<Scheduler>,
    pub(super) id: Id,
    pub(super) generation: u64,
}

impl Handle {
    /// Adds a source to `header`'s mailbox, armed for `delay` from now if there is one.
    pub(super) fn new(
        header: Borrowed<'_, Header>,
        entry: Entry,
        delay: Option<core::time::Duration>,
    ) -> Result<Self, SourceError> {
        let scheduler = header.scheduler().ok_or(SourceError::Unregistered)?;
        let deadline = match (delay, scheduler.platform()) {
            (None, _) => None,
            (Some(delay), Some(platform)) => Some(platform.now() + delay),
            (Some(_), None) => return Err(SourceError::NoClock),
        };
        let (id, generation) = scheduler.at_site(scheduler.sources.lock(), header, 0, |site| {
            if !site.state.life.is_open() {
                return Err(SourceError::Closed(site.state.life.refusal()));
            }
            #[cfg(feature = "lifecycle")]
            if !site.state.is_served_by(&scheduler) {
                return Err(SourceError::Closed(crate::Refusal::Removed));
            }
            let entry = Entry { mailbox: Some(header.as_raw()), ..entry };
            let (id, generation) = site.table.insert(&entry).ok_or(SourceError::TableFull)?;
            site.state.sources.quiet.push_back(site.table, id);
            if let Some(deadline) = deadline {
                site.table.arm(id, deadline);
            }
            Ok((id, generation))
        })?;
        Ok(Self { scheduler, id, generation })
    }

    /// Runs `change`, unless the source has ended.
    #[inline]
    pub(super) fn with<R>(&self, change: impl FnOnce(&mut Site<'_>) -> R) -> Option<R> {
        let mut table = self.scheduler.sources.lock();
        table.entry(self.id).filter(|entry| entry.generation == self.generation)?;
        self.scheduler.at_entry(table, self.id, change)
    }

    pub(super) fn cancel(&self) -> Race {
        let cancel = |site: &mut Site<'_>| {
            let race = site.race();
            site.release();
            race
        };
        self.with(cancel).unwrap_or(Race::TooLate)
    }
}
