//! The ready queue: which mailboxes wait for a turn, and what else a pass must see to.
//!
//! Its lock also guards the count of sleepers, so that no wake-up is lost, and the count of what is
//! running or owed, so that idleness is exact. A byte sums it up for those who do not hold the
//! lock. That byte is changed only under the lock, and has a lane's bit exactly while the lane has
//! a token.

use core::num::NonZeroU8;

use super::lifecycle::shutdown::Activity;
use super::sleep::{Runners, SleeperCount, Sleepers};
use super::token::{Lanes, Token};
use crate::features::*;
use crate::options::Priority;
use crate::sync::CacheLine;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::{Guard, Held, Lock, Lockable};

const DEFAULT_TURN: u8 = 32;

/// The bits of the summary. Among those that are work, a lower one outranks a higher.
pub(super) mod bits {
    use crate::features::PLATFORM;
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

    const LANES: u8 = lane(Priority::High) | lane(Priority::Normal) | lane(Priority::Low);
    // Without `platform` no other bit is ever set, which saves masking them.
    pub(crate) const ANY_LANE: u8 = if PLATFORM { LANES } else { u8::MAX };
    pub(crate) const WORK: u8 = if PLATFORM { SERVICE | SWEEP | LANES } else { u8::MAX };

    #[inline(always)]
    pub(crate) const fn lane(lane: Priority) -> u8 {
        4 << lane as u8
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
    pub(super) runners: IfHost<Runners>,
}

#[repr(C)]
pub(crate) struct State {
    pub(super) lanes: Lanes,
    pub(super) sleeper_count: IfHost<SleeperCount>,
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
                lanes: Lanes::EMPTY,
                sleeper_count: Optional::new(SleeperCount::NONE),
                activity: Optional::new(Activity::NEW),
            };
            Self {
                state: Lock::new(state),
                _read_by_every_runner: CacheLine,
                summary: AtomicU8::new(0),
                turn_offset: AtomicU8::new(0),
                sleepers: Sleepers::none(),
                runners: optional!(HOST, Runners::one()),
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
        self.has(bits::WORK)
    }

    pub(super) fn set_turn(&self, messages: NonZeroU8) {
        self.turn_offset.store(messages.get().wrapping_sub(DEFAULT_TURN), Relaxed);
    }

    #[inline(always)]
    pub(super) fn turn(&self) -> usize {
        self.turn_offset.load(Relaxed).wrapping_add(DEFAULT_TURN).into()
    }
}

impl<'a> Ready<'a> {
    #[inline(always)]
    pub(super) fn push(&mut self, token: Token<'_>, lane: Priority) {
        self.lanes.push(token, lane);
        self.raise(bits::lane(lane));
    }

    /// Takes the first token of the highest lane.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Token<'a>, Priority)> {
        let summary = self.owner().summary();
        let lane = match u32::from(summary & bits::ANY_LANE).trailing_zeros() {
            2 => Priority::High,
            3 => Priority::Normal,
            4 => Priority::Low,
            _ => return None,
        };
        debug_assert!(!self.lanes.is_empty(lane));
        let (token, was_last) = self.lanes.pop(lane)?;
        if was_last {
            self.owner().summary.store(summary ^ bits::lane(lane), Relaxed);
        }
        Some((token, lane))
    }

    #[inline(always)]
    pub(super) fn lower_if_empty(&mut self, lane: Priority) {
        if self.lanes.is_empty(lane) {
            self.lower(bits::lane(lane));
        }
    }

    #[inline(always)]
    pub(super) fn raise(&mut self, bits: u8) {
        let summary = self.owner().summary();
        // Where there are caches, a needless store would take the line from every runner.
        if !HOST || summary & bits != bits {
            self.owner().summary.store(summary | bits, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn lower(&mut self, bits: u8) {
        self.replace(bits, 0);
    }

    #[inline(always)]
    pub(super) fn replace(&mut self, old: u8, new: u8) {
        self.owner().summary.store(self.owner().summary() & !old | new, Relaxed);
    }
}
