//! What a dispatcher has under way, and how far its shutdown has got. It is plain data, under the
//! ready queue's lock.
//!
//! ```text
//!           request          every mailbox         nothing is queued, running
//!                              was told            or owed; or the limit passed
//!   Running ───────▶ Sealing ─────────────▶ Closing ───────────────────────────▶ Failing
//!                                                                                   │ nothing is queued
//!                                      every handler has gone                       ▼ or running
//!                            Stopped ◀─────────────────────────────────────────── Dropping
//! ```
//!
//! `force_shutdown` takes the next arrow without its condition.

use super::Gate;
use crate::kernel::expiry::DeadlinesHeld;
use crate::kernel::pass::Status;
use crate::kernel::ready::{Ready, ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::storage::hook::OnDemand;
use crate::sync::Count;
use crate::time::Instant;
use crate::unwind::insist;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    /// Whoever asked is closing the mailboxes to outsiders.
    Sealing,
    /// Handlers run until nothing is queued, running or owed, or until the limit.
    Closing,
    /// What is left of the backlogs is dropped.
    Failing,
    /// The handlers are dropped.
    Dropping,
    Stopped,
}

#[derive(Clone, Copy)]
pub(crate) struct Shutdown {
    phase: Phase,
    /// `Closing` ended at its limit.
    expired: bool,
    timed_out: bool,
}

impl Shutdown {
    const NOT_ASKED: Self = Self { phase: Phase::Running, expired: false, timed_out: false };

    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.phase != Phase::Running
    }

    #[inline]
    pub(in crate::kernel) fn has_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    pub(super) fn timed_out(&self) -> bool {
        self.timed_out
    }

    /// Moves on to `phase`, unless it is past that, and returns whether handlers are still running.
    pub(super) fn request(&mut self, phase: Phase) -> bool {
        self.phase = self.phase.max(phase);
        self.phase <= Phase::Closing
    }

    /// Whether the phase is over, once nothing is queued or running.
    pub(super) fn is_over(&self, work_is_owed: bool, handlers_are_left: bool) -> bool {
        match self.phase {
            Phase::Running | Phase::Sealing | Phase::Stopped => false,
            Phase::Closing => !work_is_owed,
            Phase::Failing => true,
            Phase::Dropping => !handlers_are_left,
        }
    }

    pub(super) fn advance(&mut self) {
        self.phase = match self.phase {
            Phase::Running | Phase::Sealing | Phase::Closing => Phase::Failing,
            Phase::Failing => Phase::Dropping,
            Phase::Dropping | Phase::Stopped => Phase::Stopped,
        };
    }

    /// The gate that the phase after `Closing` puts every mailbox at.
    pub(super) fn gate(&self) -> Gate {
        if self.phase == Phase::Failing { Gate::Failing } else { Gate::Discarding }
    }

    /// A mailbox still had work when it was failed.
    pub(super) fn note_work_left(&mut self) {
        self.timed_out |= self.expired && self.phase == Phase::Failing;
    }

    pub(super) fn note_forced(&mut self) {
        self.timed_out = true;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Activity {
    /// Passes under way, but for those that a shard counts.
    running: Count,
    pub(in crate::kernel) shutdown: Shutdown,
    /// Turns are to run inside `Platform::contain`.
    pub(in crate::kernel) is_contained: bool,
    /// Mailboxes whose tokens rest though work is owed to them, but for those that a shard counts.
    pub(in crate::kernel) expecting: usize,
    /// Posts from handlers since shutdown began, wrapping. Only a [group](super::group) counts them.
    pub(super) admissions: Count,
}

impl Activity {
    pub(in crate::kernel) const NEW: Self = Self {
        running: 0,
        shutdown: Shutdown::NOT_ASKED,
        is_contained: false,
        expecting: 0,
        admissions: 0,
    };

    #[inline(always)]
    pub(in crate::kernel) fn begin_pass(&mut self) {
        self.running += 1;
    }

    #[inline(always)]
    pub(in crate::kernel) fn end_pass(&mut self) {
        self.running -= 1;
    }

    /// Whether none of what so many mailboxes are `expecting` is worth waiting for.
    pub(in crate::kernel) fn is_finished(&self, expecting: usize) -> bool {
        expecting == 0 || self.shutdown.phase == Phase::Failing
    }
}

impl Ready<'_> {
    /// If nothing is queued or running, how many mailboxes are owed work.
    #[inline(always)]
    pub(in crate::kernel) fn expecting_if_quiet(&self) -> Option<usize> {
        let quiet = self.activity.running == 0 && !self.owner().has(bits::SURE_WORK);
        if quiet { self.add_up_quiet_shards(self.activity.expecting) } else { None }
    }
}

