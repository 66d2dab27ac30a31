//! The code that each handler has to itself: loops that take its messages, into which it is inlined.

use core::ptr::NonNull;

use crate::kernel::header::Header;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::read;
use crate::kernel::turn::Turn;
use crate::kernel::vtable::{Concurrent, Serial, handler};
use crate::storage::counted::Borrowed;
use crate::sync::Count;

/// Calls a serial handler with each message before a position, and with one at least. It stops early
/// if the mailbox needs attention, or the ready queue's summary has any of some bits.
///
/// The caller has the token. The position is after the head, or the loop would pass it, and the
/// caller has seen a tail that is at that position or past it.
pub(super) type Run = unsafe fn(Borrowed<'_, Header>, &Scheduler, Count, u8);

/// Each function is for a mailbox that has these calls.
pub(crate) struct Calls {
    pub(super) taking: Taking,
    /// A serial handler's [`Run`] of one message, which needs no loop and saves no registers.
    pub(super) run_one: Option<unsafe fn(Borrowed<'_, Header>, &Scheduler)>,
    /// Makes one call, with the message in a slot that is not the mailbox's. It moves that out,
    /// and the turn has the token.
    pub(super) call: unsafe fn(&mut Turn<'_>, NonNull<()>),
}

#[derive(Clone, Copy)]
pub(super) enum Taking {
    Serial(Run),
    /// Makes the calls of a batch. The turn has the token.
    Concurrent(unsafe fn(&mut Turn<'_>)),
}

impl Calls {
    /// For a mailbox whose turns never come to a call.
    pub(in crate::kernel) const NONE: Self =
        Self { taking: Taking::Serial(|_, _, _, _| {}), run_one: None, call: |_, _| {} };

    pub(in crate::kernel) const fn serial<M, H: Serial<M>>() -> Self {
        let taking = Taking::Serial(run_serially::<M, H>);
        Self { taking, run_one: Some(run_one::<M, H>), call: call_serial::<M, H> }
    }

    pub(in crate::kernel) const fn concurrent<M, H: Concurrent<M>>() -> Self {
        let taking = Taking::Concurrent(run_batch::<M, H>);
        Self { taking, run_one: None, call: call_concurrent::<M, H> }
    }

    #[inline(always)]
    pub(super) fn is_serial(&self) -> bool {
        matches!(self.taking, Taking::Serial(_))
    }
}

unsafe fn run_serially<M, H: Serial<M>>(
    header: Borrowed<'_, Header>,
    scheduler: &Scheduler,
    end: Count,
    disturbed_by: u8,
) {
    // SAFETY: this is the mailbox's own function, and the token is held throughout.
    let (handler, address) = unsafe { handler::<M, H, _>(header) };
    loop {
        // SAFETY: the mailbox's messages are `M`s, a serial handler's token alone reaches the
        // cursor, and the head is before `end`.
        let (message, position) = unsafe { header.take::<M>() };
        header.room_waiters.wake(1);
        // SAFETY: the token makes this the only use of the handler.
        unsafe { (*handler).call(message, &address, scheduler) };
        if position.wrapping_add(1) == end
            || header.attention.get() != 0
            || scheduler.ready.has(disturbed_by)
        {
            return;
        }
    }
}

unsafe fn run_one<M, H: Serial<M>>(header: Borrowed<'_, Header>, scheduler: &Scheduler) {
    #[cold]
    #[inline(never)]
    fn wake_a_waiter_first(header: &Header, call: impl FnOnce()) {
        header.room_waiters.wake(1);
        call();
    }

    // SAFETY: as in `run_serially`.
    let (message, _) = unsafe { header.take::<M>() };
    // SAFETY: as in `run_serially`.
    let call = move |message| unsafe {
        let (handler, address) = handler::<M, H, _>(header);
        (*handler).call(message, &address, scheduler);
    };
    match header.room_waiters.is_occupied() {
        true => wake_a_waiter_first(&header, move || call(message)),
        false => call(message),
    }
}

unsafe fn run_batch<M, H: Concurrent<M>>(turn: &mut Turn<'_>) {
    // SAFETY: this is the mailbox's own function. The handler is `Sync`, and is not dropped while
    // the token is held or the batch is counted.
    let (handler, address) = unsafe { handler::<M, H, _>(turn.header) };
    // SAFETY: the mailbox's messages are `M`s.
    while let Some((message, position)) = unsafe { turn.take_shared::<M>() } {
        let call = turn.begin_call(Some(position));
        // SAFETY: the batch keeps the handler there.
        unsafe { (*handler).call(message, &address, turn.scheduler) };
        turn.end_call(call);
        if !turn.batch_goes_on() {
            return;
        }
    }
}

unsafe fn call_serial<M, H: Serial<M>>(turn: &mut Turn<'_>, slot: NonNull<()>) {
    // SAFETY: this is the mailbox's own function, so the slot has an `M` and the room an `H`. The
    // token makes this the only use of that.
    unsafe {
        let (handler, address) = handler::<M, H, _>(turn.header);
        (*handler).call(read::<M>(slot), &address, turn.scheduler);
    }
}

unsafe fn call_concurrent<M, H: Concurrent<M>>(turn: &mut Turn<'_>, slot: NonNull<()>) {
    // SAFETY: as in `call_serial`. The handler is `Sync`, and the batch keeps it there.
    unsafe {
        let (message, (handler, address)) = (read::<M>(slot), handler::<M, H, _>(turn.header));
        turn.begin_batch(turn.header.lock_to_run());
        (*handler).call(message, &address, turn.scheduler);
    }
}
