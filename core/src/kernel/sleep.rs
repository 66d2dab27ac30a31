//! How runners go to sleep and are woken, with no wake-up lost.
//!
//! A runner counts itself as a sleeper under the same lock that work is queued under. Whoever then
//! queues work takes one off that count, and calls `Platform::wake` once it holds no lock.

use super::ready::{Ready, bits};
use super::scheduler::Scheduler;
use crate::features::{HOST, Optional, PLATFORM};
use crate::storage::counted::Ref;
use crate::storage::hook::Rare;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::{Guard, Section};
use crate::sync::{AtomicCount, CacheLine, Count};

/// A runner that any interrupt wakes never counts itself, and needs no code to wake it.
static SLEEPING: Rare<()> = Rare::new();

/// The runners that prepared to sleep, and that nobody has set out to wake. It is changed only
/// under the ready queue's lock, and kept beside that to use a microcontroller's spare byte.
pub(super) struct Sleepers {
    /// The small build counts no further than one.
    any: Optional<AtomicBool, { (PLATFORM && !HOST) as usize }>,
}

/// [`Sleepers`] where there can be several.
#[derive(Clone, Copy)]
pub(super) struct SleeperCount {
    count: Count,
    /// It may be that none of them will wake for the earliest deadline.
    may_miss_deadline: bool,
}

impl Sleepers {
    const_fn! {
        pub(super) const fn none() -> Self {
            Self { any: optional!(PLATFORM && !HOST, AtomicBool::new(false)) }
        }
    }
}

impl SleeperCount {
    pub(super) const NONE: Self = Self { count: 0, may_miss_deadline: false };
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
    #[cfg(feature = "platform")]
    #[inline(always)]
    pub(super) fn add_sleeper(&mut self) {
        if HOST {
            let count = self.sleeper_count.count.min(self.owner().runners.others) + 1;
            *self.sleeper_count = SleeperCount { count, may_miss_deadline: false };
        } else {
            SLEEPING.link(&());
            self.owner().sleepers.any.store(true, Relaxed);
        }
    }

    /// Takes one off the count, and returns whether there was one. The caller must wake it.
    #[inline(always)]
    pub(super) fn claim_sleeper(&mut self) -> bool {
        if let Some(SleeperCount { count, .. }) = self.sleeper_count.get_mut() {
            return count.checked_sub(1).map(|fewer| *count = fewer).is_some();
        }
        let any = self.owner().sleepers.any.get();
        let any = any.filter(|any| SLEEPING.get(&()).is_some() && any.load(Relaxed));
        any.inspect(|any| any.store(false, Relaxed)).is_some()
    }

    /// Claims a sleeper for new work, unless a spinning runner is about to find it. A spinner takes
    /// this lock after it stops and before it sleeps, so it will see what the caller has queued.
    #[inline(always)]
    pub(super) fn claim_helper(&mut self) -> bool {
        let spinning = || self.owner().runners.spinning.load(Relaxed) > 0;
        !(HOST && (self.sleeper_count.count == 0 || spinning())) && self.claim_sleeper()
    }

    /// The deadline has come nearer than the sleepers were told, or the one that watched it has got
    /// up.
    #[inline(always)]
    pub(super) fn note_deadline_unwatched(&mut self) {
        if HOST {
            self.sleeper_count.may_miss_deadline = true;
        }
    }

    #[cfg(feature = "host")]
    #[inline(always)]
    pub(super) fn may_miss_deadline(&self) -> bool {
        self.sleeper_count.may_miss_deadline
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

    /// If the dispatcher has become idle outside a pass and someone cares, asks for a pass to say
    /// so.
    pub(super) fn if_idle(scheduler: &Ref<Scheduler>, ready: &mut Ready<'_>, rouse: Rouse) -> Self {
        let asked =
            scheduler.reporter(ready).is_some_and(|reporter| (reporter.ask_for_report)(ready));
        if asked { Self::for_work(scheduler, ready, rouse) } else { Self::NONE }
    }

    #[inline(always)]
    pub(crate) fn fire(self) {
        if let Some(scheduler) = self.0.filter(|_| PLATFORM && SLEEPING.get(&()).is_some()) {
            scheduler.wake();
        }
    }
}

impl Scheduler {
    /// Raises `bits` in the summary, and has a sleeper look.
    #[cfg(feature = "platform")]
    #[inline(always)]
    pub(super) fn alert(&self, bits: u8) {
        self.alert_within(Section::enter(), bits);
    }

    /// The same, in a section that it takes over.
    #[inline]
    pub(super) fn alert_within(&self, section: Section, bits: u8) {
        let mut ready = Guard::within(&self.ready, section);
        ready.raise(bits);
        if bits & bits::UNWATCHED != 0 {
            ready.note_deadline_unwatched();
        }
        let claimed = ready.claim_sleeper();
        drop(ready);
        if claimed {
            self.wake();
        }
    }

    #[inline(never)]
    pub(crate) fn wake(&self) {
        if let Some(platform) = self.platform() {
            platform.wake();
        }
        // All of them, since any one may be dropped before it is polled again.
        self.sleeping_tasks.wake_all();
    }
}
