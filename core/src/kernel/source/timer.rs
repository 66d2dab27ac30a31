//! Timers: arming a source, its expiry, and its next period.
//!
//! A periodic timer is armed again when it is delivered, and not when it expires. So a handler that is
//! held or behind costs no wake-ups, and hears once how many ticks it missed.

use core::ptr::NonNull;

use super::due::SourcePtr;
use super::{Firing, Stage};
use crate::features::LIFECYCLE;
use crate::kernel::deadline::Deadline;
use crate::kernel::expiry::{DeadlinesGuard, DeadlinesHeld};
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::ready::bits;
use crate::kernel::scheduler::read_for;
use crate::kernel::sleep::{Rouse, Wake};
use crate::kernel::turn::Turn;
use crate::platform::Platform;
use crate::sync::lock::Guard;
use crate::time::{Instant, catch_up};

impl Locked<'_> {
    /// Acts on a due source having been withdrawn. An ordinary mailbox's turn just finds nothing, but a
    /// held one may have nothing more to wait for.
    #[inline(always)]
    pub(super) fn settle_if_hooked(&mut self) -> Wake {
        self.hooks().map_or(Wake::NONE, |hooks| (hooks.settle)(self, Rouse::Sleeper))
    }

    /// Leaves `source` idle, whatever its stage. `deadlines` are its dispatcher's, and are sorted.
    #[inline]
    pub(super) fn disarm(&mut self, source: SourcePtr, deadlines: &mut DeadlinesHeld<'_>) {
        self.unqueue(source);
        if source.is_armed() {
            // SAFETY: an armed source is in its dispatcher's store, or has free links.
            unsafe { deadlines.store.remove(source.as_raw().cast()) };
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
    #[inline(always)]
    pub(super) fn at(at: Instant) -> Self {
        Self { at, immediate: false }
    }

    /// The time too. No lock may be held.
    #[inline(always)]
    pub(super) fn after(clock: &dyn Platform, delay: u64) -> (Instant, Self) {
        let (now, at) = read_for(clock, delay);
        (now, Self { at, immediate: delay == 0 })
    }
}

/// Sets a source that is in neither of its mailbox's lists, and lets both locks go. The deadlines are those of the
/// mailbox's dispatcher, and are sorted.
#[inline(never)]
pub(super) fn arm<'a>(
    deadlines: DeadlinesGuard<'a>,
    mut mailbox: Locked<'a>,
    source: SourcePtr,
    Expiry { at, immediate }: Expiry,
) {
    debug_assert!(source.is_armed() || !source.is_pending());
    source.stage.set(if immediate { Stage::ArmedForNow } else { Stage::Armed });
    if immediate {
        mailbox.put_behind_messages(source);
    }
    source.deadline.expire.set(Some(expire));
    let (rank, wake) = (bits::lane(mailbox.priority), mailbox.settle_if_hooked());
    drop(mailbox);
    // SAFETY: it has left its mailbox's lists, so it is in this store or has free links. It is
    // disarmed before its entry is freed, or its mailbox gets another dispatcher.
    unsafe { deadlines.set(source.as_raw().cast(), at, source.home(), rank) };
    wake.fire();
}

/// # Safety
///
/// `node` is the deadline of an armed source, and has just left the store.
unsafe fn expire(deadlines: DeadlinesGuard<'_>, node: NonNull<Deadline>) {
    // SAFETY: a source starts with its deadline. It is armed, so it has a mailbox, and the deadlines
    // stay locked.
    let (source, header) = unsafe {
        let source = SourcePtr::new(node.cast());
        (source, source.mailbox())
    };
    let mut mailbox = deadlines.nest(header);
    let stage = if source.value() == 0 { mailbox.place_timeout(source) } else { Stage::Due };
    mailbox.queue(source, stage);
    if LIFECYCLE {
        // The dispatcher must not seem idle in between, so both locks are kept.
        let wake = mailbox.settle_out_of_line(Rouse::Sleeper);
        drop((mailbox, deadlines));
        return wake.fire();
    }
    let mut mailbox = Guard::from_parts(mailbox, deadlines.into_section());
    mailbox.allow_interrupts();
    mailbox.queue_and_unlock();
}

impl<'a> Turn<'a> {
    /// Lets go of the mailbox so that `plan` can read the clock, and then takes both locks. Gives
    /// `None` if `source` is no longer the one to deliver, just as it was.
    #[inline(always)]
    pub(super) fn relock_after<R>(
        &mut self,
        mailbox: MailboxGuard<'a>,
        source: SourcePtr,
        plan: impl FnOnce() -> R,
    ) -> Option<(DeadlinesGuard<'a>, Locked<'a>, R)> {
        source.unchanged.set(true);
        drop(mailbox);
        let plan = plan();
        let deadlines = self.scheduler.lock_deadlines();
        let mailbox = deadlines.nest(self.header);
        // Only a source that is still this mailbox's may be read.
        if mailbox.first_due() == Some(source)
            && source.unchanged.get()
            && mailbox.is_open()
            && mailbox.may_call()
        {
            return Some((deadlines, mailbox, plan));
        }
        None
    }

    /// Takes a periodic timer's tick, and arms it for the next.
    pub(super) fn take_tick(
        &mut self,
        mailbox: MailboxGuard<'a>,
        source: SourcePtr,
    ) -> Option<Firing> {
        let (first, period, scheduler) = (source.deadline.at(), source.value(), self.scheduler);
        let plan = || catch_up(first, period, scheduler.read_clock());
        let (deadlines, mut mailbox, (deadline, missed)) =
            self.relock_after(mailbox, source, plan)?;
        self.take_source(&mut mailbox, source);
        arm(deadlines, mailbox, source, Expiry::at(deadline.plus_nanos(period)));
        Some(Firing { key: 0, deadline, value: missed })
    }

    #[inline]
    pub(super) fn take_timeout(&mut self, mailbox: &mut Locked<'_>, source: SourcePtr) -> Firing {
        self.take_source(mailbox, source);
        source.stage.set(Stage::Delivered);
        Firing { key: 0, deadline: source.deadline.at(), value: 0 }
    }
}