impl DeadlinesHeld<'_> {
    /// Shutdown's limit has passed. Turns end at once, and no pass starts a call before it has
    /// swept.
    pub(in crate::kernel) fn expire_shutdown(&mut self) {
        self.set_shutdown_limit(Instant::MAX);
        let mut ready = self.nest(&self.owner().ready);
        ready.activity.shutdown.expired = true;
        ready.activity.shutdown.advance();
        ready.raise(bits::SWEEP);
    }
}

/// What a dispatcher does for those who wait for it to be idle, or to shut down.
pub(in crate::kernel) struct Reporter {
    /// For a pass that has ended. It says what remains.
    pub(in crate::kernel) end_pass: for<'a> fn(&'a Scheduler, ReadyGuard<'a>) -> Status,
    /// For whoever has ended what was owed to a resting mailbox. Returns whether it asked for a
    /// pass.
    pub(in crate::kernel) ask_for_report: fn(&mut Ready<'_>) -> bool,
    /// For a pass that finds `SWEEP` raised.
    pub(in crate::kernel) sweep: fn(&Scheduler),
}

pub(super) static REPORTER: OnDemand<Reporter> = OnDemand::new();

impl Scheduler {
    /// The code to call, if anyone is to hear that it has become quiet.
    #[inline(always)]
    pub(in crate::kernel) fn reporter(&self, ready: &Ready<'_>) -> Option<&'static Reporter> {
        let watched = || ready.activity.shutdown.has_begun() || self.idle_waiters.is_occupied();
        REPORTER.get(&super::stop::CODE).filter(|_| watched())
    }

    pub(in crate::kernel) fn sweep_if_asked(&self) {
        if self.ready.has(bits::SWEEP)
            && let Some(reporter) = REPORTER.get(&super::stop::CODE)
        {
            (reporter.sweep)(self);
        }
    }

    /// Whether a pass is under way.
    #[inline(always)]
    pub(crate) fn is_running(&self) -> bool {
        self.ready.lock().activity.running > 0 || self.ready.shards.have_runners()
    }

    /// Whether the caller is a handler of this dispatcher or of its group, and so may still post.
    pub(super) fn admits_caller(&self) -> bool {
        let is_inside = self.any_in_group(Self::is_inside);
        if is_inside {
            self.count_admission();
        }
        is_inside
    }

    #[inline(always)]
    fn is_inside(&self) -> bool {
        self.is_running()
            && self.platform().is_none_or(|it| insist(|| it.is_inside()).unwrap_or(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phase_waits_for_its_own_condition() {
        let mut shutdown = Shutdown::NOT_ASKED;
        assert!(shutdown.request(Phase::Sealing) && !shutdown.is_over(false, false));
        assert!(shutdown.request(Phase::Closing) && !shutdown.is_over(true, false));
        for (owed, left, next) in [
            (false, true, Phase::Failing),
            (true, true, Phase::Dropping),
            (true, false, Phase::Stopped),
        ] {
            assert!(shutdown.is_over(owed, left));
            shutdown.advance();
            assert!(shutdown.phase() == next && !shutdown.request(Phase::Sealing));
        }
    }

    #[test]
    fn only_work_that_is_left_at_the_limit_is_a_timeout() {
        for expired in [false, true] {
            let mut shutdown = Shutdown { expired, ..Shutdown::NOT_ASKED };
            shutdown.advance();
            assert!(!shutdown.timed_out());
            shutdown.note_work_left();
            assert_eq!(shutdown.timed_out(), expired);
        }
    }
}
