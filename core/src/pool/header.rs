//! A pool's free list, which does not depend on what the slots hold.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use crate::features::{ASYNC, FIGURES, HOST, IfAsync};
use crate::figures::{Counter, PoolFigures};
use crate::storage::counted::{Borrowed, Counted, Lifetime, Ref};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::Lock;
use crate::sync::refcount::Refcount;
use crate::sync::{AtomicCount, Count, UnsafeCell};
use crate::wait_list::WaitList;

/// Who asks for a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "async"), allow(dead_code, reason = "nobody waits"))]
pub(super) enum Attempt {
    /// A waiter, who will try again.
    Tentative,
    /// Someone whose refusal is counted.
    Final,
    /// A waiter that has a claim. Success ends the claim.
    Claimed,
}

pub(crate) struct Header {
    state: Lock<State>,
    capacity: AtomicCount,
    pub(super) room: IfAsync<WaitList>,
    lifetime: Lifetime,
}

struct State {
    /// The slots that were released, last first, so that a warm one is used next.
    free: Option<NonNull<Tag>>,
    /// Slots from this index on have never been used.
    fresh: Count,
    used: Count,
    refused: Counter,
    accepted: Counter<{ FIGURES as usize }>,
    #[cfg_attr(not(feature = "async"), allow(dead_code, reason = "it is empty"))]
    discarded: Counter<{ ASYNC as usize }>,
}

// SAFETY: the free list's links are reached only under the lock.
unsafe impl Send for State {}

#[repr(C)]
pub(crate) struct Slot<T> {
    pub(super) tag: Tag,
    pub(super) value: UnsafeCell<MaybeUninit<T>>,
}

/// Its cells are guarded by the pool's lock while the slot is free, and by whoever has the slot to
/// itself otherwise.
pub(super) struct Tag {
    /// The next free slot, or while this one is in use, the pool's header.
    link: Cell<Option<NonNull<()>>>,
    pub(super) refs: Refcount,
    /// The value stays in the slot when it is released.
    pub(super) kept: Cell<bool>,
}

impl<T> Slot<T> {
    const_fn! {
        pub(super) const fn new() -> Self {
            let tag = Tag { link: Cell::new(None), refs: Refcount::one(), kept: Cell::new(false) };
            Self { tag, value: UnsafeCell::new(MaybeUninit::uninit()) }
        }
    }
}

impl Header {
    const_fn! {
        pub(super) const fn new(lifetime: Lifetime) -> Self {
            let state = State {
                free: None,
                fresh: 0,
                used: 0,
                refused: Counter::ZERO,
                accepted: Counter::ZERO,
                discarded: Counter::ZERO,
            };
            Self {
                state: Lock::new(state),
                capacity: AtomicCount::new(0),
                room: optional!(ASYNC, WaitList::new()),
                lifetime,
            }
        }
    }

    #[inline]
    pub(super) fn capacity(&self) -> Count {
        self.capacity.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_capacity(&self, capacity: Count) {
        self.capacity.store(capacity, Relaxed);
    }

    #[cfg(feature = "async")]
    pub(super) fn count_discarded(&self) {
        self.state.lock().discarded.add(1);
    }

    #[cfg(feature = "async")]
    pub(super) fn change_claims(&self, by: i8) {
        let _state = self.state.lock();
        self.room.change_claims(by);
    }

    pub(super) fn figures(&self) -> PoolFigures {
        let state = self.state.lock();
        PoolFigures {
            capacity: self.capacity() as usize,
            depth: state.used as usize,
            refused: state.refused.get(),
            #[cfg(feature = "async")]
            discarded: state.discarded.get(),
            // A fresh slot is used only when all the others are.
            #[cfg(feature = "figures")]
            peak: state.fresh as usize,
            #[cfg(feature = "figures")]
            accepted: state.accepted.get(),
            #[cfg(feature = "figures")]
            released: state.accepted.get().wrapping_sub(state.used.into()),
        }
    }
}

impl Borrowed<'_, Header> {
    /// Takes a slot. While any is out, the pool keeps a reference to itself.
    ///
    /// # Safety
    ///
    /// The block has slots for `T`, as many as its capacity says.
    #[inline]
    pub(super) unsafe fn acquire<T>(self, attempt: Attempt) -> Option<NonNull<Slot<T>>> {
        // SAFETY: the caller vouches for the slots, and a pool has at least one.
        unsafe {
            self.acquire_from(self.element::<Slot<T>>(0).cast(), size_of::<Slot<T>>(), attempt)
        }
        .map(NonNull::cast)
    }

    /// # Safety
    ///
    /// The pool's slots begin at `first`, and have this size.
    #[cfg_attr(feature = "host", inline)]
    unsafe fn acquire_from(
        self,
        first: NonNull<Tag>,
        size: usize,
        attempt: Attempt,
    ) -> Option<NonNull<Tag>> {
        let mut state = self.state.lock();
        let (is_final, claims) = (attempt == Attempt::Final, self.room.claims());
        if claims > 0 && attempt != Attempt::Claimed && self.capacity() - state.used <= claims {
            state.refused.add(is_final.into());
            return None;
        }
        // SAFETY: a free slot's tag is guarded by the lock, and a fresh index is in bounds.
        let tag = unsafe {
            let tag = match state.free {
                Some(tag) => {
                    state.free = tag.as_ref().link.get().map(NonNull::cast);
                    tag
                }
                None if state.fresh < self.capacity() => {
                    state.fresh += 1;
                    first.byte_add((state.fresh as usize - 1) * size)
                }
                None => {
                    state.refused.add(is_final.into());
                    return None;
                }
            };
            tag.as_ref().link.set(Some(self.as_raw().cast()));
            tag
        };
        if state.used == 0 {
            self.retain().into_raw();
        }
        state.used += 1;
        state.accepted.add(1);
        if HOST && attempt == Attempt::Claimed {
            self.room.change_claims(-1);
        }
        Some(tag)
    }
}

impl Tag {
    /// # Safety
    ///
    /// The slot is in use, and stays so while the result is used.
    #[inline]
    pub(super) unsafe fn pool<'a>(tag: NonNull<Self>) -> Borrowed<'a, Header> {
        // SAFETY: `acquire` linked the slot to its pool, which lives while any slot is in use.
        unsafe { Borrowed::from_raw(tag.as_ref().link.get().unwrap_unchecked().cast()) }
    }

    /// Frees the slot.
    ///
    /// # Safety
    ///
    /// The caller has the slot to itself, and is done with it. It holds a value only if `kept`.
    #[cfg_attr(not(feature = "host"), inline(never))]
    pub(super) unsafe fn release(tag: NonNull<Self>) {
        // SAFETY: the slot is in use until the lock is given up, after which the pool is touched
        // only through a reference of our own.
        let pool = unsafe { Self::pool(tag) };
        let mut state = pool.state.lock();
        // SAFETY: the caller has the slot to itself.
        unsafe { tag.as_ref() }.link.set(state.free.replace(tag).map(NonNull::cast));
        state.used -= 1;
        // SAFETY: this is the reference that `acquire` left for as long as a slot was out.
        let _last = (state.used == 0).then(|| unsafe { Ref::from_raw(pool.as_raw()) });
        let waiter = pool.room.pick();
        drop(state);
        waiter.into_iter().for_each(core::task::Waker::wake);
    }
}

impl Counted for Header {
    #[inline]
    fn lifetime(&self) -> &Lifetime {
        &self.lifetime
    }
}
