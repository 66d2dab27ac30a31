//! One bounded pass.

use super::Queue;
use super::turn::Turn;
use crate::storage::counted::Borrowed;
use crate::sync::{Count, Guard};
use crate::{Instant, Scheduler};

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

impl Scheduler {
    /// Gives turns of up to `turn` messages, until that many have been taken in all. Returns the
    /// number of calls too.
    ///
    /// # Safety
    ///
    /// The handlers registered here may be called and dropped in the caller's context.
    #[inline]
    pub(super) unsafe fn pass(&self, turn: Count) -> (Status, Count) {
        let (mut spent, mut calls) = (0, 0);
        loop {
            let mut queue = self.lock_for_turn(spent == 0);
            let next = if spent == 0 || spent < turn { self.pop(&mut queue) } else { None };
            let Some((header, lane)) = next else {
                return (self.end_pass(queue), calls);
            };
            self.unlock_and_get_help(queue);

            // SAFETY: `pop` gave us the token, which keeps the mailbox registered and so alive.
            // The caller vouches for the context.
            let tally = unsafe { Turn::run(self, Borrowed::from_raw(header), lane, turn) };
            if cfg!(not(feature = "lifecycle")) {
                // With no pass to account for, there is nothing to gain from another turn.
                return (self.status_unlocked(), tally.handled());
            }
            spent += tally.taken.max(1);
            calls += tally.handled();
        }
    }

    /// Wakes another runner if there is work, or a deadline, that the caller is not about to see to.
    #[inline]
    #[allow(unused_mut, reason = "only `platform` has sleepers")]
    pub(super) fn unlock_and_get_help(&self, mut queue: Guard<'_, Queue>) {
        #[cfg(feature = "platform")]
        let helper = (self.has_work() || queue.needs_a_watcher()) && self.claim_helper(&mut queue);
        drop(queue);
        #[cfg(feature = "platform")]
        if helper {
            self.wake();
        }
    }

    /// Locks the queue, having first seen to whatever has fallen due.
    #[inline]
    fn lock_for_turn(&self, _first: bool) -> Guard<'_, Queue> {
        #[cfg(feature = "platform")]
        {
            use crate::sync::atomic::Ordering::Relaxed;

            let now = self.timed.load(Relaxed).then(|| self.now());
            #[allow(unused_mut, reason = "only `lifecycle` counts passes")]
            let mut queue = self.queue().lock();
            #[cfg(feature = "lifecycle")]
            {
                queue.running += Count::from(_first);
            }
            let due = now.is_some_and(|now| queue.deadline.is_some_and(|deadline| deadline <= now));
            if !due && self.ready.load(Relaxed) & super::queue::SERVICE == 0 {
                return queue;
            }
            self.service(queue, now);
        }
        self.queue().lock()
    }

    /// Whether the next turn would begin by seeing to a timer or another deadline.
    #[cfg(feature = "host")]
    pub(super) fn has_deadline_due(&self) -> bool {
        let now = self.timed.load(crate::sync::atomic::Ordering::Relaxed).then(|| self.now());
        now.is_some_and(|now| self.queue().lock().deadline.is_some_and(|deadline| deadline <= now))
    }

    #[cfg(feature = "platform")]
    #[cold]
    fn service(&self, mut queue: Guard<'_, Queue>, now: Option<Instant>) {
        self.lower(&mut queue, super::queue::SERVICE);
        #[cfg(feature = "lifecycle")]
        let sweep = queue.shutdown.take_sweep();
        drop(queue);
        let _now = now.unwrap_or_else(|| self.now());
        #[cfg(feature = "sources")]
        self.expire_timers(_now);
        #[cfg(feature = "lifecycle")]
        self.expire_lives(_now, sweep);
    }

    #[inline]
    fn end_pass(&self, queue: Guard<'_, Queue>) -> Status {
        #[cfg(feature = "lifecycle")]
        return self.leave(queue);
        #[cfg(not(feature = "lifecycle"))]
        self.status(&queue)
    }

    #[inline]
    pub(super) fn status(&self, _queue: &Queue) -> Status {
        if self.has_work() {
            return Status::Busy;
        }
        #[cfg(feature = "lifecycle")]
        if _queue.shutdown.has_stopped() {
            return Status::Stopped;
        }
        #[cfg(feature = "platform")]
        if let Some(deadline) = _queue.deadline {
            return Status::IdleUntil(deadline);
        }
        Status::Idle
    }

    #[inline]
    fn status_unlocked(&self) -> Status {
        match () {
            () if self.has_work() => Status::Busy,
            () if cfg!(feature = "sources") => self.status(&self.queue().lock()),
            () => Status::Idle,
        }
    }
}
