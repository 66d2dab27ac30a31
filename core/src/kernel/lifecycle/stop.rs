//! Moves a [shutdown](super::shutdown) on from phase to phase, and tells those who wait for
//! idleness.

use super::Gate;
use super::registry::Walk;
use super::shutdown::Reporter;
use super::start_stop::Overdue;
use crate::error::Refusal;
use crate::kernel::expiry::DeadlinesGuard;
use crate::kernel::pass::Status;
use crate::kernel::ready::{Ready, ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::token::Place;
use crate::sync::lock::Guard;
use crate::time::Instant;

pub(super) static CODE: Reporter = Reporter { end_pass, ask_for_report, sweep };

fn end_pass<'a>(scheduler: &'a Scheduler, mut ready: ReadyGuard<'a>) -> Status {
    if let Some(expecting) = ready.expecting_if_quiet() {
        drop(ready);
        scheduler.end_phase_if_over();
        if expecting == 0 {
            scheduler.idle_waiters.wake_all();
        }
        ready = scheduler.ready.lock();
    }
    if ready.activity.shutdown.has_stopped() && !scheduler.has_work() {
        return Status::Stopped;
    }
    scheduler.busy_or_idle(ready.into_section())
}

fn ask_for_report(ready: &mut Ready<'_>) -> bool {
    let finished = ready.expecting_if_quiet().is_some_and(|owed| ready.activity.is_finished(owed));
    if finished {
        ready.raise(bits::SERVICE);
    }
    finished
}

fn sweep(scheduler: &Scheduler) {
    let shutdown = scheduler.ready.lock().activity.shutdown;
    scheduler.sweep(shutdown.gate());
    // Lowered only now, so that another runner helps rather than starts a call.
    let mut ready = scheduler.ready.lock();
    if ready.activity.shutdown.phase() == shutdown.phase() {
        ready.lower(bits::SWEEP);
    }
}

impl Scheduler {
    fn end_phase_if_over(&self) {
        if self.closes_with_group() {
            return;
        }
        let deadlines = Guard::new(self);
        // No handler is registered during shutdown, so an empty registry stays so.
        let handlers_are_left = !deadlines.nest(&self.registry).is_empty();
        let ready = deadlines.nest(&self.ready);
        let is_over = |expecting| ready.activity.shutdown.is_over(expecting > 0, handlers_are_left);
        if ready.expecting_if_quiet().is_some_and(is_over) {
            self.next_phase(deadlines, ready);
        }
    }

    pub(super) fn next_phase(&self, mut deadlines: DeadlinesGuard<'_>, mut ready: Ready<'_>) {
        deadlines.set_shutdown_limit(Instant::MAX);
        ready.activity.shutdown.advance();
        if !ready.activity.shutdown.has_stopped() {
            return ready.raise(bits::SWEEP);
        }
        let sleepers = core::iter::from_fn(|| ready.claim_sleeper().then_some(())).count();
        drop(ready);
        drop(deadlines);
        self.leave_group();
        (0..sleepers).for_each(|_| self.wake());
        self.idle_waiters.wake_all();
        self.stop_waiters.wake_all();
    }

    /// Moves every mailbox on to `gate`. Several may do this at once.
    pub(super) fn sweep(&self, gate: Gate) {
        for header in Walk::new(self) {
            if gate == Gate::Closing {
                header.borrow().seal_second(self);
            }
            let mut mailbox = header.borrow().lock();
            if mailbox.is_served_by(self) {
                let overdue =
                    if gate > Gate::Closing { mailbox.overdue() } else { Overdue::NOBODY };
                let work_left = mailbox.token == Place::Expecting
                    || !mailbox.is_settled()
                    || overdue.is_anyone();
                if gate == Gate::Failing && work_left {
                    mailbox.nest(&self.ready).activity.shutdown.note_work_left();
                }
                // A drain that has finished does not wait for the other handlers.
                let is_leaving = gate == Gate::Failing && mailbox.is_drained();
                let gate = if is_leaving { Gate::Discarding } else { gate };
                mailbox.advance(gate, Refusal::ShuttingDown);
                mailbox.apply();
                overdue.report(self);
            }
        }
    }
}
