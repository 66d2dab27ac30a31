//! What a turn does so as not to slow down posters on other CPUs.
//!
//! Each look at the tail, and each end of a turn, takes the posters' cache line from them, and a
//! post that finds the token resting takes several. So a runner that keeps up with its posters
//! message by message holds them to a fraction of their speed. It does better to wait a little, but
//! only while its shard has nothing for it but other such streams.

use super::shard::Shard;
use crate::kernel::token::Token;
use crate::kernel::turn::Turn;
use crate::sync::Count;
use crate::sync::atomic::Ordering::Relaxed;

/// A batch below this may be worth a pause.
const SHORT_BATCH: usize = 64;
/// How many turns may follow the first before they are all booked.
const RENEWALS: u8 = 15;
/// What a pause counts for in the shard's progress, so that no thief takes it for a slow call.
const TURNS_IN_A_PAUSE: i32 = 16;

/// Where a mailbox's messages have been coming from. Its token's holder says, and whoever queues
/// the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    /// From a worker of its dispatcher, or from anywhere if runners never linger.
    Plain = 0,
    /// From another thread, one at a time.
    Outside = 1,
    /// From another thread, so fast that its last turn found several.
    Stream = 2,
}

impl Token<'_> {
    #[inline(always)]
    pub(super) fn traffic(&self) -> Traffic {
        match self.header().cursor.traffic.load(Relaxed) {
            0 => Traffic::Plain,
            2 => Traffic::Stream,
            _ => Traffic::Outside,
        }
    }

    #[inline(always)]
    pub(super) fn set_traffic(&mut self, traffic: Traffic) {
        self.header().cursor.traffic.store(traffic as u8, Relaxed);
    }

    /// For a token that is queued by a thread that is no worker of its dispatcher.
    #[inline(always)]
    pub(super) fn note_outside_post(&mut self, linger: u32) -> Traffic {
        let traffic = match self.traffic() {
            _ if linger == 0 => Traffic::Plain,
            Traffic::Stream => Traffic::Stream,
            _ => Traffic::Outside,
        };
        self.set_traffic(traffic);
        traffic
    }
}

pub(super) struct Batching {
    /// The longest that any one wait may be. Zero switches waiting off.
    spins: u32,
    /// What this turn has shown it to be.
    pub(super) traffic: Traffic,
    /// What one more turn adds to the budget.
    turn: u8,
    /// How many more there may be.
    renewals: u8,
}

impl Batching {
    #[inline]
    pub(super) fn new(linger: u32, traffic: Traffic, turn: usize) -> Self {
        // A turn of one message is a single step.
        let renewals = if linger > 0 && turn > 1 { RENEWALS } else { 0 };
        let (spins, traffic) = match traffic {
            Traffic::Plain => (0, Traffic::Plain),
            Traffic::Outside | Traffic::Stream => (linger, Traffic::Outside),
        };
        Self { spins, traffic, turn: turn as u8, renewals }
    }
}

impl Turn<'_> {
    /// Starts another turn at once, if the token would come straight back anyway.
    #[inline(never)]
    pub(super) fn renew(&mut self) -> bool {
        if self.pace.batching.renewals == 0 {
            return false;
        }
        self.look_at_clock_afresh();
        // A batch has queued its own token.
        let own = u32::from(self.token.is_none());
        let queued: u32 = self.scheduler.ready.shards.in_use().map(Shard::length).sum();
        if queued > own || self.is_outranked() {
            return false;
        }
        self.pace.shard.note_progress(i32::from(self.token.is_some()));
        self.pace.batching.renewals -= 1;
        self.budget = self.tally.taken + usize::from(self.pace.batching.turn);
        true
    }

    pub(super) fn may_find_more(&self) -> bool {
        self.pace.batching.spins > 0
            || self.header.attention.get() != 0
            || self.token.as_ref().is_none_or(|token| token.waiting() > 0)
    }

    /// The fewest messages that are no short batch. A small mailbox would fill during a pause, and
    /// stop its posters.
    pub(super) fn batch_worth_taking(&self) -> Count {
        let short = if self.pace.batching.spins > 0 { SHORT_BATCH } else { 0 };
        short.min(self.header.capacity() / 8).max(1) as Count
    }

    /// Waits a little for more messages, where that pays, and returns the tail.
    #[inline]
    pub(super) fn wait_for_batch(&mut self, head: Count) -> Count {
        let tail = self.header.published();
        if self.pace.batching.spins == 0 {
            return tail;
        }
        let tail = match tail.wrapping_sub(head) {
            0 => self.linger(head),
            waiting if waiting < self.batch_worth_taking() => self.gather(tail),
            _ => tail,
        };
        if tail.wrapping_sub(head) > 1 {
            self.pace.batching.traffic = Traffic::Stream;
        }
        tail
    }

    /// Watches an empty mailbox, for as long as there is nothing else to do.
    fn linger(&self, head: Count) -> Count {
        let is_done = || {
            self.header.published() != head || self.pace.shard.length() > 0 || self.is_disturbed()
        };
        if !is_done() {
            self.scheduler.spin_until(self.pace.batching.spins, is_done);
        }
        self.header.published()
    }

    /// Looks away while a batch forms. That pays only if posts keep coming all the while: a poster
    /// that waits for answers is merely held up. So each pause in vain doubles the gap before the
    /// next, up to 128 short batches.
    fn gather(&self, tail: Count) -> Count {
        if self.pace.shard.has_prompt_token() {
            return tail;
        }
        let counter = &self.header.cursor.short_batches;
        let short_batches = counter.load(Relaxed);
        let next = short_batches.wrapping_add(1);
        counter.store(next, Relaxed);
        if short_batches != 0 && !short_batches.is_power_of_two() {
            return tail;
        }
        let Some(halfway) = self.pause().filter(|halfway| *halfway != tail) else {
            return self.header.published();
        };
        let tail = self.pause().unwrap_or_else(|| self.header.published());
        if tail != halfway {
            counter.store(0, Relaxed);
        }
        tail
    }

    /// Returns the tail, unless it was cut short.
    fn pause(&self) -> Option<Count> {
        self.pace.shard.note_progress(TURNS_IN_A_PAUSE);
        let is_done = || self.pace.shard.has_prompt_token() || self.is_disturbed();
        let was_cut_short = self.scheduler.spin_until(self.pace.batching.spins, is_done);
        (!was_cut_short).then(|| self.header.published())
    }

    #[inline]
    fn is_disturbed(&self) -> bool {
        self.is_outranked() || self.header.attention.get() != 0
    }
}
