//! Taking messages under the mailbox's lock, in one loop that serves every handler.
//!
//! The loop is not generic, so a handler costs only a short function that moves a message out of
//! its slot, unlocks, and makes the call.

use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use crate::features::*;
use crate::kernel::header::{Header, MailboxGuard};
use crate::kernel::lifecycle::Life;
use crate::kernel::ready::{ReadyGuard, bits};
use crate::kernel::scheduler::{CONTAINING, Scheduler};
use crate::kernel::sleep::Rouse;
use crate::kernel::slots::{Slot, read};
use crate::kernel::turn::{Call, Tally, Turn};
use crate::kernel::vtable::{Concurrent, Serial, handler};
use crate::options::Priority;
use crate::storage::counted::array_offset;
use crate::sync::lock::{Guard, Section};

/// Calls the locked mailbox's handler, for the turn that holds its token, with the message in the
/// slot of that index.
///
/// Only `lifecycle` has a use for the turn itself, which otherwise stays in registers.
type CallHandler = for<'a> unsafe fn(MailboxGuard<'a>, usize, Base, IfLifecycle<NonNull<Turn<'a>>>);

/// Where the header is that the slots follow. For a message that is built on delivery, it is where
/// one would be if that were its first slot, so that a call need not tell the two apart.
type Base = Optional<*const u8, { (SOURCES || LIFECYCLE) as usize }>;

pub(crate) struct Calls(CallHandler);

impl Calls {
    /// For a mailbox whose turns never come to a call.
    pub(in crate::kernel) const NONE: Self = Self(|_, _, _, _| {});

    pub(in crate::kernel) const fn serial<M, H: Serial<M>>() -> Self {
        Self(call_serial::<M, H>)
    }

    pub(in crate::kernel) const fn concurrent<M, H: Concurrent<M>>() -> Self {
        Self(call_concurrent::<M, H>)
    }
}

unsafe fn call_serial<'a, M, H: Serial<M>>(
    mailbox: MailboxGuard<'a>,
    index: usize,
    base: Base,
    _: IfLifecycle<NonNull<Turn<'a>>>,
) {
    let header = mailbox.header();
    // SAFETY: this is the mailbox's own function, so the slot has an `M` and the room an `H`. The
    // caller's token makes this the only use of that.
    unsafe {
        let (message, scheduler) = take::<M>(&mailbox, index, base);
        drop(mailbox);
        header.room_waiters.wake(1);
        let (handler, address) = handler::<M, H, _>(header);
        (*handler).call(message, &address, scheduler);
    }
}

