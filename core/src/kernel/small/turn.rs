//! Taking messages under the mailbox's lock, in one loop that serves every handler.
//!
//! The loop is not generic, so a handler costs only a short function that moves a message out of its
//! slot, unlocks, and makes the call.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use crate::features::{FIGURES, IfLifecycle, LIFECYCLE, Optional, PLATFORM, TRACE};
use crate::kernel::header::MailboxGuard;
use crate::kernel::ready::{ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::{Slot, read};
use crate::kernel::turn::{Tally, Turn};
use crate::kernel::vtable::{Concurrent, Serial, handler};
use crate::sync::lock::Guard;

/// Calls the locked mailbox's handler with the message in a slot, for the turn that holds its token.
/// Only `lifecycle` has a use for the turn itself, which otherwise stays in registers.
type Call = for<'a> unsafe fn(MailboxGuard<'a>, NonNull<()>, IfLifecycle<NonNull<Turn<'a>>>);

pub(crate) struct Calls(Call);

impl Calls {
    pub(in crate::kernel) const fn serial<M, H: Serial<M>>() -> Self {
        Self(call_serial::<M, H>)
    }

    pub(in crate::kernel) const fn concurrent<M, H: Concurrent<M>>() -> Self {
        Self(call_concurrent::<M, H>)
    }
}

unsafe fn call_serial<'a, M, H: Serial<M>>(
    mailbox: MailboxGuard<'a>,
    slot: NonNull<()>,
    _: IfLifecycle<NonNull<Turn<'a>>>,
) {
    let header = mailbox.header();
    // SAFETY: this is the mailbox's own function, so the slot has an `M` and the room an `H`. The
    // caller's token makes this the only use of that.
    unsafe {
        let (message, scheduler) = (read::<M>(slot), scheduler_of(&mailbox));
        drop(mailbox);
        header.room_waiters.wake(1);
        let (handler, address) = handler::<M, H, _>(header);
        (*handler).call(message, &address, scheduler);
    }
}

unsafe fn call_concurrent<'a, M, H: Concurrent<M>>(
    mailbox: MailboxGuard<'a>,
    slot: NonNull<()>,
    turn: IfLifecycle<NonNull<Turn<'a>>>,
) {
    let header = mailbox.header();
    // SAFETY: as in `call_serial`. The handler is `Sync`, and the token or the batch keeps it there.
    // The caller does not use its turn meanwhile.
    unsafe {
        let (message, scheduler) = (read::<M>(slot), scheduler_of(&mailbox));
        // Without `lifecycle` nothing counts batches, so each call is made with the token held.
        match turn.get() {
            Some(turn) => (*turn.as_ptr()).begin_batch(mailbox),
            None => drop(mailbox),
        }
        header.room_waiters.wake(1);
        let (handler, address) = handler::<M, H, _>(header);
        (*handler).call(message, &address, scheduler);
    }
}

/// # Safety
///
/// The mailbox has a handler.
#[inline(always)]
unsafe fn scheduler_of(mailbox: &MailboxGuard<'_>) -> &'static Scheduler {
    // SAFETY: it has a scheduler too, and in this build they are all static.
    unsafe { mailbox.scheduler.as_ref().unwrap_unchecked().borrow().as_raw().as_ref() }
}

/// Makes a turn's calls, and ends it. `ready` is the lock that its token was popped under.
#[inline(always)]
pub(in crate::kernel) fn run<'a>(mut turn: Turn<'a>, ready: ReadyGuard<'a>) -> Tally {
    let mailbox = if LIFECYCLE {
        // Containing a panic is the platform's code, so no lock may be held across it.
        drop(ready);
        turn.contain(|turn| drop(turn.serve(turn.header.lock())));
        turn.header.lock()
    } else {
        turn.serve(Guard::within(turn.header, ready.into_section()))
    };
    turn.end(mailbox)
}

impl<'a> Turn<'a> {
    #[inline(always)]
    fn serve(&mut self, mut mailbox: MailboxGuard<'a>) -> MailboxGuard<'a> {
        // The pass has just read the clock, if it had to.
        let mut clock_is_fresh = true;
        while mailbox.has_work() && mailbox.may_call() && self.may_go_on() {
            clock_is_fresh =
                PLATFORM && !clock_is_fresh && self.scheduler.ready.has(bits::UNWATCHED);
            if clock_is_fresh {
                drop(mailbox);
                self.scheduler.service();
            } else if mailbox.has_due_source() && mailbox.source_is_next() {
                self.deliver_source(mailbox);
            } else {
                self.deliver_message(mailbox);
            }
            mailbox = self.header.lock();
        }
        mailbox
    }

    #[inline(always)]
    fn may_go_on(&self) -> bool {
        self.tally.taken < self.budget && !self.is_outranked() && !(LIFECYCLE && self.tally.batched)
    }

    #[inline(always)]
    fn deliver_message(&mut self, mut mailbox: MailboxGuard<'a>) {
        let position = mailbox.head_position();
        let marked = FIGURES && mailbox.sampler.next_mark() == Some(position);
        let mut call = None;
        if TRACE || marked || self.is_timed() {
            // Only the token's holder pops, so the message is still there afterwards.
            drop(mailbox);
            if marked {
                self.note_wait(position);
            }
            call = Some(self.begin_call(Some(position)));
            mailbox = self.header.lock();
        }
        let vtable = self.vtable();
        // SAFETY: a turn that is not a batch has the token.
        let slot = vtable.pop(&mut mailbox, unsafe { self.token.as_mut().unwrap_unchecked() });
        self.tally.taken += 1;
        // SAFETY: the vtable is the mailbox's, and the slot has just been popped under this lock.
        unsafe { (vtable.calls.0)(mailbox, slot, Optional::new(NonNull::from(&mut *self))) };
        call.into_iter().for_each(|call| self.end_call(call));
    }

    /// Calls the handler with a source's message. No lock is held.
    ///
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and the turn has its token.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn call_with<M>(&mut self, message: M) {
        let slot = Slot::new(MaybeUninit::new(message));
        // SAFETY: the caller vouches for the type and the token.
        unsafe { self.call_with_slot(NonNull::from(&slot).cast()) }
    }

    /// # Safety
    ///
    /// `slot` has a message for this mailbox, which this takes. The turn has its token.
    #[inline]
    unsafe fn call_with_slot(&mut self, slot: NonNull<()>) {
        let (call, function, header) = (self.begin_call(None), self.vtable().calls.0, self.header);
        // SAFETY: the function is the mailbox's, and the caller vouches for the rest.
        unsafe { function(header.lock(), slot, Optional::new(NonNull::from(&mut *self))) };
        self.end_delivery();
        self.end_call(call);
    }
}
