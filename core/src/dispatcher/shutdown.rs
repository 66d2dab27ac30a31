//! Shutdown, idleness, and the deadlines of draining removals.

use core::time::Duration;

use super::queue::SERVICE;
use super::{Queue, Status};
use crate::mailbox::Gate;
use crate::sync::Guard;
use crate::{Instant, Refusal, Scheduler};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Running,
    /// Whoever asked is closing the mailboxes to outsiders.
    Sealing,
    /// Handlers run until nothing is queued, running or reserved, or until the deadline.
    Closing,
    /// What is left of the backlogs is dropped.
    Failing,
    /// The handlers are dropped.
    Dropping,
    Stopped,
}

#[repr(C)]
pub(crate) struct Shutdown {
    phase: Phase,
    /// The mailboxes have yet to be told of the phase.
    sweep: bool,
    /// `Closing` ended at its deadline.
    expired: bool,
    timed_out: bool,
    /// When `Closing` ends at the latest.
    pub(super) deadline: Option<Instant>,
    /// Removals that have a deadline.
    pub(crate) drains: usize,
    /// None of them is due before this.
    pub(super) next_drain: Option<Instant>,
}

impl Shutdown {
    pub(super) const NOT_ASKED: Self = Self {
        phase: Phase::Running,
        sweep: false,
        expired: false,
        timed_out: false,
        deadline: None,
        drains: 0,
        next_drain: None,
    };

    pub(super) fn has_begun(&self) -> bool {
        self.phase != Phase::Running
    }

    #[inline]
    pub(super) fn has_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    /// The gate that every mailbox is to be moved to, if that has not been done.
    pub(super) fn take_sweep(&mut self) -> Option<Gate> {
        let gate = if self.phase == Phase::Failing { Gate::Failing } else { Gate::Discarding };
        core::mem::take(&mut self.sweep).then_some(gate)
    }
}

impl Scheduler {
    /// Begins to shut down, and returns at once. A handler may ask for it.
    ///
    /// Sources fall silent, and only handlers may still post. They run until nothing is queued,
    /// running or reserved, or for `limit` at most; what is left then is discarded. Handlers are
    /// dropped last, and from then on `poll` says [`Status::Stopped`].
    ///
    /// Asking again can only bring the deadline nearer. It takes time in proportion to the number
    /// of handlers.
    pub fn request_shutdown(&self, limit: Duration) {
        let deadline = self.now() + limit;
        let mut queue = self.queue().lock();
        if queue.shutdown.phase > Phase::Closing {
            return;
        }
        queue.shutdown.phase = queue.shutdown.phase.max(Phase::Sealing);
        queue.shutdown.deadline =
            Some(queue.shutdown.deadline.map_or(deadline, |d| d.min(deadline)));
        self.update_deadline(&mut queue);
        drop(queue);

        self.sweep(Gate::Closing);
        let mut queue = self.queue().lock();
        queue.shutdown.phase = queue.shutdown.phase.max(Phase::Closing);
        drop(queue);
        self.nudge();
    }

    /// Moves a shutdown on by one phase, without waiting for the handlers that are running. A
    /// backend does this when the deadline has passed and one of them is stuck.
    pub fn force_shutdown(&self) {
        let mut queue = self.queue().lock();
        if queue.shutdown.has_begun() && !queue.shutdown.has_stopped() {
            queue.shutdown.timed_out = true;
            self.next_phase(&mut queue);
            self.announce(queue);
            self.nudge();
        }
    }

    /// Whether shutdown has been asked for.
    pub fn is_shutting_down(&self) -> bool {
        self.queue().lock().shutdown.has_begun()
    }

    /// Whether shutdown has finished.
    pub fn is_stopped(&self) -> bool {
        self.queue().lock().shutdown.has_stopped()
    }

    /// Whether shutdown reached its deadline with work left.
    pub fn timed_out(&self) -> bool {
        self.queue().lock().shutdown.timed_out
    }

    /// Whether nothing is queued, running or reserved. Timers that are not due do not count.
    pub fn is_idle(&self) -> bool {
        let queue = self.queue().lock();
        self.is_quiet(&queue) && queue.pinned == 0
    }

    /// Waits until it [is idle](Self::is_idle), or has stopped.
    #[cfg(feature = "async")]
    pub async fn idle(&self) {
        self.watchers.until(|| (self.is_idle() || self.is_stopped()).then_some(())).await;
    }

    /// Waits until shutdown has finished.
    #[cfg(feature = "async")]
    pub async fn stopped(&self) {
        self.mourners.until(|| self.is_stopped().then_some(())).await;
    }

    fn is_quiet(&self, queue: &Queue) -> bool {
        queue.running == 0 && !self.has_work()
    }

    /// Whether the caller is one of this dispatcher's handlers.
    pub(crate) fn is_inside(&self) -> bool {
        let running = self.queue().lock().running > 0;
        running && self.platform().is_none_or(crate::Platform::is_inside)
    }

