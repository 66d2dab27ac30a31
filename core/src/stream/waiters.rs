//! The streams that wait for one stream, and waking them with no recursion.
//!
//! An engine may advance or abort its stream inside `wake`, which has waiters of its own to wake,
//! and so on down a chain of any length. So a stream that is being woken leaves its waiters where
//! they are, and whoever is waking it adds them to its own list afterwards.

use core::mem;

use super::contain::{Handle, finally, wake};
use super::{Engine, this_thread};
use crate::unwind::guarded;

/// A list of streams, linked through their [`Place`]s.
pub(super) type List<E> = Option<Handle<E>>;

/// Those that wait for a stream. They are part of its books.
pub(super) struct Waiters<E: Engine> {
    first: List<E>,
    /// How many calls of [`wake_all`] are inside this stream's `wake`.
    wakers: u32,
    /// The list is due to be woken, by the first of those to return.
    is_due: bool,
}

/// A stream's place in the list of those that wait for another.
pub(super) struct Place<E: Engine> {
    is_listed: bool,
    next: List<E>,
}

impl<E: Engine> Place<E> {
    pub const UNLISTED: Self = Self { is_listed: false, next: None };
}

impl<E: Engine> Waiters<E> {
    pub const NONE: Self = Self { first: None, wakers: 0, is_due: false };

    /// Takes `waiter`, whose place this is, unless it is listed: then a wake is on its way, and it
    /// will look again.
    pub fn add(&mut self, waiter: &mut List<E>, place: &mut Place<E>) {
        if !mem::replace(&mut place.is_listed, true) {
            place.next = mem::replace(&mut self.first, waiter.take());
        }
    }

    /// Those that the caller is to pass to [`wake_all`], now that the stream has moved.
    pub fn take(&mut self) -> List<E> {
        self.is_due = self.wakers > 0 && this_thread::may_be_waking();
        if self.is_due { None } else { self.first.take() }
    }

    fn end_wake(&mut self) -> List<E> {
        self.wakers -= 1;
        if mem::take(&mut self.is_due) { self.first.take() } else { None }
    }
}

impl<E: Engine> Drop for Waiters<E> {
    fn drop(&mut self) {
        self.first.take().into_iter().for_each(this_thread::drop_in_turn);
    }
}

impl<E: Engine> Drop for Place<E> {
    fn drop(&mut self) {
        self.next.take().into_iter().for_each(this_thread::drop_in_turn);
    }
}

/// No lock may be held.
pub(super) fn wake_all<E: Engine>(mut list: List<E>) {
    guarded(&mut list, wake_each, wake_each);
}

fn wake_each<E: Engine>(list: &mut List<E>) {
    while let Some(waiter) = list.take() {
        let queue = waiter.queue();
        *list = queue.place.with(|place| {
            place.is_listed = false;
            place.next.take()
        });
        queue.books.with(|books| books.waiters.wakers += 1);
        finally(
            list,
            |_| this_thread::while_waking(|| wake(&*waiter)),
            |list| join(queue.books.with(|books| books.waiters.end_wake()), list),
        );
    }
}

fn join<E: Engine>(mut more: List<E>, list: &mut List<E>) {
    while let Some(waiter) = more {
        more = waiter.queue().place.with(|place| mem::replace(&mut place.next, list.take()));
        *list = Some(waiter);
    }
}
