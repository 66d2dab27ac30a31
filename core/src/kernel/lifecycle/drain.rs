//! A draining removal, and its limit: a deadline in the mailbox's header.

use core::mem::offset_of;
use core::ptr::NonNull;
use core::time::Duration;

use super::{Gate, Generation};
use crate::error::{ControlError, Refusal};
use crate::kernel::deadline::{Deadline, Home};
use crate::kernel::expiry::DeadlinesGuard;
use crate::kernel::header::Header;
use crate::kernel::ready::bits;
use crate::kernel::turn::Turn;
use crate::storage::counted::Borrowed;
use crate::time::nanos;

impl Borrowed<'_, Header> {
    pub(crate) fn drain(self, generation: Generation, limit: Duration) -> Result<(), ControlError> {
        // First, so that it accepts nothing once this handler may have finished.
        if let Some((second, generation)) = self.second(generation) {
            let _ = second.borrow().drain(generation, limit);
        }
        // If the handler is still there below, it was there now, so this is its scheduler.
        let scheduler = self.scheduler().ok_or(ControlError::Stale)?;
        let limit = scheduler.deadline_in(nanos(limit));
        let mut deadlines = scheduler.lock_deadlines();
        let mut mailbox = deadlines.nest(self);
        if !mailbox.has(generation) {
            return Err(ControlError::Stale);
        }
        let nearer = match mailbox.life.gate() {
            Gate::Open | Gate::Closing => true,
            Gate::Draining => limit < self.drain_limit.at(),
            _ => false,
        };
        mailbox.advance(Gate::Draining, Refusal::Removed);
        drop(mailbox);
        if nearer {
            self.drain_limit.expire_with(end_drain);
            // SAFETY: it is only ever in this store, from which `close` removes it before the
            // registry lets the mailbox go. That takes this lock, after the gate has passed on.
            unsafe {
                deadlines.store.remove(self.drain_node());
                deadlines.set(self.drain_node(), limit, Home::Elsewhere, bits::SERVICE);
            }
        } else {
            drop(deadlines);
        }
        self.lock().apply();
        Ok(())
    }

    fn drain_node(self) -> NonNull<Deadline> {
        // SAFETY: the field is within the header.
        unsafe { self.as_raw().byte_add(offset_of!(Header, drain_limit)).cast() }
    }
}

/// # Safety
///
/// `node` is a mailbox's drain limit, which has just left the store.
unsafe fn end_drain(deadlines: DeadlinesGuard<'_>, node: NonNull<Deadline>) {
    // SAFETY: this undoes `drain_node`. The mailbox cannot close while the deadlines are locked.
    let header = unsafe {
        Borrowed::<Header>::from_raw(node.byte_sub(offset_of!(Header, drain_limit)).cast()).retain()
    };
    // Told under the deadlines' lock, so that no runner that has looked at the clock starts a call.
    let mut mailbox = deadlines.nest(header.borrow());
    let (scheduler, overdue) = (deadlines.owner(), mailbox.overdue());
    if mailbox.life.gate() == Gate::Draining {
        mailbox.advance(Gate::Discarding, Refusal::Removed);
        mailbox.publish_attention();
    }
    drop(mailbox);
    drop(deadlines);
    overdue.report(scheduler);
    header.borrow().lock().apply();
}

impl Turn<'_> {
    /// For a mailbox that is about to close.
    pub(super) fn cancel_drain_limit(&self) {
        // SAFETY: the deadlines are sorted, and the limit is in their store or in none.
        unsafe { self.scheduler.lock_deadlines().store.remove(self.header.drain_node()) };
    }
}
