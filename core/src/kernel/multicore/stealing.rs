//! When a worker takes a token from another's shard.
//!
//! Moving a token to another CPU costs more than several quick turns do. So a thief leaves a shard
//! alone unless its tokens would wait longer than that:
//!
//! - nobody attends it, or its runner has begun hardly a turn since the last look;
//! - it has a backlog of slow turns;
//! - its runner is kept from a token by work of higher priority.
//!
//! A thief takes one token at a time, whose mailbox, and what that posts to, then stay with it.

use super::shard::Shard;
use super::shards::MOST_SHARDS;
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::time::Instant;

/// Turns that take longer than this are worth sharing.
const SLOW_TURN_NANOS: u32 = 500;
/// A token is not worth leaving behind a turn that takes this long.
const LONG_TURN_NANOS: u32 = 20_000;

/// What a shard's progress was, and when, in wrapping nanoseconds.
#[derive(Clone, Copy, Default)]
struct Sighting {
    progress: u32,
    time: u32,
}

pub(super) struct Thief {
    sightings: [Sighting; MOST_SHARDS],
    /// The next look begins after this shard, so that none is passed over for ever.
    last_victim: u8,
    /// How many more tokens that one had, if it had stalled.
    left_behind: u32,
    /// Set by any look which finds that another runner has begun a turn.
    pub(super) saw_progress: bool,
}

impl Thief {
    pub(super) fn new(own: u8) -> Self {
        let sightings = [Sighting::default(); MOST_SHARDS];
        Self { sightings, last_victim: own, left_behind: 0, saw_progress: false }
    }

    /// A shard to take a token from. If `is_eager`, any will do that has one.
    pub(super) fn look<'a>(
        &mut self,
        scheduler: &'a Scheduler,
        own: &Shard,
        now: Instant,
        is_eager: bool,
    ) -> Option<&'a Shard> {
        let (shards, last) = (&scheduler.ready.shards, self.last_victim);
        // This spares other workers their locks while there is only one priority.
        let minds_priority =
            own.length() == 0 && bits::has_several_lanes(scheduler.ready.summary());
        self.left_behind = 0;
        let later = shards.in_use().filter(|shard| shard.number > last);
        let earlier = shards.in_use().take_while(|shard| shard.number <= last);
        let victim = later.chain(earlier).find(|shard| {
            shard.number != own.number
                && (self.needs_help(shard, own, now)
                    || shard.length() > 0
                        && (is_eager || minds_priority && shard.lock().has_outranked_token()))
        })?;
        self.last_victim = victim.number;
        Some(victim)
    }

    /// The last victim again, while it stays stalled. Its tokens have waited longer than the
    /// thief's own, so each is owed a turn before those have another.
    pub(super) fn look_again<'a>(&mut self, scheduler: &'a Scheduler) -> Option<&'a Shard> {
        self.left_behind = self.left_behind.checked_sub(1)?;
        let victim = scheduler.ready.shards.get(self.last_victim);
        if victim.progress() != self.sightings[usize::from(victim.number)].progress {
            self.left_behind = 0;
            return None;
        }
        Some(victim)
    }

    /// Whether [`look_again`](Self::look_again) may find anything.
    pub(super) fn has_left_some(&self) -> bool {
        self.left_behind > 0
    }

    fn needs_help(&mut self, shard: &Shard, own: &Shard, now: Instant) -> bool {
        let sighting = Sighting { progress: shard.progress(), time: now.as_nanos() as u32 };
        let before = core::mem::replace(&mut self.sightings[usize::from(shard.number)], sighting);
        let turns = sighting.progress.wrapping_sub(before.progress);
        self.saw_progress |= turns > 0;
        let elapsed = sighting.time.wrapping_sub(before.time);
        let has_stalled = elapsed / LONG_TURN_NANOS >= turns || !shard.is_attended();
        let (is_slow, length) = (elapsed / SLOW_TURN_NANOS > turns, shard.length());
        if has_stalled {
            self.left_behind = length.saturating_sub(1);
        }
        has_stalled && length > 0 || is_slow && length > own.length() + 1
    }
}
