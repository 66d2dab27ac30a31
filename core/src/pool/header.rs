//! Taking a slot and counting the load, which do not depend on what the slots hold.
//!
//! Takers share one lock. They use a slot that has never been used only when the free list has
//! none, so the number of slots ever used is the peak.

use core::ptr::NonNull;

use super::free_list::{FreeList, HandleCount, Releases};
use super::slot::{Array, Padded, Slot, Tag};
use crate::features::{ASYNC, FIGURES, IfAsync, IfHost, Optional};
use crate::figures::{Counter, PoolFigures};
use crate::fork::Origin;
use crate::storage::counted::{Borrowed, Counted, Lifetime};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::Lock;
use crate::sync::{AtomicCount, Count};
use crate::wait_list::{Attempt, WaitList};

pub(crate) struct Header {
    pub(super) state: Lock<State>,
    capacity: AtomicCount,
    pub(super) room: IfAsync<WaitList>,
    pub(super) releases: Releases,
    #[allow(dead_code, reason = "in the small build it is empty")]
    pub(super) handles: HandleCount,
    pub(super) on_heap: IfHost<bool>,
    /// Only a pool of packets asks.
    pub(super) origin: Origin,
    lifetime: Lifetime,
}

pub(super) struct State {
    pub(super) free: FreeList,
    /// Slots from this index on have never been used.
    fresh: Count,
    /// Slots that have been taken, and are not back in `free`. Some may be among the `releases`.
    pub(super) out: Count,
    refused: Counter,
    accepted: Counter<{ FIGURES as usize }>,
    discarded: Counter<{ ASYNC as usize }>,
}

// SAFETY: the free list's links are reached only under the lock.
unsafe impl Send for State {}

impl Header {
    const_fn! {
        pub(super) const fn new(lifetime: Lifetime, on_heap: bool) -> Self {
            let state = State {
                free: FreeList::EMPTY,
                fresh: 0,
                out: 0,
                refused: Counter::ZERO,
                accepted: Counter::ZERO,
                discarded: Counter::ZERO,
            };
            Self {
                state: Lock::new(state),
                capacity: AtomicCount::new(0),
                room: optional!(ASYNC, WaitList::new()),
                releases: Releases::new(),
                handles: HandleCount::one(),
                on_heap: Optional::new(on_heap),
                origin: Origin::new(),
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

    /// Slots in use. `state` is its own.
    #[inline(always)]
    pub(super) fn depth(&self, state: &State) -> Count {
        state.out - self.releases.count()
    }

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
        let depth = self.depth(&state);
        PoolFigures {
            capacity: self.capacity() as usize,
            depth: depth as usize,
            refused: state.refused.get(),
            #[cfg(feature = "async")]
            discarded: state.discarded.get(),
            #[cfg(feature = "figures")]
            peak: state.fresh as usize,
            #[cfg(feature = "figures")]
            accepted: state.accepted.get(),
            #[cfg(feature = "figures")]
            released: state.accepted.get().wrapping_sub(depth.into()),
        }
    }
}

impl Borrowed<'_, Header> {
    /// Takes a slot. The pool lives until it is released.
    ///
    /// # Safety
    ///
    /// The block has slots for `T`, as many as its capacity says. They are padded if it is on the
    /// heap and that is worth it.
    #[inline]
    pub(super) unsafe fn acquire<T>(self, attempt: Attempt) -> Option<NonNull<Slot<T>>> {
        // SAFETY: the caller vouches for the slots, and a pool has at least one.
        unsafe {
            let slots = match Slot::<T>::IS_WORTH_PADDING && self.on_heap.or(false) {
                true => self.array::<Padded<T>>(),
                false => self.array::<Slot<T>>(),
            };
            let has_claim = Optional::new(attempt.has_claim());
            self.acquire_from(slots, attempt == Attempt::Final, has_claim).map(NonNull::cast)
        }
    }

    /// # Safety
    ///
    /// The block's array is of `E`, which starts with a slot.
    #[inline(always)]
    unsafe fn array<E>(self) -> Array {
        // SAFETY: the caller vouches for the type, and a pool has at least one slot.
        Array { first: unsafe { self.element::<E>(0) }.cast(), stride: size_of::<E>() }
    }

    /// # Safety
    ///
    /// `slots` are the pool's.
    #[cfg_attr(feature = "host", inline)]
    unsafe fn acquire_from(
        self,
        slots: Array,
        is_final: bool,
        has_claim: IfHost<bool>,
    ) -> Option<NonNull<Tag>> {
        let mut state = self.state.lock();
        let (has_claim, claims) = (has_claim.or(false), self.room.claims());
        if !is_final {
            self.notice_waiters(&mut state);
        }
        if claims > 0 && !has_claim && self.capacity() - self.depth(&state) <= claims {
            state.refused.add(is_final.into());
            return None;
        }
        // SAFETY: the caller vouches for the slots, and a fresh number is in bounds. Nobody else
        // has a slot that is fresh or has just been popped.
        let tag = unsafe {
            let tag = match self.pop(&mut state, slots) {
                Some(tag) => tag,
                None if state.fresh < self.capacity() => {
                    state.fresh += 1;
                    let tag = slots.get(state.fresh);
                    tag.as_ref().link.set_number(state.fresh);
                    tag
                }
                None => {
                    state.refused.add(is_final.into());
                    return None;
                }
            };
            self.lend(&state, tag.as_ref());
            tag
        };
        state.out += 1;
        state.accepted.add(1);
        if has_claim {
            self.room.change_claims(-1);
        }
        Some(tag)
    }
}

impl Counted for Header {
    #[inline]
    fn lifetime(&self) -> &Lifetime {
        &self.lifetime
    }
}
