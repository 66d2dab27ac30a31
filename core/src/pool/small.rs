//! The free list with the least code: one list, which takers and releasers reach under the lock.
//!
//! While any slot is in use, the pool keeps a reference to itself.

use core::cell::Cell;
use core::ptr::NonNull;

use super::header::{Header, State};
use super::slot::{Array, Tag};
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::Count;

/// Keeps a pool alive.
pub(super) type Handle = Ref<Header>;

/// The block's own count of references serves.
pub(super) struct HandleCount;

impl HandleCount {
    pub(super) const fn one() -> Self {
        Self
    }
}

/// The next free slot, or while this one is in use, the pool's header.
pub(super) struct Link(Cell<Option<NonNull<()>>>);

impl Link {
    pub(super) const fn new() -> Self {
        Self(Cell::new(None))
    }

    /// A slot is known by its address.
    #[inline(always)]
    pub(super) fn set_number(&self, _: Count) {}
}

/// The slots that were released, last first, so that a warm one is used next.
pub(super) struct FreeList(Option<NonNull<Tag>>);

impl FreeList {
    pub(super) const EMPTY: Self = Self(None);
}

/// A slot that is released goes straight to the list.
pub(super) struct Releases;

impl Releases {
    pub(super) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(super) fn count(&self) -> Count {
        0
    }
}

/// In each of these, `state` is the pool's own.
impl Borrowed<'_, Header> {
    /// Every release looks for waiters.
    #[inline(always)]
    pub(super) fn notice_waiters(self, _: &mut State) {}

    /// # Safety
    ///
    /// `state` and the slots are the pool's.
    #[inline(always)]
    pub(super) unsafe fn pop(self, state: &mut State, _: Array) -> Option<NonNull<Tag>> {
        let tag = state.free.0?;
        // SAFETY: a slot in the list is in the pool, and the lock guards its link.
        state.free.0 = unsafe { tag.as_ref() }.link.0.get().map(NonNull::cast);
        Some(tag)
    }

    /// Ties a slot that is about to be counted as out to its pool.
    #[inline(always)]
    pub(super) fn lend(self, state: &State, tag: &Tag) {
        tag.link.0.set(Some(self.as_raw().cast()));
        if state.out == 0 {
            self.retain().into_raw();
        }
    }
}

impl Tag {
    /// # Safety
    ///
    /// The slot is in use, and stays so while the result is used.
    #[inline]
    pub(super) unsafe fn pool<'a>(tag: NonNull<Self>) -> Borrowed<'a, Header> {
        // SAFETY: `lend` linked the slot to its pool, which lives while any slot is in use.
        unsafe { Borrowed::from_raw(tag.as_ref().link.0.get().unwrap_unchecked().cast()) }
    }

    /// Frees the slot.
    ///
    /// # Safety
    ///
    /// The caller has the slot to itself, and is done with it. It holds a value only if `kept`.
    #[inline(never)]
    pub(super) unsafe fn release(tag: NonNull<Self>) {
        // SAFETY: the slot is in use until the lock is given up, after which the pool is touched
        // only through a reference of our own.
        let pool = unsafe { Self::pool(tag) };
        let mut state = pool.state.lock();
        // SAFETY: the caller has the slot to itself.
        unsafe { tag.as_ref() }.link.0.set(state.free.0.replace(tag).map(NonNull::cast));
        state.out -= 1;
        // SAFETY: this is the reference that `lend` left for as long as a slot was out.
        let _last = (state.out == 0).then(|| unsafe { Ref::from_raw(pool.as_raw()) });
        let waiter = pool.room.pick();
        drop(state);
        if let Some(waiter) = waiter {
            crate::wait_list::wake(waiter);
        }
    }
}
