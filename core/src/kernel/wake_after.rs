//! A future that waits for a time. Its deadline is inside it, so it needs no room elsewhere.
//!
//! ```text
//!   Unstarted ── first poll ──▶ Waiting ── the deadline is served ──▶ Passed
//! ```
//!
//! It is in its dispatcher's store only while it is `Waiting`. From its first poll it is pinned,
//! the deadlines' lock guards all its cells, and its destructor takes it out of the store.

use core::cell::Cell;
use core::marker::PhantomPinned;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll, Waker};

use super::deadline::{Deadline, Home};
use super::expiry::DeadlinesGuard;
use super::ready::bits;
use super::timekeeper::Timekeeper;
use crate::time::Instant;
use crate::wait_list::{discard, wake};

#[repr(C)]
pub(crate) struct WakeAfter<'a> {
    /// While it is unstarted, its time is the delay.
    deadline: Deadline,
    /// It has one exactly while it is waiting.
    waker: Cell<Option<Waker>>,
    timekeeper: &'a Timekeeper,
    /// Only its owner reaches this.
    has_started: Cell<bool>,
    _pinned: PhantomPinned,
}

// SAFETY: what another thread can reach of it is guarded by the deadlines' lock.
unsafe impl Send for WakeAfter<'_> {}
// SAFETY: a shared reference gives nothing.
unsafe impl Sync for WakeAfter<'_> {}

impl Timekeeper {
    /// Waits for `delay` nanoseconds from the first poll.
    #[inline]
    pub(crate) fn wake_after(&self, delay: u64) -> WakeAfter<'_> {
        let (deadline, waker, has_started) = (Deadline::new(), Cell::new(None), Cell::new(false));
        deadline.set_at(Instant::from_nanos(delay));
        WakeAfter { deadline, waker, timekeeper: self, has_started, _pinned: PhantomPinned }
    }
}

impl Future for WakeAfter<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (this, waker) = (&*self, cx.waker().clone());
        let Timekeeper { scheduler, rank } = this.timekeeper;
        if !this.has_started.replace(true) {
            let at = scheduler.deadline_in(this.deadline.at().as_nanos());
            this.waker.set(Some(waker));
            this.deadline.expire_with(expire);
            let node = NonNull::from(this).cast();
            // SAFETY: it has never been set, it is pinned, and `drop` removes it.
            unsafe {
                scheduler.lock_deadlines().set(node, at, Home::Elsewhere, rank | bits::EVERY_TURN)
            };
            return Poll::Pending;
        }
        let deadlines = scheduler.lock_deadlines();
        let (unused, poll) = match this.waker.take() {
            Some(previous) => {
                this.waker.set(Some(waker));
                (previous, Poll::Pending)
            }
            None => (waker, Poll::Ready(())),
        };
        drop(deadlines);
        discard(Some(unused));
        poll
    }
}

/// # Safety
///
/// `node` is the deadline of a [`WakeAfter`], and has just left the store.
unsafe fn expire(deadlines: DeadlinesGuard<'_>, node: NonNull<Deadline>) {
    // SAFETY: it starts with its deadline, and its destructor waits for this lock.
    let waker = unsafe { node.cast::<WakeAfter<'_>>().as_ref() }.waker.take();
    drop(deadlines);
    if let Some(waker) = waker {
        wake(waker);
    }
}

impl Drop for WakeAfter<'_> {
    fn drop(&mut self) {
        if self.has_started.get() {
            let mut deadlines = self.timekeeper.scheduler.lock_deadlines();
            // SAFETY: it is in this store, or has free links.
            unsafe { deadlines.store.remove(NonNull::from(&*self).cast()) };
            drop(deadlines);
            discard(self.waker.take());
        }
    }
}
