//! The free list for several cores, where takers and releasers share no lock.
//!
//! Takers pop from a list under the lock. Releasers push on a stack with no lock, and a taker whose
//! list is empty swaps the whole stack out. Only a taker shrinks either, so under the lock "both
//! are empty" is true of one instant, and so are "full" and the peak. Nobody pops one slot from the
//! stack, so a head that has gone and come back does no harm.
//!
//! A push is the last that a releaser does, since the pool may be freed at once. Where there is
//! more to do, the stack is *closed*, and releasers go to the list under the lock:
//!
//! - A waiter closes it before it looks for a slot. So it finds any slot that was pushed, and any
//!   other is released by someone who finds the waiter. Whoever wakes the last one opens it again.
//! - The last handle closes it for good. Whoever then sees, under the lock, that no slot is in use
//!   frees the pool. So a slot needs no reference count on its pool.

use core::cell::Cell;
use core::mem::{ManuallyDrop, replace};
use core::ops::Deref;
use core::ptr::NonNull;

use super::header::{Header, State};
use super::slot::{Array, Tag};
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::prefetch::prepare_to_write;
pub(super) use crate::sync::refcount::Refcount as HandleCount;
use crate::sync::{CacheLine, Count};

/// Keeps a pool alive. All its handles and slots own the block's one reference between them.
pub(super) struct Handle(ManuallyDrop<Ref<Header>>);

/// From a static pool's reference, or from the one that a pool on the heap was made with.
impl From<Ref<Header>> for Handle {
    #[inline]
    fn from(header: Ref<Header>) -> Self {
        Self(ManuallyDrop::new(header))
    }
}

impl Deref for Handle {
    type Target = Ref<Header>;

    #[inline]
    fn deref(&self) -> &Ref<Header> {
        &self.0
    }
}

impl Clone for Handle {
    #[inline]
    fn clone(&self) -> Self {
        if *self.on_heap {
            self.handles.retain();
        }
        // SAFETY: the copy is never dropped as a reference: only `finish` releases that, once.
        Self::from(unsafe { Ref::from_raw(self.borrow().as_raw()) })
    }
}

impl Drop for Handle {
    #[inline]
    fn drop(&mut self) {
        if *self.on_heap && self.handles.release() {
            self.borrow().abandon();
        }
    }
}

/// Slots are numbered from one, so that a number and a count fit in one word, and zero is no slot.
pub(super) struct Link {
    pool: Cell<Option<NonNull<Header>>>,
    /// That of the next free slot, or while this one is in use, its own.
    number: Cell<Count>,
}

impl Link {
    pub(super) const fn new() -> Self {
        Self { pool: Cell::new(None), number: Cell::new(0) }
    }

    #[inline(always)]
    pub(super) fn set_number(&self, number: Count) {
        self.number.set(number);
    }
}

/// The takers' side.
pub(super) struct FreeList {
    first: Count,
    /// The pool's last handle has gone.
    abandoned: bool,
}

impl FreeList {
    pub(super) const EMPTY: Self = Self { first: 0, abandoned: false };
}

/// The stack, on a cache line of its own. Every change to its head is a read-modify-write, so
/// whoever acquires the head sees what each of the releasers did with its slot.
pub(super) struct Releases {
    _apart: CacheLine,
    head: AtomicU64,
}

/// The bits of the head that hold the number of the top slot.
const TOP: u64 = u32::MAX as u64;
/// The lowest of the 31 bits that count the slots on the stack.
const ONE_SLOT: u64 = 1 << 32;
/// Nobody may push. It changes only under the lock.
const CLOSED: u64 = 1 << 63;

#[inline(always)]
fn top(head: u64) -> Count {
    (head & TOP) as Count
}

#[inline(always)]
fn count(head: u64) -> Count {
    ((head & !CLOSED) / ONE_SLOT) as Count
}

impl Releases {
    const_fn! {
        pub(super) const fn new() -> Self {
            Self { _apart: CacheLine, head: AtomicU64::new(0) }
        }
    }

    /// How many slots are on the stack. Their last users have finished with them.
    #[inline]
    pub(super) fn count(&self) -> Count {
        count(self.head.load(Acquire))
    }

    /// The caller shows that it holds the lock.
    fn set_closed(&self, closed: bool, _: &mut State) {
        if (self.head.load(Relaxed) & CLOSED != 0) != closed {
            self.head.fetch_xor(CLOSED, Relaxed);
        }
    }
}

