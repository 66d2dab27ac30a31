//! Who is asleep and who is searching, and so whether a new token calls for a wake-up.
//!
//! The counts are under the ready queue's lock, and what they come to is published in a byte.
//! Whoever queues a token reads that byte after taking the shard's lock. Whoever raises a bit in
//! it then looks through the shards, under their locks. So one sees the other.
//!
//! A token needs no wake-up while a runner searches. A *routine* one, which a shard's own runner is
//! likely to reach first, needs none either while there is a *lookout*: a worker that has been woken
//! already, or that sleeps only for a moment.

use core::ptr::NonNull;

use super::shard::Shard;
use crate::kernel::ready::{Ready, ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::sync::Count;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU8};

/// How much a token needs another runner. Each is the bit that asks for a wake-up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    Nobody = 0,
    Routine = 1,
    Prompt = 2,
}

/// What may be read with no lock.
pub(crate) struct Sleepers {
    /// The bit of each [`Need`] that calls for a wake-up, and `ANY_ASLEEP`.
    wanted: AtomicU8,
    is_shutting_down: AtomicBool,
}

const ANY_ASLEEP: u8 = 4;

pub(crate) struct SleeperCount {
    /// The runners that prepared to sleep, and that nobody has set out to wake.
    asleep: Count,
    searching: Count,
    /// The runners beyond the first, so that a static dispatcher is all zeros.
    others: Count,
    /// How many workers have been made, wrapping.
    workers: Count,
    has_lookout: bool,
    /// It may be that no sleeper will wake for the earliest deadline.
    may_miss_deadline: bool,
}

impl SleeperCount {
    pub(in crate::kernel) const NONE: Self = Self {
        asleep: 0,
        searching: 0,
        others: 0,
        workers: 0,
        has_lookout: false,
        may_miss_deadline: false,
    };
}

impl Sleepers {
    const_fn! {
        pub(in crate::kernel) const fn none() -> Self {
            Self { wanted: AtomicU8::new(0), is_shutting_down: AtomicBool::new(false) }
        }
    }

    #[inline(always)]
    pub(super) fn want_waking(&self, need: Need) -> bool {
        self.wanted.load(Relaxed) & need as u8 != 0
    }

    #[inline]
    pub(super) fn is_shutting_down(&self) -> bool {
        self.is_shutting_down.load(Relaxed)
    }

    #[inline]
    pub(super) fn are_any(&self) -> bool {
        self.wanted.load(Relaxed) & ANY_ASLEEP != 0
    }
}

