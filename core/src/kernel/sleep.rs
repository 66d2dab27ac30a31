//! How runners go to sleep and are woken, with no wake-up lost.
//!
//! A runner counts itself as a sleeper under the same lock that work is queued under. Whoever then
//! queues work takes one off that count, and calls `Platform::wake` once it holds no lock.

use super::ready::{Ready, ReadyGuard, bits};
use super::scheduler::Scheduler;
use crate::features::{HOST, IfHost, Optional, PLATFORM};
use crate::storage::counted::Ref;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicCount, CacheLine, Count};

/// The runners that prepared to sleep, and that nobody has set out to wake.
#[derive(Clone, Copy)]
pub(super) struct Sleepers {
    count: Count,
    /// It may be that none of them will wake for the earliest deadline. Only one of several runners
    /// can leave a deadline to the others.
    may_miss_deadline: IfHost<bool>,
}

impl Sleepers {
    pub(super) const NONE: Self = Self { count: 0, may_miss_deadline: Optional::new(false) };

    /// Takes one off the count, and returns whether there was one. The caller must wake it.
    #[inline(always)]
    pub(super) fn claim(&mut self) -> bool {
        let any = self.count > 0;
        if any {
            self.count = if HOST { self.count - 1 } else { 0 };
        }
        any
    }

    /// Takes them all off the count.
    pub(super) fn claim_all(&mut self) -> Count {
        core::mem::take(&mut self.count)
    }

    /// The deadline has come nearer than they were told, or the one that watched it has got up.
    #[inline(always)]
    pub(super) fn doubt_the_watch(&mut self) {
        self.may_miss_deadline.set(true);
    }

    #[inline(always)]
    pub(super) fn may_miss_deadline(&self) -> bool {
        self.may_miss_deadline.or(false)
    }
}

/// What a dispatcher on the heap was told of its runners.
#[repr(C)]
pub(super) struct Runners {
    /// Those beyond the first, so that a static dispatcher is all zeros.
    pub(super) others: Count,
    /// How many times one spins on an empty mailbox.
    pub(super) linger: u32,
    _written_by_spinners: CacheLine,
    pub(super) spinning: AtomicCount,
}

impl Runners {
    const_fn! {
        pub(super) const fn one() -> Self {
            let spinning = AtomicCount::new(0);
            Self { others: 0, linger: 0, _written_by_spinners: CacheLine, spinning }
        }
    }
}

impl Ready<'_> {
    /// Counts the caller as a sleeper that knows of the earliest deadline.
    #[inline(always)]
    pub(super) fn add_sleeper(&mut self) {
        let most = self.owner().runners.get().map_or(1, |runners| runners.others + 1);
        let count = if HOST { (self.sleepers.count + 1).min(most) } else { 1 };
        *self.sleepers = Sleepers { count, ..Sleepers::NONE };
    }

    /// Claims a sleeper for new work, unless a spinning runner is about to find it. A spinner takes
    /// this lock after it stops and before it sleeps, so it will see what the caller has queued.
    #[inline(always)]
    pub(super) fn claim_helper(&mut self) -> bool {
        let spinning = || self.owner().runners.spinning.load(Relaxed) > 0;
        PLATFORM && self.sleepers.count > 0 && !(HOST && spinning()) && self.sleepers.claim()
    }
}

/// Whether a token that is queued should wake a sleeper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rouse {
    Sleeper,
    /// The caller is a runner that goes straight on to the ready queue. This is only to save a
    /// wake-up among several runners, so the small build does not tell the two apart.
    Nobody,
}

/// A wake-up that is owed, to be made once no lock is held.
#[must_use]
pub(crate) struct Wake(Option<Ref<Scheduler>>);

impl Wake {
    pub(super) const NONE: Self = Self(None);

    #[inline(always)]
    pub(super) fn for_work(
        scheduler: &Ref<Scheduler>,
        ready: &mut Ready<'_>,
        rouse: Rouse,
    ) -> Self {
        let wanted = !HOST || rouse == Rouse::Sleeper;
        Self((wanted && ready.claim_helper()).then(|| scheduler.clone()))
    }

    /// If the dispatcher has become idle outside a pass and someone cares, asks for a pass to say so.
    pub(super) fn if_idle(scheduler: &Ref<Scheduler>, ready: &mut Ready<'_>, rouse: Rouse) -> Self {
        if !(ready.is_quiet() && ready.activity.is_finished() && scheduler.is_watched(ready)) {
            return Self::NONE;
        }
        ready.raise(bits::SERVICE);
        Self::for_work(scheduler, ready, rouse)
    }

    #[inline(always)]
    pub(crate) fn fire(self) {
        if PLATFORM && let Some(scheduler) = self.0 {
            scheduler.wake();
        }
    }
}

impl Scheduler {
    /// Raises `bits` in the summary, unlocks, and has a sleeper look.
    #[inline]
    pub(super) fn alert(&self, mut ready: ReadyGuard<'_>, bits: u8) {
        ready.raise(bits);
        let claimed = ready.sleepers.claim();
        drop(ready);
        if claimed {
            self.wake();
        }
    }

    #[inline]
    pub(crate) fn wake(&self) {
        if let Some(platform) = self.platform() {
            platform.wake();
        }
        // All of them, since any one may be dropped before it is polled again.
        self.sleeping_tasks.wake_all();
    }
}