/// In each of these, `state` is the pool's own.
impl Borrowed<'_, Header> {
    /// Has releasers look for waiters, if there are any.
    #[inline(always)]
    pub(super) fn notice_waiters(self, state: &mut State) {
        if self.room.is_occupied() {
            self.releases.set_closed(true, state);
        }
    }

    /// # Safety
    ///
    /// `state` and `slots` are the pool's.
    #[inline(always)]
    pub(super) unsafe fn pop(self, state: &mut State, slots: Array) -> Option<NonNull<Tag>> {
        if state.free.first == 0 {
            let seen = self.releases.head.load(Relaxed);
            if top(seen) == 0 {
                return None;
            }
            let head = self.releases.head.swap(seen & CLOSED, Acquire);
            state.free.first = top(head);
            state.out -= count(head);
        }
        // SAFETY: the list is not empty, as only a taker empties the stack. Its numbers are those
        // of the pool's slots, and the lock guards their links.
        unsafe {
            let tag = slots.get(state.free.first);
            state.free.first = tag.as_ref().link.number.replace(state.free.first);
            // Its releaser's CPU has the next one.
            if state.free.first != 0 {
                prepare_to_write(slots.get(state.free.first).as_ptr());
            }
            Some(tag)
        }
    }

    /// Ties a slot that is about to be counted as out to its pool.
    #[inline(always)]
    pub(super) fn lend(self, _: &State, tag: &Tag) {
        tag.link.pool.set(Some(self.as_raw()));
    }

    /// Leaves the pool to its slots, when its last handle goes.
    #[cold]
    fn abandon(self) {
        let mut state = self.state.lock();
        state.free.abandoned = true;
        self.releases.set_closed(true, &mut state);
        let _last = self.finish(&state);
        drop(state);
    }

    /// The block's reference, if the caller has just given up the last handle or slot.
    fn finish(self, state: &State) -> Option<Ref<Header>> {
        // SAFETY: with no handle nobody takes a slot, and with the stack closed each release is
        // made under the lock. So this holds for one caller only, after whom nobody has the pool.
        (state.free.abandoned && self.depth(state) == 0)
            .then(|| unsafe { Ref::from_raw(self.as_raw()) })
    }
}

impl Tag {
    /// # Safety
    ///
    /// The slot is in use, and stays so while the result is used.
    #[inline]
    pub(super) unsafe fn pool<'a>(tag: NonNull<Self>) -> Borrowed<'a, Header> {
        // SAFETY: `lend` linked the slot to its pool, which lives while any slot is in use.
        unsafe { Borrowed::from_raw(tag.as_ref().link.pool.get().unwrap_unchecked()) }
    }

    /// Frees the slot.
    ///
    /// # Safety
    ///
    /// The caller has the slot to itself, and is done with it. It holds a value only if `kept`.
    #[inline]
    pub(super) unsafe fn release(tag: NonNull<Self>) {
        // SAFETY: the slot is ours, and keeps the pool alive, until the exchange succeeds. Neither
        // reference is used after that.
        let (head, link) = unsafe { (&Self::pool(tag).get().releases.head, &tag.as_ref().link) };
        let (on_failure, on_success) = (Relaxed, Release);
        let (number, mut seen) = (link.number.get(), head.load(Relaxed));
        while seen & CLOSED == 0 {
            link.number.set(top(seen));
            let pushed = ((seen & !TOP) + ONE_SLOT) | u64::from(number);
            match head.compare_exchange_weak(seen, pushed, on_success, on_failure) {
                Ok(_) => return,
                Err(newer) => seen = newer,
            }
        }
        // SAFETY: the slot is still ours, and had that number.
        unsafe { Self::release_under_lock(tag, number) }
    }

    /// # Safety
    ///
    /// As for [`release`](Self::release), and `number` is the slot's.
    #[cold]
    unsafe fn release_under_lock(tag: NonNull<Self>, number: Count) {
        // SAFETY: the slot is in use until the lock is given up, after which the pool is touched
        // only through a reference of our own.
        let pool = unsafe { Self::pool(tag) };
        let mut state = pool.state.lock();
        // SAFETY: the caller has the slot to itself.
        unsafe { tag.as_ref() }.link.number.set(replace(&mut state.free.first, number));
        state.out -= 1;
        let waiter = pool.room.pick();
        if !state.free.abandoned && !pool.room.is_occupied() {
            pool.releases.set_closed(false, &mut state);
        }
        let _last = pool.finish(&state);
        drop(state);
        waiter.into_iter().for_each(crate::wait_list::wake);
    }
}
