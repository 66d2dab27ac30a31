//! Asking a dispatcher to shut down, moving that on, and asking whether it is idle or has stopped.

use core::time::Duration;

use super::Gate;
use super::registry::Walk;
use super::shutdown::Phase;
use crate::error::Refusal;
use crate::kernel::expiry::DeadlinesGuard;
use crate::kernel::ready::{Ready, bits};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::token::Place;
use crate::sync::lock::Guard;
use crate::time::Instant;

impl Scheduler {
    /// Begins to shut down, and returns at once. A handler may ask for it.
    ///
    /// Sources fall silent, and only handlers may still post. They run until nothing is queued,
    /// running or reserved, or for `limit` at most: no call starts after that, and what is left is
    /// discarded. Handlers are dropped last, and from then on `poll` says
    /// [`Status::Stopped`](crate::Status::Stopped).
    ///
    /// Asking again can only bring the deadline nearer. It takes time in proportion to the number
    /// of handlers.
    pub fn request_shutdown(&self, limit: Duration) {
        let limit = self.limit_from_now(limit);
        let mut deadlines = Guard::new(self);
        let mut ready = deadlines.nest(&self.ready);
        if !ready.activity.shutdown.request(Phase::Sealing) {
            return;
        }
        ready.activity.attend = Some(attend);
        drop(ready);
        let limit = limit.min(deadlines.shutdown_limit());
        let wake = deadlines.announce(limit, bits::SERVICE);
        deadlines.set_shutdown_limit(limit);
        drop(deadlines);
        if wake {
            self.wake();
        }

        self.sweep(Gate::Closing);
        let mut ready = self.ready.lock();
        ready.activity.shutdown.request(Phase::Closing);
        self.alert(ready, bits::SERVICE);
    }

    /// Moves a shutdown on by one phase, without waiting for the handlers that are running. A
    /// backend does this when the deadline has passed and one of them is stuck.
    pub fn force_shutdown(&self) {
        let deadlines = Guard::new(self);
        let mut ready = deadlines.nest(&self.ready);
        if ready.activity.shutdown.has_begun() && !ready.activity.shutdown.has_stopped() {
            ready.activity.shutdown.note_forced();
            self.next_phase(deadlines, ready);
            self.alert(self.ready.lock(), bits::SERVICE);
        }
    }

    /// Whether shutdown has been asked for.
    pub fn is_shutting_down(&self) -> bool {
        self.ready.lock().activity.shutdown.has_begun()
    }

    /// Whether shutdown has finished.
    pub fn is_stopped(&self) -> bool {
        self.ready.lock().activity.shutdown.has_stopped()
    }

    /// Whether shutdown reached its deadline with work left.
    pub fn timed_out(&self) -> bool {
        self.ready.lock().activity.shutdown.timed_out()
    }

    /// Whether nothing is queued, running, reserved or due. Timers that are not due do not count.
    pub fn is_idle(&self) -> bool {
        let now = self.may_have_deadline().then(|| self.read_clock().min(Instant::LAST));
        let deadlines = Guard::new(self);
        let ready = deadlines.nest(&self.ready);
        let due = now.is_some_and(|now| deadlines.earliest() <= now);
        ready.is_quiet() && ready.activity.expecting == 0 && !due
    }

    fn next_phase(&self, mut deadlines: DeadlinesGuard<'_>, mut ready: Ready<'_>) {
        deadlines.set_shutdown_limit(Instant::MAX);
        ready.activity.shutdown.advance();
        if !ready.activity.shutdown.has_stopped() {
            return ready.raise(bits::SWEEP);
        }
        let sleepers = core::iter::from_fn(|| ready.claim_sleeper().then_some(())).count();
        drop(ready);
        drop(deadlines);
        (0..sleepers).for_each(|_| self.wake());
        self.idle_waiters.wake_all();
        self.stop_waiters.wake_all();
    }

    /// Moves every mailbox on to `gate`. Several may do this at once.
    fn sweep(&self, gate: Gate) {
        for header in Walk::new(self) {
            let mut mailbox = header.borrow().lock();
            if mailbox.is_served_by(self) {
                let work_left = mailbox.token == Place::Expecting || !mailbox.is_settled();
                if gate == Gate::Failing && work_left {
                    mailbox.nest(&self.ready).activity.shutdown.note_work_left();
                }
                mailbox.advance(gate, Refusal::ShuttingDown);
                mailbox.apply();
            }
        }
    }
}

#[cfg(feature = "async")]
impl Scheduler {
    /// Waits until it [is idle](Self::is_idle), or has stopped.
    pub async fn idle(&self) {
        self.idle_waiters.until(|| (self.is_idle() || self.is_stopped()).then_some(())).await;
    }

    /// Waits until shutdown has finished.
    pub async fn stopped(&self) {
        self.stop_waiters.until(|| self.is_stopped().then_some(())).await;
    }
}

/// Tells the mailboxes of a new phase, or ends one that is over.
fn attend(scheduler: &Scheduler) {
    if scheduler.ready.has(bits::SWEEP) {
        let shutdown = scheduler.ready.lock().activity.shutdown;
        scheduler.sweep(shutdown.gate());
        // Lowered only now, so that another runner helps rather than starts a call.
        let mut ready = scheduler.ready.lock();
        if ready.activity.shutdown.phase() == shutdown.phase() {
            ready.lower(bits::SWEEP);
        }
        return;
    }
    let deadlines = Guard::new(scheduler);
    // No handler is registered during shutdown, so an empty registry stays so.
    let handlers_are_left = !deadlines.nest(&scheduler.registry).is_empty();
    let ready = deadlines.nest(&scheduler.ready);
    if ready.is_quiet()
        && ready.activity.shutdown.is_over(ready.activity.expecting > 0, handlers_are_left)
    {
        scheduler.next_phase(deadlines, ready);
    }
}
