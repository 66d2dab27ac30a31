//! Blocking a thread until a mailbox or a pool has a slot for it.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use postlude_core::{
    Address, Figures, Instant, Owned, Permit, PoolHandle, Refusal, Refused, Vacancy,
};

use crate::back_off::{give_way_for_slot, pause};
use crate::blocking::{WaitError, wait};
use crate::clock::now;
use crate::contain::inside_handler;

/// How many times a post or a take tries again, after a pause or a yield, before it sleeps.
const RETRIES: u32 = 12;

thread_local! {
    /// In its last wait for a slot, this thread was woken and found the slot gone.
    static LOST_A_SLOT: Cell<bool> = const { Cell::new(false) };
}

fn refusal(error: WaitError) -> Refusal {
    if error == WaitError::InsideHandler { Refusal::InsideHandler } else { Refusal::Full }
}

/// Gives the number of each further attempt that is worth making before going to sleep, after a short
/// delay. A thread that streams then seldom sleeps, and nobody has to wake it.
fn retries(deadline: Instant, taken: impl Fn() -> u64) -> impl Iterator<Item = u32> {
    let count = if inside_handler() { 0 } else { RETRIES };
    (0..count).take_while(move |_| now() < deadline).map_while(move |attempt| match attempt {
        ..2 => {
            pause(attempt + 1);
            Some(attempt)
        }
        // Only a waiter is protected from a rival, to whom a yield may give a whole time slice.
        _ => (!LOST_A_SLOT.get() && give_way_for_slot(&taken)).then_some(attempt),
    })
}

/// Takes a slot if one is free. Finding none is not counted as a refusal.
#[inline]
fn at_once<F: Future>(room: F) -> Option<F::Output> {
    match pin!(room).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(slot) => Some(slot),
        Poll::Pending => None,
    }
}

fn wait_for_slot<F: Future>(room: F, deadline: Instant) -> Result<F::Output, WaitError> {
    let (mut room, mut polls) = (pin!(room), 0u8);
    let counted = poll_fn(|cx| {
        polls = polls.saturating_add(1);
        room.as_mut().poll(cx)
    });
    let outcome = wait(counted, deadline.duration_since(now()));
    LOST_A_SLOT.set(polls > 2);
    outcome
}

/// Posting and reserving that wait for room. It is implemented for [`Address`] only.
pub trait AddressExt<M>: sealed::Sealed {
    /// Posts `message`, waiting for room for at most `limit`.
    ///
    /// Behind a long backlog it may sleep for up to about 300 µs though a slot has come free, so as
    /// to leave the CPU to the handler.
    ///
    /// # Errors
    ///
    /// As for [`Address::post`], where [`Refusal::Full`] means that the limit passed. A handler
    /// that finds no room gets [`Refusal::InsideHandler`] at once.
    fn post_timeout(&self, message: M, limit: Duration) -> Result<(), Refused<M>>;

    /// Takes a slot as [`Address::permit`] does, waiting for room as
    /// [`post_timeout`](Self::post_timeout) does. [`Permit::reserve`] makes a completion of it.
    ///
    /// # Errors
    ///
    /// As for `post_timeout`.
    fn permit_timeout(&self, limit: Duration) -> Result<Permit<M>, Refusal>;
}

impl<M> AddressExt<M> for Address<M> {
    #[inline]
    fn post_timeout(&self, message: M, limit: Duration) -> Result<(), Refused<M>> {
        match self.offer(message) {
            Err(Refused { reason: Refusal::Full, payload, .. }) => {
                post_when_room(self, payload, limit)
            }
            settled => settled,
        }
    }

    #[inline]
    fn permit_timeout(&self, limit: Duration) -> Result<Permit<M>, Refusal> {
        match at_once(self.room()).map_or_else(|| permit_when_room(self, limit), Ok) {
            Ok(settled) => settled,
            // The last attempt is the one that counts a refusal.
            Err(error) => self.permit().map_err(|reason| match reason {
                Refusal::Full => refusal(error),
                _ => reason,
            }),
        }
    }
}

