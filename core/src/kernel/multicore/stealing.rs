//! When a worker takes a token from another's shard.
//!
//! Moving a token to another CPU costs more than several quick turns do. So a thief leaves a shard
//! alone unless its tokens would wait longer than that: nobody attends it, its runner has begun no
//! turn since the last look, or it has a backlog of slow ones. It takes one token at a time, whose
//! mailbox, and what that posts to, then stay with the thief.

use super::shard::Shard;
use super::shards::{MOST_SHARDS, Shards};
use crate::time::Instant;

/// Turns that take longer than this are worth sharing.
const SLOW_TURN_NANOS: u32 = 500;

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
    /// Set by any look which finds that another runner has begun a turn.
    pub(super) saw_progress: bool,
}

impl Thief {
    pub(super) fn new(own: u8) -> Self {
        let sightings = [Sighting::default(); MOST_SHARDS];
        Self { sightings, last_victim: own, saw_progress: false }
    }

    /// A shard to take a token from. If `is_eager`, any will do that has one.
    pub(super) fn look<'a>(
        &mut self,
        shards: &'a Shards,
        own: &Shard,
        now: Instant,
        is_eager: bool,
    ) -> Option<&'a Shard> {
        let last = self.last_victim;
        let later = shards.in_use().filter(|shard| shard.number > last);
        let earlier = shards.in_use().take_while(|shard| shard.number <= last);
        let victim = later.chain(earlier).find(|shard| {
            shard.number != own.number
                && (self.needs_help(shard, own, now) || is_eager && shard.length() > 0)
        })?;
        self.last_victim = victim.number;
        Some(victim)
    }

    fn needs_help(&mut self, shard: &Shard, own: &Shard, now: Instant) -> bool {
        let sighting = Sighting { progress: shard.progress(), time: now.as_nanos() as u32 };
        let before = core::mem::replace(&mut self.sightings[usize::from(shard.number)], sighting);
        let turns = sighting.progress.wrapping_sub(before.progress);
        self.saw_progress |= turns > 0;
        let is_slow = sighting.time.wrapping_sub(before.time) / SLOW_TURN_NANOS > turns;
        match shard.length() {
            0 => false,
            length => turns == 0 || !shard.is_attended() || is_slow && length > own.length() + 1,
        }
    }
}