unsafe fn call_concurrent<'a, M, H: Concurrent<M>>(
    mailbox: MailboxGuard<'a>,
    index: usize,
    base: Base,
    turn: IfLifecycle<NonNull<Turn<'a>>>,
) {
    let header = mailbox.header();
    // SAFETY: as in `call_serial`. The handler is `Sync`, and the token or the batch keeps it
    // there. The caller does not use its turn meanwhile.
    unsafe {
        let (message, scheduler) = take::<M>(&mailbox, index, base);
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

/// The message, and the scheduler.
///
/// # Safety
///
/// These are the arguments of a [`CallHandler`] to a mailbox of `M`s.
#[inline(always)]
unsafe fn take<M>(mailbox: &MailboxGuard<'_>, index: usize, base: Base) -> (M, &'static Scheduler) {
    // SAFETY: the caller vouches for the message, and so for a handler.
    unsafe {
        let base = base.or(mailbox.header().as_raw().as_ptr().cast());
        let slot =
            base.wrapping_add(array_offset::<Header, Slot<M>>() + index * size_of::<Slot<M>>());
        let message = read(NonNull::new_unchecked(slot.cast_mut().cast()));
        (message, scheduler_of(mailbox))
    }
}

/// # Safety
///
/// The mailbox has a handler.
#[inline(always)]
unsafe fn scheduler_of(mailbox: &MailboxGuard<'_>) -> &'static Scheduler {
    // SAFETY: so it has a scheduler, and in this build they are all static.
    unsafe { mailbox.scheduler.as_ref().unwrap_unchecked().borrow().as_raw().as_ref() }
}

/// A turn, as a source is given it. Its address would keep it in memory for every message. So where
/// nothing else needs that, the source makes a turn of its own, under the lender's token.
pub(crate) struct Lent<'t, 'a>(IfLifecycle<NonNull<Turn<'a>>>, PhantomData<&'t mut Turn<'a>>);

/// What a source's own turn took.
pub(crate) type Taken = Optional<usize, { !LIFECYCLE as usize }>;

impl<'a> Lent<'_, 'a> {
    /// `mailbox` is the lender's.
    #[inline(always)]
    pub(in crate::kernel) fn with(
        self,
        mailbox: MailboxGuard<'a>,
        deliver: impl FnOnce(&mut Turn<'a>, MailboxGuard<'a>),
    ) -> Taken {
        let mut own = Turn {
            header: mailbox.header(),
            // SAFETY: a mailbox that is having a turn has a handler.
            scheduler: unsafe { scheduler_of(&mailbox) },
            token: None,
            lane: Priority::High,
            budget: 0,
            tally: Tally::NOTHING,
            sampled: Optional::new(false),
            pace: super::Pace::NONE,
        };
        // SAFETY: the lender's turn is borrowed for as long as this lasts.
        deliver(self.0.get().map_or(&mut own, |lender| unsafe { &mut *lender.as_ptr() }), mailbox);
        Optional::new(own.tally.taken)
    }
}

/// Makes a turn's calls, and ends it. `ready` is the lock that its token was popped under. A turn
/// that leaves an ordinary mailbox with no work passes its last section on.
#[inline(always)]
pub(super) fn run<'a>(mut turn: Turn<'a>, ready: ReadyGuard<'a>) -> (Tally, Option<Section>) {
    if LIFECYCLE && ready.activity.is_contained && CONTAINING.get(&()).is_some() {
        // Containing a panic is the platform's code, so no lock may be held across it.
        drop(ready);
        turn.contain_step(|turn| drop(turn.serve(turn.header.lock())));
        return (turn.end(turn.header.lock()), None);
    }
    let mut mailbox = Guard::within(turn.header, ready.into_section());
    // Taking a source is too long a step to follow that of taking the token. With `lifecycle` so is
    // taking a message, unless a trace lets interrupts in first.
    if LIFECYCLE && !TRACE || DEADLINES && mailbox.has_due_source() {
        mailbox.allow_interrupts();
    }
    let (mailbox, has_work) = turn.guarded(|turn| turn.serve(mailbox));
    // The usual end comes first, so that the loop jumps straight to it.
    if !has_work && mailbox.hooks().is_none() {
        return (turn.tally, turn.give_back_plainly(mailbox, false));
    }
    let Some(hooks) = mailbox.hooks() else {
        return (turn.tally, turn.give_back_plainly(mailbox, true));
    };
    (hooks.end_turn)(&mut turn, mailbox);
    (turn.tally, None)
}

impl<'a> Turn<'a> {
    /// Returns the lock, and whether work is left.
    #[inline(always)]
    fn serve(&mut self, mut mailbox: MailboxGuard<'a>) -> (MailboxGuard<'a>, bool) {
        let header = mailbox.header();
        mailbox.note_progress();
        loop {
            if !mailbox.may_call() {
                return (mailbox, true);
            } else if mailbox.has_due_source() && mailbox.source_is_next() {
                self.deliver_source(mailbox);
            } else if mailbox.depth() > 0 {
                self.deliver_message(mailbox);
            } else {
                return (mailbox, false);
            }
            mailbox = header.lock();
            mailbox.note_progress();
            if !mailbox.has_work() {
                return (mailbox, false);
            }
            let disturbed_by = self.outranked_by() | if PLATFORM { bits::UNWATCHED } else { 0 };
            if self.scheduler.ready.has(disturbed_by) {
                if PLATFORM && !self.is_outranked() {
                    drop(mailbox);
                    self.scheduler.service();
                    mailbox = header.lock();
                }
                if !PLATFORM || self.is_outranked() {
                    return (mailbox, true);
                }
            }
            if self.tally.taken >= self.budget || self.tally.is_batch() {
                return (mailbox, true);
            }
        }
    }

    /// What [`give_back`](Self::give_back) comes to for an ordinary mailbox, whose waiters have been
    /// told of each slot as it was freed.
    #[inline(always)]
    fn give_back_plainly(self, mut mailbox: MailboxGuard<'a>, has_work: bool) -> Option<Section> {
        // Not `book`, which also pays for the discards and panics that cannot have happened here.
        mailbox.totals.handled.add(self.tally.taken as u64);
        let Some(token) = self.token else {
            mailbox.life.get_mut().into_iter().for_each(Life::end_batch);
            return Some(mailbox.into_section());
        };
        if has_work {
            mailbox.return_token(token);
            mailbox.queue_and_unlock(Rouse::Nobody);
            return None;
        }
        let mut ready = mailbox.nest(&self.scheduler.ready);
        mailbox.return_idle_token(token, &mut ready);
        drop(ready);
        Some(mailbox.into_section())
    }

    #[inline(always)]
    fn deliver_message(&mut self, mut mailbox: MailboxGuard<'a>) {
        let (header, position) = (mailbox.header(), mailbox.head_position());
        let marked = mailbox.is_marked(position);
        let mut call = Call::UNOBSERVED;
        if TRACE || marked || self.is_timed() {
            // Only the token's holder pops, so the message is still there afterwards.
            drop(mailbox);
            if marked {
                self.note_wait(position);
            }
            call = self.begin_call(Some(position));
            mailbox = header.lock();
        }
        // SAFETY: a turn that is not a batch has the token.
        let index = mailbox.pop(unsafe { self.token.as_mut().unwrap_unchecked() });
        self.tally.taken += 1;
        // SAFETY: the slot has just been popped under this lock.
        unsafe { self.call(mailbox, index, header.as_raw().as_ptr().cast()) };
        self.end_call(call);
    }

    /// # Safety
    ///
    /// As [`CallHandler`] describes, there is a message for this to take. The turn, or its
    /// lender, has the token.
    #[inline(always)]
    unsafe fn call(&mut self, mailbox: MailboxGuard<'a>, index: usize, base: *const u8) {
        let (call, turn) = (self.vtable().calls.0, Optional::new(NonNull::from(&mut *self)));
        // SAFETY: the function is the mailbox's own, and the caller vouches for the rest.
        unsafe { call(mailbox, index, Optional::new(base), turn) }
    }

    /// Each is counted as it is made.
    #[inline(always)]
    pub(in crate::kernel) fn count_calls(&mut self) {}

    /// Lets a source make its call.
    #[inline(always)]
    pub(in crate::kernel) fn lend(&mut self, deliver: impl FnOnce(Lent<'_, 'a>) -> Taken) {
        let turn = Optional::new(NonNull::from(&mut *self));
        self.tally.taken += deliver(Lent(turn, PhantomData)).or(0);
    }

    /// Calls the handler with a source's message. No lock is held.
    ///
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and the turn or its lender has the token.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn call_with<M>(&mut self, message: M) {
        let slot = Slot::new(MaybeUninit::new(message));
        let base =
            ptr::from_ref(&slot).cast::<u8>().wrapping_sub(array_offset::<Header, Slot<M>>());
        // SAFETY: the caller vouches for the type and the token.
        unsafe { self.call_with_first_slot(base) }
    }

    /// # Safety
    ///
    /// The first slot after `base` has a message for this mailbox, which this takes. The turn has
    /// its token.
    #[inline]
    unsafe fn call_with_first_slot(&mut self, base: *const u8) {
        let call = self.begin_call(None);
        // SAFETY: the caller vouches for the slot.
        unsafe { self.call(self.header.lock(), 0, base) };
        self.end_delivery();
        self.end_call(call);
    }
}
