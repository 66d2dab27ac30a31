//! Which shard a token goes to, and whether that wakes anybody: the ready queue's half of each of a
//! token's moves.
//!
//! What a worker's handler posts goes to that worker's shard, whose cache has the message. Any other
//! token goes to the shard of the mailbox's last runner, whose cache has the handler.

use super::batching::Traffic;
use super::shard::{Shard, ShardHeld};
use super::sleepers::Need;
use crate::kernel::header::Locked;
use crate::kernel::ready::bits;
use crate::kernel::sleep::{Rouse, Wake};
use crate::kernel::token::{Lanes, Place, Token, count_move};
use crate::options::Priority;

/// A token on its way into a lane.
struct Entry<'t> {
    token: Token<'t>,
    before: Place,
    lane: Priority,
    traffic: Traffic,
}

impl Entry<'_> {
    #[inline(always)]
    fn push_to(self, shard: &mut ShardHeld<'_>) {
        count_move(&mut shard.expecting, self.before, Place::Out);
        shard.push(self.token, self.lane, self.traffic);
    }
}

impl<'a> Locked<'a> {
    /// Queues the token, which was `before` at rest.
    #[inline(always)]
    pub(in crate::kernel) fn push(
        &mut self,
        mut token: Token<'_>,
        before: Place,
        lane: Priority,
        rouse: Rouse,
    ) -> Wake {
        if rouse != Rouse::Sleeper {
            let traffic = token.traffic();
            return self.push_back(Entry { token, before, lane, traffic }, rouse);
        }
        let scheduler = self.own_scheduler();
        let Some(shard) = scheduler.shard_of_caller() else {
            let traffic = token.note_outside_post(scheduler.ready.shards.linger);
            let home = self.home_shard();
            let is_routine = traffic == Traffic::Stream;
            return self.push_to(home, Entry { token, before, lane, traffic }, || {
                if is_routine && home.is_attended() { Need::Routine } else { Need::Prompt }
            });
        };
        token.set_traffic(Traffic::Plain);
        let (entry, number) =
            (Entry { token, before, lane, traffic: Traffic::Plain }, shard.number);
        let wake = self.push_to(shard, entry, || Need::Routine);
        *self.home = number;
        wake
    }

    /// For a runner that has just given the token back, and so has made its own shard the home.
    #[inline(never)]
    fn push_back(&self, entry: Entry<'_>, rouse: Rouse) -> Wake {
        let (home, ready, lane) = (self.home_shard(), &self.own_scheduler().ready, entry.lane);
        self.push_to(home, entry, || {
            let comes_next = home.length() <= 1 && !ready.has(bits::outranking(lane));
            if rouse == Rouse::Nobody && comes_next { Need::Nobody } else { Need::Routine }
        })
    }

    #[inline(always)]
    fn home_shard(&self) -> &Shard {
        self.own_scheduler().ready.shards.get(*self.home)
    }

    #[inline(always)]
    fn push_to(&self, shard: &Shard, entry: Entry<'_>, need: impl FnOnce() -> Need) -> Wake {
        let mut held = shard.lock();
        if !held.is_listed(entry.lane) {
            drop(held);
            self.list_and_push(shard, entry.token, entry.before, entry.lane);
            return self.wake_for(need());
        }
        entry.push_to(&mut held);
        let need = need();
        drop(held);
        match self.own_scheduler().ready.sleepers.want_waking(need) {
            true => self.wake_for(need),
            false => Wake::NONE,
        }
    }

    #[cold]
    fn list_and_push(&self, shard: &Shard, token: Token<'_>, before: Place, lane: Priority) {
        let mut ready = self.nest(&self.own_scheduler().ready);
        let (mut shard, traffic) = (ready.nest(shard), token.traffic());
        ready.list(&mut shard, lane);
        Entry { token, before, lane, traffic }.push_to(&mut shard);
    }

    #[cold]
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
        let shard = scheduler.shard_of_caller().unwrap_or_else(|| self.home_shard());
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
