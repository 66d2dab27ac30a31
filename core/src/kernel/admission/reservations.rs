//! Slots that are kept free for a message to come.
//!
//! A reservation is a count and not a position, so a slow completion holds up no later message. A
//! mailbox's reservations share one reference to it, so that a stream of them writes no other count.

use super::{Admitted, Arrival, Attempt};
use crate::error::Refusal;
use crate::features::{HOST, LIFECYCLE};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::lifecycle::Generation;
use crate::kernel::metrics::trace;
use crate::kernel::sleep::Rouse;
use crate::storage::counted::Borrowed;
use crate::sync::Count;
use crate::unwind::{CATCHES, catch, guarded};

impl Borrowed<'_, Header> {
    /// Sets a slot aside. The result must be given to `redeem` or to `cancel_reservation`, once.
    #[cfg_attr(any(feature = "host", not(feature = "lifecycle")), inline)]
    pub(in crate::kernel) fn reserve(self, attempt: Attempt) -> Result<Generation, Refusal> {
        if !attempt.has_claim()
            && let Some(generation) = self.credits.take()
        {
            return Ok(generation);
        }
        self.reserve_under_lock(attempt, |_| ()).map(|(generation, ())| generation)
    }

    /// The same, and `look` sees the mailbox under that lock.
    #[inline(always)]
    pub(in crate::kernel) fn reserve_under_lock<R>(
        self,
        attempt: Attempt,
        look: impl FnOnce(&Locked<'_>) -> R,
    ) -> Result<(Generation, R), Refusal> {
        let Admitted(mut mailbox) = self.lock().admit(self.capacity(), attempt)?;
        if mailbox.room.reserved == 0 {
            core::mem::forget(self.retain());
        }
        mailbox.room.reserved += 1;
        if attempt.has_claim() {
            mailbox.change_claims(-1);
        }
        mailbox.grant_credits();
        let (generation, seen) = (mailbox.generation(), look(&mailbox));
        // Only shutdown and waiting for idle care that a resting mailbox expects something.
        if LIFECYCLE && mailbox.token_rests() {
            mailbox.allow_interrupts();
            mailbox.settle_and_unlock(Rouse::Sleeper);
        }
        Ok((generation, seen))
    }

    /// Runs an outcome's constructor. That is the receiver's code, so a panic in it is booked to the
    /// receiver, and is kept from whoever finished the work.
    #[inline(always)]
    pub(in crate::kernel) fn construct_outcome<M>(
        self,
        construct: impl FnOnce() -> M,
    ) -> Option<M> {
        let book_loss = |(): &mut ()| self.lock().book_lost_outcome();
        let message = guarded(&mut (), |()| self.contain_constructor(construct), book_loss);
        if message.is_none() {
            book_loss(&mut ());
        }
        message
    }

    #[inline(always)]
    fn contain_constructor<M>(self, construct: impl FnOnce() -> M) -> Option<M> {
        if !CATCHES && let Some(scheduler) = self.scheduler() {
            let mut message = None;
            scheduler.contain(|| message = Some(construct()));
            return message;
        }
        catch(construct).map_err(|panic| self.scheduler().map(|it| it.pass_on(panic))).ok()
    }
}

impl<'a> MailboxGuard<'a> {
    /// Turns a reservation from `generation` back into a free slot, for its outcome. If its
    /// receiver has gone, the outcome is counted as discarded instead.
    #[inline]
    pub(in crate::kernel) fn redeem(
        mut self,
        generation: Generation,
        how: Arrival,
    ) -> Option<Admitted<'a>> {
        self.room.reserved -= 1;
        match self.is_late(generation) {
            true => self.discard_late(generation, how),
            false => return Some(Admitted(self)),
        }
        None
    }

    #[cold]
    fn discard_late(mut self, generation: Generation, arrival: Arrival) {
        self.withdraw_sample();
        self.end_late(generation, 1);
        let (header, name) = (self.header().retain(), self.name());
        drop(self);
        trace(arrival.into(), header.id(), name, None);
        header.room_waiters.wake(1);
    }

    #[cfg_attr(any(feature = "host", not(feature = "lifecycle")), inline)]
    pub(in crate::kernel) fn cancel_reservation(self, generation: Generation) {
        let (header, mut mailbox) = (self.header().retain(), self);
        mailbox.room.reserved -= 1;
        if LIFECYCLE {
            if mailbox.is_late(generation) {
                mailbox.end_late(generation, 0);
            }
            mailbox.allow_interrupts();
            mailbox.settle_and_unlock(Rouse::Sleeper);
        } else {
            drop(mailbox);
        }
        header.room_waiters.wake(1);
    }
}

impl Locked<'_> {
    /// Those that have been made, and not the credits.
    #[inline(always)]
    pub(in crate::kernel) fn reservations(&self) -> usize {
        let credits = if self.granted.or(0) > 0 { self.header().credits.left() } else { 0 };
        self.room.reserved as usize - usize::from(credits)
    }

    /// For an open mailbox that has just made a reservation. The more are out, the more will follow.
    #[inline(always)]
    fn grant_credits(&mut self) {
        if !HOST || self.hooks().is_some() || self.life.stale_reservations() > 0 {
            return;
        }
        self.recall_credits();
        let reserved = self.room.reserved as usize;
        let spare = self.room.usual_slots(self.estimate_depth() + reserved);
        if let count @ 1.. = spare.min(reserved / 2).min(u8::MAX.into()) {
            let granted = self.header().credits.grant(count as u8, self.generation());
            self.room.reserved += Count::from(granted);
            self.granted.set(granted);
        }
    }

    /// Frees the slots of those that have not been taken.
    #[inline(always)]
    pub(in crate::kernel) fn recall_credits(&mut self) {
        if self.granted.or(0) > 0 {
            self.room.reserved -= Count::from(self.header().credits.recall());
            self.granted.set(0);
        }
    }

    /// For whoever is about to end a reservation: whether no other is out.
    #[inline(always)]
    pub(in crate::kernel) fn has_one_reservation(&mut self) -> bool {
        if HOST && self.room.reserved - 1 <= self.granted.or(0).into() {
            self.recall_credits();
        }
        self.room.reserved == 1
    }
}
