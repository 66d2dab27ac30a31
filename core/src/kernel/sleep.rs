//! How runners go to sleep and are woken, with no wake-up lost.
//!
//! A runner counts itself as a sleeper under the ready queue's lock, once it has found no work
//! there. Whoever then queues work takes one off that count, and calls `Platform::wake` once it
//! holds no lock. How sleepers are counted is up to `build`.

use super::ready::{Ready, bits};
use super::scheduler::Scheduler;
use crate::features::{HOST, PLATFORM};
use crate::storage::counted::Ref;
use crate::storage::hook::Rare;
use crate::sync::lock::{Guard, Section};
use crate::unwind::insist;

/// A runner that any interrupt wakes never counts itself, and needs no code to wake it.
pub(super) static SLEEPING: Rare<()> = Rare::new();

/// Whom a token that is queued calls for. This is only to save wake-ups among several runners, so
/// the small build does not tell them apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rouse {
    /// The work is new.
    Sleeper,
    /// The caller is a runner that is about to call a concurrent handler, which has more to do.
    Helper,
    /// The caller is a runner that goes straight on to the ready queue.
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
        Self::owed_if((!HOST || rouse != Rouse::Nobody) && ready.claim_helper(), scheduler)
    }

    #[inline(always)]
    pub(super) fn owed_if(claimed: bool, scheduler: &Ref<Scheduler>) -> Self {
        Self(claimed.then(|| scheduler.clone()))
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
            insist(|| platform.wake());
        }
        // All of them, since any one may be dropped before it is polled again.
        self.sleeping_tasks.wake_all();
    }
}