/// For a mailbox that was full a microsecond ago. To take each slot as it comes free would keep
/// cache lines, or a whole CPU, from the handler. So behind a large backlog this pauses, and if the
/// backlog will last, it sleeps through part of it.
fn let_backlog_fall<M>(address: &Address<M>, deadline: Instant) {
    /// Few handlers get through this many messages in a pause.
    const WORTH_A_PAUSE: usize = 768;
    /// The OS may add some 60 µs to any sleep.
    const WORTH_A_SLEEP: Duration = Duration::from_micros(128);
    const LONGEST_SLEEP: Duration = Duration::from_micros(250);

    let limit = deadline.duration_since(now());
    let lasts_after = |micros: u64, Figures { capacity, depth, reserved, .. }| {
        let freed = capacity.saturating_sub(depth + reserved) as u64;
        let lasts = Duration::from_micros((depth as u64 * micros).checked_div(freed)?);
        (WORTH_A_SLEEP..limit).contains(&lasts).then_some(lasts)
    };
    if LOST_A_SLOT.get() {
        return;
    }
    let load = address.figures();
    if lasts_after(1, load).is_none() {
        if load.depth + load.reserved >= WORTH_A_PAUSE {
            pause(3);
        }
        return;
    }
    // A handler that takes turns with others frees its slots in bursts.
    pause(3);
    if let Some(lasts) = lasts_after(5, address.figures()) {
        thread::sleep(LONGEST_SLEEP.min(lasts / 4));
    }
}

#[cold]
fn post_when_room<M>(
    address: &Address<M>,
    mut message: M,
    limit: Duration,
) -> Result<(), Refused<M>> {
    let deadline = now() + limit;
    for attempt in retries(deadline, || address.figures().accepted) {
        if attempt == 0 {
            let_backlog_fall(address, deadline);
        }
        match address.offer(message) {
            Err(Refused { reason: Refusal::Full, payload, .. }) => message = payload,
            settled => return settled,
        }
    }
    match wait_for_slot(address.room(), deadline) {
        Ok(Ok(permit)) => {
            permit.post(message);
            Ok(())
        }
        Ok(Err(reason)) => Err(Refused::new(reason, message)),
        // The last attempt is the one that counts a refusal.
        Err(error) => address.post(message).map_err(|refused| match refused.reason {
            Refusal::Full => Refused::new(refusal(error), refused.payload),
            _ => refused,
        }),
    }
}

#[cold]
fn permit_when_room<M>(
    address: &Address<M>,
    limit: Duration,
) -> Result<Result<Permit<M>, Refusal>, WaitError> {
    let deadline = now() + limit;
    for attempt in retries(deadline, || address.figures().accepted) {
        if attempt == 0 {
            let_backlog_fall(address, deadline);
        }
        if let Some(settled) = at_once(address.room()) {
            return Ok(settled);
        }
    }
    wait_for_slot(address.room(), deadline)
}

/// Taking that waits for a free slot. It is implemented for [`PoolHandle`] only.
pub trait PoolExt<T>: sealed::Sealed {
    /// Moves `value` into a slot, waiting for one for at most `limit`.
    ///
    /// # Errors
    ///
    /// [`Refusal::Full`] if the limit passed. A handler that finds no slot gets
    /// [`Refusal::InsideHandler`] at once.
    fn take_timeout(&self, value: T, limit: Duration) -> Result<Owned<T>, Refused<T>>;
}

impl<T> PoolExt<T> for PoolHandle<T> {
    #[inline]
    fn take_timeout(&self, value: T, limit: Duration) -> Result<Owned<T>, Refused<T>> {
        match at_once(self.room()).map_or_else(|| vacancy_when_room(self, limit), Ok) {
            Ok(vacancy) => Ok(vacancy.fill(value)),
            Err(reason) => Err(Refused::new(reason, value)),
        }
    }
}

#[cold]
fn vacancy_when_room<T>(pool: &PoolHandle<T>, limit: Duration) -> Result<Vacancy<T>, Refusal> {
    let deadline = now() + limit;
    for _ in retries(deadline, || pool.figures().accepted) {
        // An attempt that fails joins the waiters for a moment, which slows those who release.
        let figures = pool.figures();
        if figures.depth < figures.capacity
            && let Some(vacancy) = at_once(pool.room())
        {
            return Ok(vacancy);
        }
    }
    // The last attempt is the one that counts a refusal.
    wait_for_slot(pool.room(), deadline).or_else(|error| pool.vacancy().map_err(|_| refusal(error)))
}

mod sealed {
    pub trait Sealed {}

    impl<M> Sealed for postlude_core::Address<M> {}
    impl<T> Sealed for postlude_core::PoolHandle<T> {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_end_at_the_deadline() {
        assert_eq!(retries(Instant::MAX, || 0).take(2).count(), 2);
        let deadline = now() + Duration::from_micros(100);
        let mut retries = retries(deadline, || 0);
        retries.next();
        while now() < deadline {}
        assert_eq!(retries.next(), None);
    }
}
