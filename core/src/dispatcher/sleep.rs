//! How runners go to sleep and are woken, with no wake-up lost.
//!
//! A runner counts itself as a sleeper under the same lock that work is queued under. Whoever then
//! queues work takes one off that count, and calls [`Platform::wake`](crate::Platform::wake) once
//! it holds no lock.

use super::Queue;
#[cfg(feature = "platform")]
use super::{Status, queue::SERVICE};
use crate::Scheduler;
use crate::storage::counted::Ref;

/// A wake-up that is owed, to be made once no lock is held.
#[must_use]
pub(crate) struct Wake {
    #[cfg(feature = "platform")]
    scheduler: Option<Ref<Scheduler>>,
}

impl Wake {
    pub(crate) const NONE: Self = Self {
        #[cfg(feature = "platform")]
        scheduler: None,
    };

    #[inline]
    pub(crate) fn for_work(_scheduler: &Ref<Scheduler>, _queue: &mut Queue) -> Self {
        Self {
            #[cfg(feature = "platform")]
            scheduler: _scheduler.claim_helper(_queue).then(|| _scheduler.clone()),
        }
    }

    /// A spinning runner is no help here: it may find a long call to make, and miss the deadline.
    #[cfg(feature = "platform")]
    pub(crate) fn for_deadline(scheduler: &Ref<Scheduler>, queue: &mut Queue) -> Self {
        Self { scheduler: queue.claim_sleeper().then(|| scheduler.clone()) }
    }

    #[inline]
    pub(crate) fn fire(self) {
        #[cfg(feature = "platform")]
        if let Some(scheduler) = self.scheduler {
            scheduler.wake();
        }
    }
}

#[cfg(feature = "platform")]
impl Queue {
    #[inline]
    pub(crate) fn claim_sleeper(&mut self) -> bool {
        let any = self.sleepers > 0;
        self.sleepers -= crate::sync::Count::from(any);
        any
    }

    /// Whether a runner that begins a call, of who knows what length, leaves a deadline to nobody.
    #[inline]
    pub(super) fn needs_a_watcher(&self) -> bool {
        #[cfg(feature = "host")]
        return self.unwatched && self.deadline.is_some();
        #[cfg(not(feature = "host"))]
        false
    }
}

#[cfg(feature = "platform")]
impl Scheduler {
    /// Checks for work and, if there is none, arranges for [`Platform::wake`] to be called when
    /// some comes, in one step.
    ///
    /// After [`Status::Idle`] or [`Status::IdleUntil`] the caller sleeps until it is woken, or
    /// until that time. After the others it must not.
    ///
    /// [`Platform::wake`]: crate::Platform::wake
    pub fn prepare_to_sleep(&self) -> Status {
        let mut queue = self.queue().lock();
        let status = self.status(&queue);
        if let Status::Idle | Status::IdleUntil(_) = status {
            queue.sleepers = (queue.sleepers + 1).min(self.runners());
            #[cfg(feature = "host")]
            {
                queue.unwatched = false;
            }
        }
        status
    }

    /// For a runner that prepared to sleep, and is up again without having been woken. Returns
    /// `false` if a wake-up is on its way all the same.
    ///
    /// A lone runner may leave this out, at the cost of one needless wake-up. Among several, it is
    /// also how the watch for the next deadline is handed on.
    pub fn cancel_sleep(&self) -> bool {
        let mut queue = self.queue().lock();
        #[cfg(feature = "host")]
        {
            queue.unwatched = true;
        }
        queue.claim_sleeper()
    }

    /// Ends the running turns after their current calls, and has a runner look at the clock. An
    /// alarm interrupt calls this, so that a timer need not wait for the end of a turn.
    pub fn nudge(&self) {
        let mut queue = self.queue().lock();
        self.raise(&mut queue, SERVICE);
        let claimed = queue.claim_sleeper();
        drop(queue);
        if claimed {
            self.wake();
        }
    }

    /// Claims a sleeper for new work, unless a spinning runner is about to find it.
    #[inline]
    pub(super) fn claim_helper(&self, queue: &mut Queue) -> bool {
        #[cfg(feature = "host")]
        if queue.sleepers > 0 && self.crew.is_spinning() {
            return false;
        }
        queue.claim_sleeper()
    }

    #[cold]
    pub(crate) fn wake(&self) {
        if let Some(platform) = self.platform() {
            platform.wake();
        }
        // All of them, since any one may be dropped before it is polled again.
        #[cfg(feature = "async")]
        self.tasks.wake_all();
    }
}
