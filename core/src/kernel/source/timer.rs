//! Timers: arming a source, its expiry, and its next period.
//!
//! A periodic timer is armed again when it is delivered, and not when it expires. So a handler that
//! is held or behind costs no wake-ups, and hears once how many ticks it missed.

use core::ptr::NonNull;

use super::due::SourcePtr;
use super::{Firing, Stage};
use crate::features::HOST;
use crate::kernel::deadline::Deadline;
use crate::kernel::expiry::{DeadlinesGuard, DeadlinesHeld};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::ready::bits;
use crate::kernel::scheduler::{read, read_for};
use crate::kernel::sleep::Rouse;
use crate::kernel::turn::Turn;
use crate::platform::Platform;
use crate::storage::counted::Ref;
use crate::sync::lock::Guard;
use crate::time::{Instant, catch_up};

#[must_use]
pub(super) struct Unsettled(Option<Ref<Header>>);

impl Unsettled {
    #[inline(always)]
    pub(super) fn settle(self) {
        if let Some(header) = self.0 {
            header.borrow().lock().settle_and_unlock(Rouse::Sleeper);
        }
    }
}

impl Locked<'_> {
    /// A due source has been withdrawn. An ordinary mailbox's turn just finds nothing, but a held
    /// one may have nothing more to wait for. The caller settles that once it holds no lock.
    #[inline(always)]
    pub(super) fn unsettled(&self) -> Unsettled {
        Unsettled(self.hooks().map(|_| self.header().retain()))
    }

    /// Leaves `source` idle, whatever its stage. `deadlines` are its dispatcher's, and are sorted.
    #[inline]
    pub(super) fn disarm(&mut self, source: SourcePtr, deadlines: &mut DeadlinesHeld<'_>) {
        if source.is_armed() {
            // SAFETY: an armed source is in its dispatcher's store, or has free links.
            unsafe { deadlines.store.remove(source.as_raw().cast()) };
        } else {
            self.unqueue(source);
        }
        source.stage.set(Stage::Idle);
    }
}

/// When a timer is to expire.
#[derive(Clone, Copy)]
pub(super) struct Expiry {
    pub(super) at: Instant,
    /// It was set with no delay.
    pub(super) immediate: bool,
}

impl Expiry {
    /// The time too. No lock may be held.
    #[inline(always)]
    pub(super) fn after(clock: Option<&dyn Platform>, delay: u64) -> (Instant, Self) {
        let (now, at) = read_for(clock, delay);
        (now, Self { at, immediate: delay == 0 })
    }
}

/// Sets a source that is in no list and no store, and lets both locks go. The deadlines are
/// those of the mailbox's dispatcher, and are sorted.
#[inline(always)]
pub(super) fn arm<'a>(
    deadlines: DeadlinesGuard<'a>,
    mailbox: Locked<'a>,
    source: SourcePtr,
    Expiry { at, immediate }: Expiry,
) {
    debug_assert!(source.stage.get() == Stage::Idle);
    source.stage.set(if immediate { Stage::ArmedForNow } else { Stage::Armed });
    if immediate {
        mailbox.put_behind_messages(source);
    }
    let (rank, unsettled) = (rank_of(&mailbox), mailbox.unsettled());
    drop(mailbox);
    store(deadlines, source, at, rank);
    unsettled.settle();
}

impl SourcePtr {
    /// Readies a timer for its dispatcher's store. Call it before the timer is first armed.
    #[inline(always)]
    pub(super) fn expect_expiry(self) {
        self.deadline.expire_with(expire);
    }
}

#[inline(always)]
fn store(deadlines: DeadlinesGuard<'_>, source: SourcePtr, at: Instant, rank: u8) {
    // SAFETY: it has left its mailbox's lists and the store, so it has free links, and it has
    // been readied. It is disarmed before its entry is freed, or its mailbox gets another
    // dispatcher.
    unsafe { deadlines.set(source.as_raw().cast(), at, source.home(), rank | bits::EVERY_TURN) }
}

