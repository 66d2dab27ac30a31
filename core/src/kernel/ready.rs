//! The ready queue: which mailboxes wait for a turn, and what else a pass must see to.
//!
//! Its lock also guards the count of sleepers, so that no wake-up is lost, and shutdown's phase. A
//! byte sums it up for those who do not hold the lock, and is changed only under it.
//!
//! Where the tokens are is up to `build`. The small build keeps them under this lock, and has a
//! lane's bit in the summary exactly while the lane has a token. The multicore build keeps them in
//! shards, and has the bit while any shard may have one.

use core::num::NonZeroU8;

use super::build::{Queued, Shards, SleeperCount, Sleepers};
use super::lifecycle::shutdown::Activity;
use crate::features::*;
use crate::sync::CacheLine;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::{Guard, Held, Lock, Lockable};

const DEFAULT_TURN: u8 = 32;

/// The bits of the summary. Among those that are work, a lower one outranks a higher.
pub(super) mod bits {
    use crate::features::{HOST, PLATFORM};
    use crate::options::Priority;

    /// Turns are to end, and a pass is to look at the clock.
    pub(crate) const SERVICE: u8 = 1;
    /// Shutdown has entered a phase that the mailboxes have yet to be told of.
    pub(crate) const SWEEP: u8 = 2;
    /// No alarm is set for the earliest deadline, so runners read the clock between calls.
    pub(crate) const UNWATCHED: u8 = 32;
    /// The backend has yet to be told of the earliest deadline. It is raised with `UNWATCHED`.
    pub(crate) const UNTOLD: u8 = 128;
    /// The dispatcher has been nudged at least once, so an alarm can be relied on to do that.
    #[cfg(feature = "platform")]
    pub(crate) const NUDGED: u8 = 64;
    /// Not of the summary, but of a deadline's rank: the clock is to be read after every turn. A
    /// request's time limit goes without, since that would be a third of what a request costs.
    pub(crate) const EVERY_TURN: u8 = if HOST { UNWATCHED } else { 0 };

    const LANES: u8 = lane(Priority::High) | lane(Priority::Normal) | lane(Priority::Low);
    // Without `platform` no other bit is ever set, which saves masking them.
    const ANY_LANE: u8 = if PLATFORM { LANES } else { u8::MAX };
    pub(crate) const WORK: u8 = if PLATFORM { SERVICE | SWEEP | LANES } else { u8::MAX };
    /// The bits that mean work with no need to look at a shard.
    pub(crate) const SURE_WORK: u8 = if HOST { SERVICE | SWEEP } else { WORK };

    #[inline(always)]
    pub(crate) const fn lane(lane: Priority) -> u8 {
        4 << lane as u8
    }

    /// The bits that end a turn in `lane`.
    #[inline(always)]
    pub(crate) const fn outranking(lane: Priority) -> u8 {
        self::lane(lane) - 1
    }

    #[cfg(feature = "host")]
    #[inline(always)]
    pub(crate) const fn has_several_lanes(summary: u8) -> bool {
        (summary & LANES).count_ones() > 1
    }

    /// The highest lane that has its bit in `summary`.
    #[inline(always)]
    pub(crate) const fn highest_lane(summary: u8) -> Option<Priority> {
        match ((summary & ANY_LANE) as u32).trailing_zeros() {
            2 => Some(Priority::High),
            3 => Some(Priority::Normal),
            4 => Some(Priority::Low),
            _ => None,
        }
    }
}

#[repr(C)]
pub(crate) struct ReadyQueue {
    state: Lock<State>,
    _read_by_every_runner: CacheLine,
    summary: AtomicU8,
    /// The length of a turn less the default, so that a new dispatcher is all zeros.
    turn_offset: AtomicU8,
    pub(super) sleepers: Sleepers,
    pub(super) shards: Shards,
}

#[repr(C)]
pub(crate) struct State {
    pub(super) queued: Queued,
    pub(super) sleeper_count: SleeperCount,
    pub(super) activity: IfLifecycle<Activity>,
}

/// Proves that the ready queue is locked.
pub(super) type Ready<'a> = Held<'a, &'a ReadyQueue>;
pub(super) type ReadyGuard<'a> = Guard<'a, &'a ReadyQueue>;

impl<'a> Lockable<'a> for &'a ReadyQueue {
    type Value = State;

    #[inline(always)]
    fn as_lock(self) -> &'a Lock<State> {
        &self.state
    }
}

impl ReadyQueue {
    const_fn! {
        pub(super) const fn new() -> Self {
            let state = State {
                queued: Queued::EMPTY,
                sleeper_count: SleeperCount::NONE,
                activity: Optional::new(Activity::NEW),
            };
            Self {
                state: Lock::new(state),
                _read_by_every_runner: CacheLine,
                summary: AtomicU8::new(0),
                turn_offset: AtomicU8::new(0),
                sleepers: Sleepers::none(),
                shards: Shards::one(),
            }
        }
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> ReadyGuard<'_> {
        Guard::new(self)
    }

    #[inline(always)]
    pub(super) fn summary(&self) -> u8 {
        self.summary.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn has(&self, bits: u8) -> bool {
        self.summary() & bits != 0
    }

    #[inline(always)]
    pub(super) fn has_work(&self) -> bool {
        self.has(bits::SURE_WORK) || self.shards.have_tokens()
    }

    pub(super) fn set_turn(&self, messages: NonZeroU8) {
        self.turn_offset.store(messages.get().wrapping_sub(DEFAULT_TURN), Relaxed);
    }

    #[inline(always)]
    pub(super) fn turn(&self) -> usize {
        self.turn_offset.load(Relaxed).wrapping_add(DEFAULT_TURN).into()
    }
}

impl Ready<'_> {
    #[inline(always)]
    pub(super) fn raise(&mut self, bits: u8) {
        let summary = self.owner().summary();
        // Where there are caches, a needless store would take the line from every runner.
        if !HOST || summary & bits != bits {
            self.set_summary(summary | bits);
        }
    }

    #[inline(always)]
    pub(super) fn lower(&mut self, bits: u8) {
        self.replace(bits, 0);
    }

    #[inline(always)]
    pub(super) fn replace(&mut self, old: u8, new: u8) {
        self.set_summary(self.owner().summary() & !old | new);
    }

    #[inline(always)]
    pub(super) fn set_summary(&mut self, summary: u8) {
        self.owner().summary.store(summary, Relaxed);
    }
}