impl Ready<'_> {
    #[inline]
    fn change_sleepers(&mut self, change: impl FnOnce(&mut SleeperCount)) {
        change(&mut self.sleeper_count);
        let wanted = match self.sleeper_count {
            SleeperCount { asleep: 0, .. } => 0,
            SleeperCount { searching: 1.., .. } => ANY_ASLEEP,
            SleeperCount { has_lookout: true, .. } => ANY_ASLEEP | Need::Prompt as u8,
            _ => ANY_ASLEEP | Need::Prompt as u8 | Need::Routine as u8,
        };
        let published = &self.owner().sleepers.wanted;
        if published.load(Relaxed) != wanted {
            published.store(wanted, Relaxed);
        }
    }

    /// Whether there is work. If not, the next token will be queued under this lock.
    #[inline]
    pub(in crate::kernel) fn prevents_sleep(&mut self) -> bool {
        let mut found = self.owner().has(bits::SURE_WORK);
        if !found && self.owner().has(bits::WORK) {
            self.strike_off_empty_lanes(|_| found = true);
        }
        found
    }

    /// Counts the caller as a sleeper that knows of the earliest deadline.
    #[inline]
    pub(in crate::kernel) fn add_sleeper(&mut self) {
        self.change_sleepers(|count| {
            (count.asleep, count.may_miss_deadline) = (count.asleep.min(count.others) + 1, false);
        });
    }

    /// Takes one off the count, and returns whether there was one. The caller must wake it.
    #[inline]
    pub(in crate::kernel) fn claim_sleeper(&mut self) -> bool {
        let any = self.sleeper_count.asleep > 0;
        if any {
            self.change_sleepers(|count| count.asleep -= 1);
        }
        any
    }

    /// Claims a sleeper for new work, unless a runner that searches is about to find it.
    pub(in crate::kernel) fn claim_helper(&mut self) -> bool {
        self.claim_for(Need::Prompt)
    }

    pub(super) fn claim_for(&mut self, need: Need) -> bool {
        let wanted = self.owner().sleepers.want_waking(need);
        if wanted {
            // Only a worker says when it has got up.
            self.change_sleepers(|count| {
                (count.asleep, count.has_lookout) = (count.asleep - 1, count.workers > 0);
            });
        }
        wanted
    }

    /// The deadline has come nearer than the sleepers were told, or the one that watched it has got
    /// up.
    #[inline(always)]
    pub(in crate::kernel) fn note_deadline_unwatched(&mut self) {
        self.sleeper_count.may_miss_deadline = true;
    }

    /// Until `end_search`, posters leave the sleepers asleep. The caller then takes a token and
    /// gets help for the rest, or prepares to sleep.
    pub(super) fn begin_search(&mut self) {
        self.change_sleepers(|count| count.searching += 1);
    }

    pub(super) fn end_search(&mut self) {
        self.change_sleepers(|count| count.searching -= 1);
    }

    pub(super) fn has_lookout(&self) -> bool {
        self.sleeper_count.has_lookout
    }

    /// Any worker that gets up takes the duty over, since a backend may have it watch another's
    /// alarm.
    pub(super) fn set_lookout(&mut self, has_lookout: bool) {
        self.change_sleepers(|count| count.has_lookout = has_lookout);
    }

    /// Counts a new worker, and returns the number of its shard.
    pub(super) fn add_worker(&mut self) -> u8 {
        let (workers, shards) = (self.sleeper_count.workers, self.shards().all().len());
        self.sleeper_count.workers = workers.wrapping_add(1).max(1);
        (workers as usize % shards) as u8
    }

    pub(in crate::kernel) fn publish_shutdown(&mut self) {
        self.owner().sleepers.is_shutting_down.store(true, Relaxed);
    }
}

impl Scheduler {
    /// Says how many runners poll it, from 1 up, and how long each lingers.
    ///
    /// # Safety
    ///
    /// `shards` are as many as [`shards_for`](super::shards_for) says and numbered from zero. They
    /// belong to this scheduler alone, and live as long.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn set_runners(
        &mut self,
        runners: Count,
        linger: u32,
        shards: NonNull<[Shard]>,
    ) {
        self.ready.lock().sleeper_count.others = runners - 1;
        self.ready.shards.linger = linger;
        // SAFETY: the caller vouches for them.
        unsafe { self.ready.shards.lend(shards) };
    }

    /// Whether anyone is to hear that it has become quiet. One who asks locks every shard
    /// afterwards, so either that sees what the caller did under a shard's lock, or this sees them.
    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        self.ready.sleepers.is_shutting_down() || self.idle_waiters.is_occupied()
    }

    /// Wakes another runner if there is work, or a deadline, that the caller is not about to see
    /// to. The caller has taken a token, and begins a call of who knows what length.
    #[inline]
    pub(super) fn get_help(&self) {
        if self.ready.sleepers.want_waking(Need::Prompt) {
            self.unlock_and_get_help(self.ready.lock());
        }
    }

    pub(super) fn unlock_and_get_help(&self, mut ready: ReadyGuard<'_>) {
        let helper = self.ready.sleepers.want_waking(Need::Prompt)
            && (ready.sleeper_count.may_miss_deadline && self.may_have_deadline()
                || self.ready.has(bits::SURE_WORK)
                || ready.finds_token())
            && ready.claim_helper();
        drop(ready);
        if helper {
            self.wake();
        }
    }

    /// See [`Scheduler::spin`].
    pub(in crate::kernel) fn spin_for_work(&self, spins: u32) -> bool {
        struct Searching<'a>(&'a Scheduler);

        // The platform's clock may panic.
        impl Drop for Searching<'_> {
            fn drop(&mut self) {
                self.0.ready.lock().end_search();
            }
        }

        self.ready.lock().begin_search();
        let _searching = Searching(self);
        self.spin_until(spins, || self.has_work())
    }
}