/// Like [`arm`], for a source at any stage.
#[inline(always)]
pub(super) fn rearm<'a>(
    mut deadlines: DeadlinesGuard<'a>,
    mut mailbox: Locked<'a>,
    source: SourcePtr,
    expiry: Expiry,
) {
    let may_stay = source.stage.get() == Stage::Armed && !expiry.immediate;
    // SAFETY: an armed source is in this store, unless its time never comes.
    if may_stay && unsafe { deadlines.store.postpone(source.as_raw().cast(), expiry.at) } {
        return drop((mailbox, deadlines));
    }
    mailbox.disarm(source, &mut deadlines);
    arm(deadlines, mailbox, source, expiry);
}

/// # Safety
///
/// `node` is the deadline of an armed source, and has just left the store.
#[inline]
pub(in crate::kernel) unsafe fn expire(deadlines: DeadlinesGuard<'_>, node: NonNull<Deadline>) {
    // SAFETY: a source starts with its deadline. It is armed, so it has a mailbox, and the
    // deadlines stay locked.
    let (source, header) = unsafe {
        let source = SourcePtr::new(node.cast());
        (source, source.mailbox())
    };
    let mut mailbox = deadlines.nest(header);
    let stage = mailbox.place_timer(source);
    mailbox.queue(source, stage);
    Guard::from_parts(mailbox, deadlines.into_section()).settle_with_work();
}

/// The summary's bit for a mailbox's timers. Only the multicore build keeps track.
#[inline(always)]
fn rank_of(mailbox: &Locked<'_>) -> u8 {
    if HOST { bits::lane(mailbox.priority) } else { 0 }
}

/// What a one-shot timer that has been taken has to say.
#[inline(always)]
pub(super) fn timeout_of(source: SourcePtr) -> Firing {
    source.stage.set(Stage::Delivered);
    Firing { key: 0, deadline: source.deadline.at(), value: 0 }
}

/// The tick of a periodic timer that fell due at `first`.
#[inline(always)]
pub(super) fn tick_at(first: Instant, period: u64, now: Instant) -> Firing {
    let (deadline, missed) = catch_up(first, period, now);
    Firing { key: 0, deadline, value: missed }
}

impl<'a> Turn<'a> {
    /// Takes a periodic timer's tick, and arms it for the next.
    #[inline]
    pub(super) fn take_tick(&mut self, mut mailbox: MailboxGuard<'a>, source: SourcePtr) -> Firing {
        let (first, period) = (source.deadline.at(), source.value());
        mailbox.pop_due(source);
        self.count_delivery(&mut mailbox);
        self.begin_delivery(source);
        let now = self.begin_restart(mailbox, source).map_or(first, read);
        let tick = tick_at(first, period, now);
        self.restart(source, tick.deadline, period);
        tick
    }

    /// Unlocks, so that the clock can be read for a source that has been taken.
    #[inline(always)]
    pub(super) fn begin_restart(
        &self,
        mailbox: MailboxGuard<'a>,
        source: SourcePtr,
    ) -> Option<&'a dyn Platform> {
        source.stage.set(Stage::Restarting);
        self.scheduler.platform_under(&mailbox)
    }

    /// Arms a source that this turn left `Restarting`, unless it has been set or ended since. If
    /// the wait is too long for the clock, it stays as it is: pending, and never due.
    #[inline(always)]
    pub(super) fn restart(&mut self, source: SourcePtr, from: Instant, wait: u64) {
        let Some(at) = from.as_nanos().checked_add(wait).map(Instant::from_nanos) else { return };
        let deadlines = self.scheduler.lock_deadlines();
        let mailbox = deadlines.nest(self.header);
        // Only a source that is still this mailbox's may be read.
        let is_ours = source.mailbox.get() == Some(self.header.as_raw());
        if is_ours && source.stage.get() == Stage::Restarting {
            source.stage.set(Stage::Armed);
            let rank = rank_of(&mailbox);
            drop(mailbox);
            store(deadlines, source, at, rank);
        }
    }
}
