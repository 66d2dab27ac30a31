//! One runner's share of the ready queue: three lanes under a lock that others seldom take.
//!
//! A shard counts what idleness depends on under that lock: its tokens, the passes that run on it,
//! and its part of the mailboxes that expect work. The first two can be read with no lock, as a
//! hint.

use super::batching::Traffic;
use super::samples::Samples;
use crate::kernel::ready::bits;
use crate::kernel::token::{Lanes, Place, Token, count_move};
use crate::options::Priority;
use crate::sync::CacheLine;
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::{Guard, Held, Lock, Lockable};

#[repr(C)]
pub(crate) struct Shard {
    _written_for_turns: CacheLine,
    state: Lock<State>,
    length: AtomicU32,
    /// How many of those tokens are of mailboxes that a stream of posts feeds.
    streams: AtomicU32,
    /// It wraps, and tells a thief how fast the shard's runner gets on.
    progress: AtomicU32,
    passes: AtomicU32,

    _seldom_written: CacheLine,
    pub(super) number: u8,
    pub(super) samples: Samples,
}

pub(crate) struct State {
    lanes: Lanes,
    /// Its part of the count that [`count_move`] keeps.
    pub(super) expecting: usize,
    /// The summary's bit for each lane that may take tokens. `shards` changes it.
    pub(super) listed: u8,
    /// The progress when its worker last posted to a mailbox that had been another's.
    last_arrival: u32,
}

/// Proves that a shard is locked.
pub(super) type ShardHeld<'a> = Held<'a, &'a Shard>;

impl<'a> Lockable<'a> for &'a Shard {
    type Value = State;

    #[inline(always)]
    fn as_lock(self) -> &'a Lock<State> {
        &self.state
    }
}

/// For a count that one writer at a time changes, so that it needs no atomic addition.
#[inline(always)]
fn add(count: &AtomicU32, change: i32) {
    count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
}

impl Shard {
    const_fn! {
        pub(crate) const fn new(number: u8) -> Self {
            Self {
                _written_for_turns: CacheLine,
                state: Lock::new(State { lanes: Lanes::EMPTY, expecting: 0, listed: 0, last_arrival: 0 }),
                length: AtomicU32::new(0),
                streams: AtomicU32::new(0),
                progress: AtomicU32::new(0),
                passes: AtomicU32::new(0),
                _seldom_written: CacheLine,
                number,
                samples: Samples::new(),
            }
        }
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Guard<'_, &Self> {
        Guard::promptly(self)
    }

    /// Locks it, if that is free and `lane` is listed.
    #[inline(always)]
    pub(super) fn try_lock_for(&self, lane: Priority) -> Option<Guard<'_, &Self>> {
        Guard::try_new(self).filter(|shard| shard.is_listed(lane))
    }

    /// How many tokens it has.
    #[inline(always)]
    pub(super) fn length(&self) -> u32 {
        self.length.load(Relaxed)
    }

    /// Whether it has a token that a pause should not hold up.
    #[inline]
    pub(super) fn has_prompt_token(&self) -> bool {
        self.length() > self.streams.load(Relaxed)
    }

    /// Whether a pass runs on it, which will get to its tokens unless a call is slow.
    #[inline(always)]
    pub(super) fn is_attended(&self) -> bool {
        self.passes.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn progress(&self) -> u32 {
        self.progress.load(Relaxed)
    }

    /// For its runner. Several that share it may lose each other's counts, which only invites a
    /// thief.
    #[inline(always)]
    pub(super) fn note_progress(&self, turns: i32) {
        add(&self.progress, turns);
    }
}

impl<'a> ShardHeld<'a> {
    #[inline(always)]
    pub(super) fn is_listed(&self, lane: Priority) -> bool {
        self.listed & bits::lane(lane) != 0
    }

    #[inline(always)]
    pub(super) fn is_empty(&self, lane: Priority) -> bool {
        self.lanes.is_empty(lane)
    }

    #[cfg(feature = "simulation")]
    pub(super) fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// Whether it has a token below a lane that is listed here, and so may be in constant use.
    pub(super) fn has_outranked_token(&self) -> bool {
        let is_outranked = |lane| !self.is_empty(lane) && self.listed & bits::outranking(lane) != 0;
        is_outranked(Priority::Normal) || is_outranked(Priority::Low)
    }

    /// Queues a token that was `before` at rest, in a lane that is listed.
    #[inline]
    pub(super) fn push(&mut self, token: Token<'_>, before: Place, lane: Priority) {
        let traffic = token.traffic();
        self.push_as(token, before, lane, traffic);
    }

    /// The same, for a caller that knows its traffic, which stays so while it is queued.
    #[inline(always)]
    pub(super) fn push_as(
        &mut self,
        token: Token<'_>,
        before: Place,
        lane: Priority,
        traffic: Traffic,
    ) {
        debug_assert!(self.is_listed(lane) && token.traffic() == traffic);
        count_move(&mut self.expecting, before, Place::Out);
        self.lanes.push(token, lane);
        self.count(traffic, 1);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self, lane: Priority) -> Option<Token<'a>> {
        self.remove(|lanes| lanes.pop(lane).map(|(token, _)| token))
    }

    #[inline(always)]
    pub(super) fn remove<'t>(
        &mut self,
        remove: impl FnOnce(&mut Lanes) -> Option<Token<'t>>,
    ) -> Option<Token<'t>> {
        let token = remove(&mut self.lanes)?;
        self.count(token.traffic(), -1);
        Some(token)
    }

    #[inline(always)]
    fn count(&mut self, traffic: Traffic, change: i32) {
        add(&self.owner().length, change);
        if traffic == Traffic::Stream {
            add(&self.owner().streams, change);
        }
    }

    /// Notes that its worker has taken a mailbox over by posting to it, and returns whether that is
    /// rare.
    #[inline(always)]
    pub(super) fn note_arrival(&mut self) -> bool {
        const RARE_TURNS: u32 = 1000;

        let progress = self.owner().progress();
        progress.wrapping_sub(core::mem::replace(&mut self.last_arrival, progress)) > RARE_TURNS
    }

    #[inline]
    pub(super) fn begin_pass(&mut self) {
        add(&self.owner().passes, 1);
    }

    #[inline]
    pub(super) fn end_pass(&mut self) {
        add(&self.owner().passes, -1);
    }
}
