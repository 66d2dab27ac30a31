//! Which shard a token goes to, and whether that wakes anybody: the ready queue's half of each of a
//! token's moves.
//!
//! What a worker's handler posts goes to that worker's shard, whose cache has the message. Any other
//! token goes to the shard of the mailbox's last runner, whose cache has the handler.

use super::batching::Traffic;
use super::shard::{Shard, ShardHeld};
use super::sleepers::Need;
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::sleep::{Rouse, Wake};
use crate::kernel::token::{Lanes, Place, Token, count_move};
use crate::options::Priority;
use crate::sync::lock::Guard;

impl MailboxGuard<'_> {
    /// For a post that has found the token resting. It comes to what [`schedule`](Self::schedule)
    /// does, which it leaves whatever is unusual to, so that it saves few registers itself.
    #[inline(never)]
    pub(in crate::kernel) fn schedule_and_wake(mut self) {
        let lane = self.priority;
        let (shard, is_local) = self.shard_for_new_work();
        let Some(mut held) = shard.try_lock_for(lane).filter(|_| self.hooks().is_none()) else {
            return self.schedule_with_care();
        };
        let need = self.queue_token_by(lane, |mailbox, token, before| {
            mailbox.push_new(&mut held, token, before, lane, is_local)
        });
        drop(held);
        if self.own_scheduler().ready.sleepers.want_waking(need) {
            self.unlock_and_wake(need);
        }
    }

    #[cold]
    #[inline(never)]
    fn schedule_with_care(self) {
        self.schedule().fire();
    }

    #[cold]
    #[inline(never)]
    fn unlock_and_wake(self, need: Need) {
        let wake = self.wake_for(need);
        drop(self);
        wake.fire();
    }
}

impl<'a> Locked<'a> {
    /// Queues the token, which was `before` at rest.
    pub(in crate::kernel) fn push(
        &mut self,
        token: Token<'_>,
        before: Place,
        lane: Priority,
        rouse: Rouse,
    ) -> Wake {
        // A runner that has just given the token back has made its own shard the home.
        let (shard, is_local) = match rouse {
            Rouse::Sleeper => self.shard_for_new_work(),
            Rouse::Helper | Rouse::Nobody => (self.home_shard(), false),
        };
        let mut held = self.own_scheduler().lock_listed(shard, lane);
        let need = if rouse == Rouse::Sleeper {
            self.push_new(&mut held, token, before, lane, is_local)
        } else {
            let is_outranked = self.own_scheduler().ready.has(bits::outranking(lane));
            let comes_next = shard.length() == 0 && !is_outranked;
            held.push(token, before, lane);
            if rouse == Rouse::Nobody && comes_next { Need::Nobody } else { Need::Routine }
        };
        drop(held);
        self.wake_for(need)
    }

    /// Queues a token for new work, which `is_local` if the shard's own worker has made it.
    #[inline(always)]
    fn push_new(
        &mut self,
        shard: &mut ShardHeld<'_>,
        mut token: Token<'_>,
        before: Place,
        lane: Priority,
        is_local: bool,
    ) -> Need {
        if is_local {
            let number = shard.owner().number;
            let has_moved = core::mem::replace(&mut *self.home, number) != number;
            token.set_traffic(Traffic::Plain);
            shard.push_as(token, before, lane, Traffic::Plain);
            // A rare post out of this worker's own circle may well be its last before it blocks.
            return if has_moved && shard.note_arrival() { Need::Prompt } else { Need::Routine };
        }
        let traffic = token.note_outside_post(self.own_scheduler().ready.shards.linger);
        shard.push_as(token, before, lane, traffic);
        let is_routine = traffic == Traffic::Stream && shard.owner().is_attended();
        if is_routine { Need::Routine } else { Need::Prompt }
    }

    /// The caller's own, if it is a worker of this mailbox's dispatcher, and whether it is.
    #[inline(always)]
    fn shard_for_new_work(&self) -> (&'a Shard, bool) {
        match self.own_scheduler().shard_of_caller() {
            Some(own) => (self.unbind(own), true),
            None => (self.home_shard(), false),
        }
    }

    #[inline(always)]
    fn home_shard(&self) -> &'a Shard {
        self.unbind(self.own_scheduler().ready.shards.get(*self.home))
    }

    /// Lets one of its dispatcher's shards be locked while the mailbox is changed.
    #[allow(unsafe_code)]
    #[inline(always)]
    fn unbind(&self, shard: &Shard) -> &'a Shard {
        // SAFETY: a locked mailbox that has a token keeps its scheduler, and so the shards. This
        // file uses the result only before it unlocks, and replaces no scheduler.
        unsafe { &*core::ptr::from_ref(shard) }
    }

    #[inline]
    fn wake_for(&self, need: Need) -> Wake {
        let scheduler = self.own_scheduler();
        let wanted = scheduler.ready.sleepers.want_waking(need);
        Wake::owed_if(wanted && self.nest(&scheduler.ready).claim_for(need), scheduler)
    }

    /// Has `remove` look for the token in `lane`. One that it finds is counted as expecting.
    pub(in crate::kernel) fn pull(
        &self,
        lane: Priority,
        remove: impl FnOnce(&mut Lanes) -> Option<Token<'a>>,
    ) -> Option<Token<'a>> {
        let mut ready = self.nest(&self.own_scheduler().ready);
        let mut shard = ready.nest(self.home_shard());
        let token = shard.remove(remove)?;
        // Or its bit would end a turn that nothing outranks.
        ready.strike_off_if_empty(&mut shard, lane);
        count_move(&mut shard.expecting, Place::Out, Place::Expecting);
        Some(token)
    }

    /// Counts a move from one way of resting to the other.
    pub(in crate::kernel) fn count_rest(&self, from: Place, to: Place, rouse: Rouse) -> Wake {
        let scheduler = self.own_scheduler();
        let (shard, _) = self.shard_for_new_work();
        let mut held = shard.lock();
        count_move(&mut held.expecting, from, to);
        // A pass reports for itself as it ends.
        let is_unreported = !shard.is_attended() && scheduler.is_watched();
        drop(held);
        match is_unreported {
            true => Wake::if_idle(scheduler, &mut self.nest(&scheduler.ready), rouse),
            false => Wake::NONE,
        }
    }
}

impl Scheduler {
    /// Locks `shard`, inside a mailbox's lock, with `lane` listed.
    #[inline]
    fn lock_listed<'a>(&self, shard: &'a Shard, lane: Priority) -> Guard<'a, &'a Shard> {
        let held = shard.lock();
        if held.is_listed(lane) {
            return held;
        }
        drop(held);
        let mut ready = self.ready.lock();
        let mut held = ready.nest(shard);
        ready.list(&mut held, lane);
        Guard::from_parts(held, ready.into_section())
    }
}
