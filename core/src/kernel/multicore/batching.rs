//! What a turn does so as not to slow down posters on other CPUs.
//!
//! Each look at the tail, and each end of a turn, takes the posters' cache line from them, and a
//! post that finds the token resting takes several. So a runner that keeps up with its posters
//! message by message holds them to a fraction of their speed. It does better to wait a little.

use crate::kernel::scheduler::Scheduler;
use crate::kernel::token::Token;
use crate::kernel::turn::Turn;
use crate::sync::Count;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::primitives::spin_loop;

/// A batch below this may be worth a pause.
const SHORT_BATCH: usize = 64;
/// Where pauses are in vain, one short batch in this many still gets one.
const RAREST_PAUSE: Count = 512;
/// How many turns may follow the first before they are all booked.
const RENEWALS: u8 = 15;

pub(super) struct Batching {
    /// The longest that any one wait may be. Zero switches everything here off.
    spins: u32,
    /// What one more turn adds to the budget.
    turn: u8,
    /// How many more there may be.
    renewals: u8,
}

impl Batching {
    #[inline]
    pub(super) fn new(spins: u32, turn: usize) -> Self {
        // A turn of one message is a single step.
        let renewals = if spins > 0 && turn > 1 { RENEWALS } else { 0 };
        Self { spins, turn: turn as u8, renewals }
    }
}

impl Turn<'_> {
    /// Starts another turn with the token still in hand, if it would come straight back anyway.
    #[inline(never)]
    pub(super) fn renew(&mut self) -> bool {
        self.may_renew() && !self.scheduler.has_work() && self.extend_budget()
    }

    /// After a concurrent batch, takes the token again if it is next in the ready queue.
    pub(super) fn retake(&mut self) -> bool {
        if !self.may_renew() {
            return false;
        }
        let mut ready = self.scheduler.ready.lock();
        let next =
            !self.is_outranked() && ready.lanes.first(self.lane) == Some(self.header.as_raw());
        if !next || self.header.attention.get() != 0 {
            return false;
        }
        let Some((token, _)) = ready.pop() else { return false };
        self.scheduler.unlock_and_get_help(ready);
        // Other runners may have moved the head past what this one knew of.
        (self.pace.limit, self.pace.tail) = (token.head(), token.head());
        self.token = Some(token);
        self.extend_budget()
    }

    /// Gives the token up for a batch. It goes straight back to the ready queue if that is all that
    /// giving it back under the mailbox's lock would do.
    pub(super) fn pass_token_on(&mut self) {
        // The end of a batch that the mailbox counts will move the token, if a removal wants that.
        if self.tally.is_batch() && self.token.as_ref().is_some_and(|token| token.waiting() > 0) {
            let mut ready = self.scheduler.ready.lock();
            // Whoever asks for attention then takes this lock to look for the token. So either they
            // will find it, or this sees what they asked.
            if let Some(token) = self.token.take_if(|_| self.header.attention.get() == 0) {
                ready.push(token, self.lane);
                return self.scheduler.unlock_and_get_help(ready);
            }
        }
        self.begin_batch(self.header.lock());
    }

    pub(super) fn may_find_more(&self) -> bool {
        self.pace.batching.spins > 0
            || self.header.attention.get() != 0
            || self.token.as_ref().is_some_and(|token| token.waiting() > 0)
    }

    fn may_renew(&mut self) -> bool {
        self.pace.batching.renewals > 0 && {
            self.look_at_clock_afresh();
            true
        }
    }

    fn extend_budget(&mut self) -> bool {
        self.pace.batching.renewals -= 1;
        self.budget = self.tally.taken + usize::from(self.pace.batching.turn);
        true
    }

    /// Waits a little for more messages, where that pays, and returns the tail.
    #[inline]
    pub(super) fn wait_for_batch(&self, token: &Token<'_>, head: Count) -> Count {
        let tail = token.published();
        if self.pace.batching.spins == 0 {
            return tail;
        }
        // A small mailbox would fill, and stop its posters.
        match tail.wrapping_sub(head) as usize {
            0 => self.linger(token, head),
            waiting if waiting < SHORT_BATCH.min(self.header.capacity() / 8) => {
                self.gather(token, tail)
            }
            _ => tail,
        }
    }

    /// Watches an empty mailbox, for as long as there is nothing else to do.
    fn linger(&self, token: &Token<'_>, head: Count) -> Count {
        for _ in 0..self.pace.batching.spins {
            if self.scheduler.has_work() || self.header.attention.get() != 0 {
                break;
            }
            spin_loop();
            let tail = token.published();
            if tail != head {
                return tail;
            }
        }
        head
    }

    /// Looks away while a batch forms. That pays only if posts keep coming all the while: a poster
    /// that waits for answers is merely held up. So each pause in vain makes the next one rarer.
    fn gather(&self, token: &Token<'_>, tail: Count) -> Count {
        let counter = &self.header.cursor.short_batches;
        let short_batches = counter.load(Relaxed);
        counter.store(short_batches.wrapping_add(1), Relaxed);
        if !short_batches.is_power_of_two() && !short_batches.is_multiple_of(RAREST_PAUSE) {
            return tail;
        }
        let halfway = self.pause(token);
        let tail = self.pause(token);
        if tail != halfway {
            counter.store(0, Relaxed);
        }
        tail
    }

    fn pause(&self, token: &Token<'_>) -> Count {
        let undisturbed = |_: &u32| !self.is_outranked() && self.header.attention.get() == 0;
        (0..self.pace.batching.spins).take_while(undisturbed).for_each(|_| spin_loop());
        token.published()
    }
}

impl Scheduler {
    /// Spins until there is work, at most `spins` times, and returns whether there is. Meanwhile
    /// posters leave sleeping runners asleep, so the caller must next poll or prepare to sleep.
    pub fn spin(&self, spins: u32) -> bool {
        self.ready.runners.spinning.fetch_add(1, Relaxed);
        let found = (0..spins).any(|_| {
            spin_loop();
            self.has_work()
        });
        self.ready.runners.spinning.fetch_sub(1, Relaxed);
        found
    }

    /// Says how many runners poll it, from 1 up, and how long each lingers.
    pub(crate) fn set_runners(&mut self, runners: Count, linger: u32) {
        (self.ready.runners.others, self.ready.runners.linger) = (runners - 1, linger);
    }
}
