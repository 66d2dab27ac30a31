//! Asking a dispatcher to shut down, and asking whether it is idle or has stopped.

use core::time::Duration;

use super::Gate;
use super::shutdown::{Phase, REPORTER};
use super::stop::CODE;
use crate::kernel::expiry::link_service;
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::sync::lock::Guard;
use crate::time::{Instant, nanos};

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl Scheduler {
    /// Begins to shut down, and returns at once. A handler may ask for it.
    ///
    /// Only handlers may still post, and those that [asked](crate::Handler::life_events) are told.
    /// Sources fall silent, but for those of a handler that is
    /// [kept alive](crate::Context::keep_alive). Handlers run until nothing is queued, running,
    /// reserved or kept alive, or for `limit` at most: no call starts after that, and what is left
    /// is discarded. They are dropped last, and from then on `poll` says
    /// [`Status::Stopped`](crate::Status::Stopped).
    ///
    /// It asks every dispatcher that this one [shuts down with](crate::Runner::share_shutdown).
    /// Asking again can only bring the deadline nearer. It takes time in proportion to the number
    /// of handlers.
    pub fn request_shutdown(&self, limit: Duration) {
        REPORTER.link(&CODE);
        link_service();
        let limit = nanos(limit);
        self.for_each_in_group(|member| member.begin_shutdown(limit));
    }

    #[inline(always)]
    fn begin_shutdown(&self, limit: u64) {
        let limit = self.deadline_in(limit);
        let mut deadlines = Guard::new(self);
        let mut ready = deadlines.nest(&self.ready);
        if !ready.activity.shutdown.request(Phase::Sealing) {
            return;
        }
        ready.publish_shutdown();
        drop(ready);
        let (nearer, limit) = (limit < deadlines.earliest(), limit.min(deadlines.shutdown_limit()));
        deadlines.expect_deadline(bits::SERVICE);
        deadlines.set_shutdown_limit(limit);
        if nearer {
            deadlines.announce()
        } else {
            drop(deadlines)
        }

        self.sweep(Gate::Closing);
        self.ready.lock().activity.shutdown.request(Phase::Closing);
        self.alert(bits::SERVICE);
    }

    /// Moves a shutdown on by one phase, without waiting for the handlers that are running. A
    /// backend does this when the deadline has passed and one of them is stuck.
    pub fn force_shutdown(&self) {
        let deadlines = Guard::new(self);
        let mut ready = deadlines.nest(&self.ready);
        if ready.activity.shutdown.has_begun() && !ready.activity.shutdown.has_stopped() {
            ready.activity.shutdown.note_forced();
            self.next_phase(deadlines, ready);
            self.alert(bits::SERVICE);
        }
    }

    /// Whether shutdown has been asked for.
    pub fn is_shutting_down(&self) -> bool {
        self.ready.lock().activity.shutdown.has_begun()
    }

    /// When shutdown's limit passes or passed: the nearest that has been asked for, or else
    /// [`Instant::MAX`].
    #[cfg(feature = "host")]
    #[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
    pub fn shutdown_deadline(&self) -> Instant {
        Instant::from_nanos(!*Guard::new(self).nearest_lead)
    }

    /// Whether shutdown has finished.
    pub fn is_stopped(&self) -> bool {
        self.ready.lock().activity.shutdown.has_stopped()
    }

    /// Whether shutdown reached its deadline with work left.
    pub fn timed_out(&self) -> bool {
        self.ready.lock().activity.shutdown.timed_out()
    }

    /// How many one-shot timers were still pending when shutdown ended them. On bare metal the count
    /// stops at 2¹⁶ − 1.
    pub fn unfired_timers(&self) -> usize {
        self.registry.lock().retired.unfired as usize
    }

    /// Whether nothing is queued, running, reserved or due. Timers that are not due do not count.
    pub fn is_idle(&self) -> bool {
        let now = self.may_have_deadline().then(|| self.read_clock().min(Instant::LAST));
        let deadlines = Guard::new(self);
        let ready = deadlines.nest(&self.ready);
        let due = now.is_some_and(|now| deadlines.earliest() <= now);
        ready.expecting_if_quiet() == Some(0) && !due
    }
}

#[cfg(feature = "async")]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
impl Scheduler {
    /// Waits until it [is idle](Self::is_idle), or has stopped.
    pub async fn idle(&self) {
        REPORTER.link(&CODE);
        self.idle_waiters.until(|| (self.is_idle() || self.is_stopped()).then_some(())).await;
    }

    /// Waits until shutdown has finished.
    pub async fn stopped(&self) {
        self.stop_waiters.until(|| self.is_stopped().then_some(())).await;
    }
}
