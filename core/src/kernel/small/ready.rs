//! The ready queue as three lanes under its own lock, and a flag for a sleeper.

use crate::features::{Optional, PLATFORM};
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::ready::{Ready, bits};
use crate::kernel::sleep::{Rouse, SLEEPING, Wake};
use crate::kernel::token::{Lanes, Place, Token};
use crate::options::Priority;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;

pub(in crate::kernel) type Queued = Lanes;

/// Whether a runner has prepared to sleep, and nobody has set out to wake it. It is changed only
/// under the ready queue's lock, and kept beside that to use a microcontroller's spare byte.
pub(in crate::kernel) struct Sleepers(Optional<AtomicBool, { PLATFORM as usize }>);

/// This build counts no further than the one in [`Sleepers`].
pub(in crate::kernel) struct SleeperCount;

/// This build has none, so they hold nothing and run nothing.
pub(in crate::kernel) struct Shards;

impl Sleepers {
    const_fn! {
        pub(in crate::kernel) const fn none() -> Self {
            Self(optional!(PLATFORM, AtomicBool::new(false)))
        }
    }
}

impl SleeperCount {
    pub(in crate::kernel) const NONE: Self = Self;
}

impl Shards {
    pub(in crate::kernel) const fn one() -> Self {
        Self
    }

    #[inline(always)]
    pub(in crate::kernel) fn have_tokens(&self) -> bool {
        false
    }

    #[inline(always)]
    pub(in crate::kernel) fn have_runners(&self) -> bool {
        false
    }
}

impl<'a> Ready<'a> {
    /// Takes the first token of the highest lane.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Token<'a>, Priority)> {
        let summary = self.owner().summary();
        let lane = bits::highest_lane(summary)?;
        debug_assert!(!self.queued.is_empty(lane));
        let (token, was_last) = self.queued.pop(lane)?;
        if was_last {
            self.set_summary(summary ^ bits::lane(lane));
        }
        Some((token, lane))
    }

    #[inline(always)]
    pub(in crate::kernel) fn add_up_quiet_shards(&self, expecting: usize) -> Option<usize> {
        Some(expecting)
    }

    #[cfg(feature = "lifecycle")]
    #[inline(always)]
    pub(in crate::kernel) fn publish_shutdown(&mut self) {}

    #[cfg(feature = "platform")]
    #[inline(always)]
    pub(in crate::kernel) fn prevents_sleep(&mut self) -> bool {
        self.owner().has_work()
    }

    #[cfg(feature = "platform")]
    #[inline(always)]
    pub(in crate::kernel) fn add_sleeper(&mut self) {
        SLEEPING.link(&());
        self.owner().sleepers.0.store(true, Relaxed);
    }

    /// Returns whether there was a sleeper. The caller must wake it.
    #[inline(always)]
    pub(in crate::kernel) fn claim_sleeper(&mut self) -> bool {
        let any = self.owner().sleepers.0.get();
        let any = any.filter(|any| SLEEPING.get(&()).is_some() && any.load(Relaxed));
        any.inspect(|any| any.store(false, Relaxed)).is_some()
    }

    #[inline(always)]
    pub(in crate::kernel) fn claim_helper(&mut self) -> bool {
        self.claim_sleeper()
    }

    #[inline(always)]
    pub(in crate::kernel) fn note_deadline_unwatched(&mut self) {}
}

impl MailboxGuard<'_> {
    /// For a post that has found the token resting.
    #[inline(always)]
    pub(in crate::kernel) fn schedule_and_wake(self) {
        self.schedule().fire();
    }
}

/// The ready queue's half of each of a token's moves.
impl<'a> Locked<'a> {
    /// Queues the token, which was `before` at rest.
    #[inline(always)]
    pub(in crate::kernel) fn push(
        &mut self,
        token: Token<'_>,
        before: Place,
        lane: Priority,
        rouse: Rouse,
    ) -> Wake {
        let scheduler = self.own_scheduler();
        let mut ready = self.nest(&scheduler.ready);
        ready.count_move(before, Place::Out);
        ready.queued.push(token, lane);
        ready.raise(bits::lane(lane));
        Wake::for_work(scheduler, &mut ready, rouse)
    }

    /// Has `remove` look for the token in `lane`. One that it finds is counted as expecting.
    #[inline(always)]
    pub(in crate::kernel) fn pull(
        &self,
        lane: Priority,
        remove: impl FnOnce(&mut Lanes) -> Option<Token<'a>>,
    ) -> Option<Token<'a>> {
        let mut ready = self.nest(&self.own_scheduler().ready);
        let token = remove(&mut ready.queued)?;
        if ready.queued.is_empty(lane) {
            ready.lower(bits::lane(lane));
        }
        ready.count_move(Place::Out, Place::Expecting);
        Some(token)
    }

    /// Counts a move from one way of resting to the other.
    #[inline(always)]
    pub(in crate::kernel) fn count_rest(&self, from: Place, to: Place, rouse: Rouse) -> Wake {
        let scheduler = self.own_scheduler();
        let mut ready = self.nest(&scheduler.ready);
        ready.count_move(from, to);
        Wake::if_idle(scheduler, &mut ready, rouse)
    }
}