    #[inline]
    pub(super) fn is_watched(&self, queue: &Queue) -> bool {
        #[cfg(feature = "async")]
        if self.watchers.is_occupied() {
            return true;
        }
        queue.shutdown.has_begun()
    }

    /// If it has become idle outside a pass and someone cares, asks for a pass to say so.
    pub(crate) fn report_if_idle(&self, queue: &mut Queue) -> bool {
        let finished = queue.pinned == 0 || queue.shutdown.phase == Phase::Failing;
        let report = finished && self.is_quiet(queue) && self.is_watched(queue);
        if report {
            self.raise(queue, SERVICE);
        }
        report
    }

    /// Ends a pass.
    #[inline]
    pub(super) fn leave(&self, mut queue: Guard<'_, Queue>) -> Status {
        queue.running -= 1;
        if self.is_quiet(&queue) && self.is_watched(&queue) {
            return self.leave_last(queue);
        }
        self.status(&queue)
    }

    #[cold]
    fn leave_last(&self, mut queue: Guard<'_, Queue>) -> Status {
        let finished = match queue.shutdown.phase {
            Phase::Running | Phase::Sealing | Phase::Stopped => false,
            Phase::Closing => queue.pinned == 0,
            Phase::Failing => true,
            Phase::Dropping => queue.roster.is_empty(),
        };
        if finished {
            self.next_phase(&mut queue);
        }
        let status = self.status(&queue);
        self.announce(queue);
        status
    }

    fn next_phase(&self, queue: &mut Queue) {
        queue.shutdown.phase = match queue.shutdown.phase {
            Phase::Running | Phase::Sealing | Phase::Closing => Phase::Failing,
            Phase::Failing => Phase::Dropping,
            Phase::Dropping | Phase::Stopped => Phase::Stopped,
        };
        queue.shutdown.deadline = None;
        self.update_deadline(queue);
        if !queue.shutdown.has_stopped() {
            queue.shutdown.sweep = true;
            self.raise(queue, SERVICE);
        }
    }

    /// Wakes those who wait for idleness and, once it has stopped, everyone.
    fn announce(&self, mut queue: Guard<'_, Queue>) {
        let stopped = queue.shutdown.has_stopped();
        let sleepers = if stopped { core::mem::take(&mut queue.sleepers) } else { 0 };
        let _idle = queue.pinned == 0;
        drop(queue);
        (0..sleepers).for_each(|_| self.wake());
        #[cfg(feature = "async")]
        {
            if _idle || stopped {
                self.watchers.wake_all();
            }
            if stopped {
                self.mourners.wake_all();
            }
        }
    }

    fn sweep(&self, gate: Gate) {
        for header in self.members() {
            let mut state = header.lock();
            if state.is_served_by(self) {
                if gate == Gate::Failing && state.has_work_left() {
                    let shutdown = &mut self.queue().lock_within(&*state).shutdown;
                    shutdown.timed_out |= shutdown.expired;
                }
                state.life.advance(gate, Refusal::ShuttingDown);
                header.borrow().apply(state);
            }
        }
    }

    /// Acts on the deadlines of shutdown and of removals, and tells the mailboxes of a new phase.
    pub(super) fn expire_lives(&self, now: Instant, sweep: Option<Gate>) {
        if let Some(gate) = sweep {
            self.sweep(gate);
        }
        let mut queue = self.queue().lock();
        if queue.shutdown.deadline.is_some_and(|deadline| deadline <= now) {
            queue.shutdown.expired = true;
            self.next_phase(&mut queue);
            let gate = queue.shutdown.take_sweep();
            drop(queue);
            gate.into_iter().for_each(|gate| self.sweep(gate));
        } else if queue.shutdown.next_drain.take_if(|deadline| *deadline <= now).is_some() {
            self.update_deadline(&mut queue);
            drop(queue);
            self.expire_drains(now);
        }
    }

    fn expire_drains(&self, now: Instant) {
        for header in self.members() {
            let mut state = header.lock();
            let draining = state.is_served_by(self) && state.life.gate == Gate::Draining;
            match state.life.deadline.filter(|_| draining) {
                Some(deadline) if deadline <= now => {
                    state.life.advance(Gate::Discarding, Refusal::Removed);
                    header.borrow().apply(state);
                }
                Some(deadline) => {
                    self.expire_drain_at(&mut self.queue().lock_within(&*state), deadline);
                }
                None => {}
            }
        }
    }

    /// Returns whether that is the dispatcher's nearest deadline now.
    pub(crate) fn expire_drain_at(&self, queue: &mut Queue, deadline: Instant) -> bool {
        let next = &mut queue.shutdown.next_drain;
        *next = Some(next.map_or(deadline, |next| next.min(deadline)));
        self.update_deadline(queue)
    }

    pub(crate) fn end_drain(&self, queue: &mut Queue) {
        queue.shutdown.drains -= 1;
        if queue.shutdown.drains == 0 {
            queue.shutdown.next_drain = None;
            self.update_deadline(queue);
        }
    }
}
