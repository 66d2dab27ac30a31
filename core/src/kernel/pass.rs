//! One bounded pass.

use super::build;
use super::ready::{ReadyGuard, bits};
use super::scheduler::Scheduler;
use super::turn::Turn;
use super::vtable::Runnable;
use crate::features::{LIFECYCLE, PLATFORM};
use crate::sync::lock::Section;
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
        let (mut spent, mut calls, mut counted) = (0, 0, !LIFECYCLE);
        loop {
            if PLATFORM && self.ready.has(bits::SERVICE | bits::SWEEP | bits::UNWATCHED) {
                // A timer between its store and its mailbox must not let the dispatcher seem idle.
                if !core::mem::replace(&mut counted, true) {
                    self.ready.lock().activity.begin_pass();
                }
                self.service();
            }
            let mut ready = self.ready.lock();
            if !core::mem::replace(&mut counted, true) {
                ready.activity.begin_pass();
            }
            let next = if spent == 0 || spent < turn { ready.pop() } else { None };
            let Some((token, lane)) = next else {
                return (self.end_pass(ready), calls);
            };
            let (tally, at_rest) = build::run(Turn::new(self, token, lane, turn), ready);
            if !LIFECYCLE {
                // With no pass to account for, there is nothing to gain from another turn.
                let status = at_rest.map_or(Status::Busy, |section| self.busy_or_idle(section));
                return (status, tally.handled());
            }
            spent += tally.taken.max(1);
            calls += tally.handled();
        }
    }
}

impl Scheduler {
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
