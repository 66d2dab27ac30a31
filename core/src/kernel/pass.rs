//! One bounded pass.

use super::build;
use super::ready::{ReadyGuard, bits};
use super::scheduler::Scheduler;
use super::turn::Turn;
use super::vtable::Runnable;
use crate::features::{LIFECYCLE, PLATFORM};
use crate::sync::lock::{Guard, Section};
use crate::time::Instant;

/// What remains after a pass, and when to call again.
///
/// ```
/// # use postlude_core::*;
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// while DISPATCHER.poll() == Status::Busy {}
/// assert_eq!(DISPATCHER.poll(), Status::Idle);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Status {
    /// There is more to do. Call again at once.
    Busy,
    /// Nothing happens until someone posts.
    Idle,
    /// Nothing happens until someone posts, or until this time.
    IdleUntil(Instant),
    /// Shutdown has finished.
    Stopped,
}

impl Status {
    #[inline(always)]
    pub(super) fn idle_until(deadline: Instant) -> Self {
        if deadline == Instant::MAX { Self::Idle } else { Self::IdleUntil(deadline) }
    }
}

impl Runnable<'_> {
    /// Gives turns of up to `turn` messages, until that many have been taken in all. Returns the
    /// number of calls too.
    #[inline]
    pub(crate) fn pass(&self, turn: usize) -> (Status, usize) {
        let (mut spent, mut calls) = (0, 0);
        let mut ready = self.begin_pass();
        while let Some((token, lane)) = ready.pop() {
            let (tally, at_rest) = build::run(Turn::new(self, token, lane, turn), ready);
            calls += tally.handled();
            if !LIFECYCLE {
                // With no pass to account for, there is nothing to gain from another turn.
                return (at_rest.map_or(Status::Busy, |section| self.busy_or_idle(section)), calls);
            }
            // A deadline that no alarm watches may have come during the last call.
            if let Some(section) = at_rest.filter(|_| !self.ready.has(bits::WORK | bits::UNWATCHED))
            {
                ready = Guard::within(&self.ready, section);
                break;
            }
            spent += tally.taken.max(1);
            ready = self.lock_after_service();
            if spent >= turn {
                break;
            }
        }
        (self.end_pass(ready), calls)
    }
}

impl Scheduler {
    #[inline(always)]
    fn begin_pass(&self) -> ReadyGuard<'_> {
        if !LIFECYCLE {
            return self.lock_after_service();
        }
        // First, so that a timer between its store and its mailbox does not let it seem idle.
        let mut ready = self.ready.lock();
        ready.activity.begin_pass();
        if self.wants_service() {
            drop(ready);
            self.service();
            return self.ready.lock();
        }
        ready
    }

    #[inline(always)]
    fn wants_service(&self) -> bool {
        PLATFORM && self.ready.has(bits::SERVICE | bits::SWEEP | bits::UNWATCHED)
    }

    #[inline(always)]
    fn lock_after_service(&self) -> ReadyGuard<'_> {
        if self.wants_service() {
            self.service();
        }
        self.ready.lock()
    }

    #[inline]
    pub(super) fn end_pass<'a>(&'a self, mut ready: ReadyGuard<'a>) -> Status {
        if LIFECYCLE {
            ready.activity.end_pass();
            if let Some(reporter) = self.reporter(&ready) {
                return (reporter.end_pass)(self, ready);
            }
        }
        self.busy_or_idle(ready.into_section())
    }

    #[inline(always)]
    pub(super) fn busy_or_idle(&self, section: Section) -> Status {
        if self.has_work() { Status::Busy } else { Status::idle_until(self.next_deadline(section)) }
    }
}
