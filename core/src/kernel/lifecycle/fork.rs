//! One dispatcher's part in a `fork`: holding all its locks across it, and making the child's copy
//! inert.
//!
//! An inert dispatcher has stopped, and each of its mailboxes stands at [`Gate::Dropping`] for good.
//! There posts are refused, outcomes are late, and the token is never queued. So the handler and its
//! backlog are neither run nor dropped, and the registry's reference leaks them.

use core::cell::Cell;
use core::ptr::NonNull;

use super::Gate;
use super::registry::Walk;
use super::shutdown::Phase;
use crate::error::Refusal;
use crate::kernel::header::Header;
use crate::kernel::scheduler::Scheduler;
use crate::storage::counted::Borrowed;
use crate::sync::lock::{BareLock, Lockable};
use crate::wait_list::WaitList;

/// The last of a registry's mailboxes whose lock is held for a fork. So are all before it: a locked
/// one cannot leave, and a new one joins at the end.
pub(crate) struct HeldMailboxes(Cell<Option<NonNull<Header>>>);

impl HeldMailboxes {
    pub(crate) const fn none() -> Self {
        Self(Cell::new(None))
    }
}

impl Header {
    fn wait_lists(&self) -> [&WaitList; 2] {
        [&self.room_waiters, &self.change_waiters]
    }
}

impl Scheduler {
    pub(crate) fn hold_deadlines(&self) {
        self.deadlines.bare().hold();
    }

    pub(crate) fn hold_registry(&self) {
        self.registry.bare().hold();
    }

    /// # Safety
    ///
    /// The caller holds it, by `hold_registry`.
    pub(crate) unsafe fn release_registry(&self) {
        // SAFETY: the caller vouches for that.
        unsafe { self.registry.bare().release() }
    }

    /// Takes the locks of the mailboxes after those that are `held`, until it finds one in use.
    /// Returns whether it has them all.
    ///
    /// # Safety
    ///
    /// The caller holds the registry, and has given `held` to no other dispatcher.
    pub(crate) unsafe fn try_hold_mailboxes(&self, held: &HeldMailboxes) -> bool {
        // SAFETY: the registry is held, and a mailbox that is locked has stayed in it.
        unsafe { self.mailboxes_after(held.0.get()) }.all(|header| {
            let is_held = header.right_of_way.try_with(|| header.as_lock().bare().try_hold());
            is_held.then(|| held.0.set(Some(header.as_raw()))).is_some()
        })
    }

    /// # Safety
    ///
    /// The caller holds the registry.
    pub(crate) unsafe fn hold_inner_locks(&self) {
        // SAFETY: the caller vouches for that.
        unsafe { self.inner_locks() }.for_each(BareLock::hold);
    }

    /// # Safety
    ///
    /// The caller holds the deadlines, the registry, every mailbox, and the inner locks.
    pub(crate) unsafe fn release_all(&self, held: &HeldMailboxes) {
        held.0.set(None);
        // SAFETY: the caller holds each. The registry is let go after the walks through it, and
        // until then no mailbox can leave it or be freed.
        unsafe {
            self.inner_locks().for_each(|lock| lock.release());
            self.mailboxes_after(None).for_each(|header| header.as_lock().bare().release());
            self.release_registry();
            self.deadlines.bare().release();
        }
    }

    /// Those that come after the registry's, in their order.
    ///
    /// # Safety
    ///
    /// The caller holds the registry for as long as it uses the result.
    unsafe fn inner_locks(&self) -> impl Iterator<Item = BareLock<'_>> {
        // SAFETY: the caller vouches for that.
        let of_mailboxes = unsafe { self.mailboxes_after(None) }.flat_map(|header| {
            let [room, change] = header.get().wait_lists().map(WaitList::bare_lock);
            [header.get().cursor.bare_lock(), room, change]
        });
        core::iter::once(self.ready.as_lock().bare())
            .chain(self.ready.shards.bare_locks())
            .chain(self.wait_lists().map(WaitList::bare_lock))
            .chain(of_mailboxes)
    }

    /// # Safety
    ///
    /// The caller holds the registry for as long as it uses the result. `last` is in it.
    unsafe fn mailboxes_after(
        &self,
        mut last: Option<NonNull<Header>>,
    ) -> impl Iterator<Item = Borrowed<'_, Header>> {
        // SAFETY: the registry is held, so `last` and each mailbox that follows stay in it, alive.
        core::iter::from_fn(move || unsafe {
            let next = self.registry.assume_held().member_after(last)?;
            last = Some(next);
            Some(Borrowed::from_raw(next))
        })
    }

    fn wait_lists(&self) -> [&WaitList; 3] {
        [&self.sleeping_tasks, &self.idle_waiters, &self.stop_waiters]
    }

    /// For a child that has one thread, and no lock held. It calls no user code.
    pub(crate) fn make_inert(&self) {
        // First, so that nothing below wakes anyone. Most waiters are on the stacks of threads that
        // have gone, which the child's own threads will be given.
        self.wait_lists().into_iter().for_each(WaitList::forget_waiters);
        let mut ready = self.ready.lock();
        while ready.claim_sleeper() {}
        ready.activity.shutdown.request(Phase::Stopped);
        ready.publish_shutdown();
        drop(ready);
        // The same goes for futures that wait for a time.
        let mut deadlines = self.lock_deadlines();
        while deadlines.store.first().is_some() {
            // SAFETY: a heap is always in order, and whatever was in it may be left out of it.
            unsafe { deadlines.store.remove_first() };
        }
        drop(deadlines);

        for header in Walk::new(self) {
            header.wait_lists().into_iter().for_each(WaitList::forget_waiters);
            let mut mailbox = header.borrow().lock();
            mailbox.advance(Gate::Dropping, Refusal::ShuttingDown);
            mailbox.apply();
        }
    }
}
