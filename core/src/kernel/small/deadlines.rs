//! Deadlines in a sorted list that is linked through the deadlines themselves.

use core::ptr::NonNull;

use super::StoreSlot;
use crate::kernel::deadline::{Deadline, Home};
use crate::storage::list::List;
use crate::sync::lock::MASKS_INTERRUPTS;
use crate::time::Instant;

/// How many places a deadline moves in one step, between which interrupts are let in.
const STEP: usize = if MASKS_INTERRUPTS { 3 } else { usize::MAX };

/// Deadlines, earliest first, and equal ones in the order in which they were set.
///
/// Finding a deadline's place can take long, and interrupts must not wait for that. So one that is
/// not the earliest joins at the back, and is moved forward in steps by whoever next takes the
/// lock. The first is therefore always right, and the rest are before anything else is done to the
/// list.
pub(crate) struct TimerStore {
    list: List<Deadline>,
    /// The one deadline that may be too far back.
    misplaced: Option<NonNull<Deadline>>,
}

// SAFETY: the deadlines are reached only under the lock that guards the list.
unsafe impl Send for TimerStore {}

impl TimerStore {
    pub(in crate::kernel) const fn new() -> Self {
        Self { list: List::new(), misplaced: None }
    }

    /// # Safety
    ///
    /// There is no duty in this build: the list needs no room.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn lend(&mut self, _: NonNull<[StoreSlot]>) {}

    #[inline(always)]
    pub(in crate::kernel) fn first(&self) -> Option<(NonNull<Deadline>, Instant)> {
        // SAFETY: deadlines are valid while they are in the list.
        self.list.first().map(|first| (first, unsafe { first.as_ref() }.at()))
    }

    #[inline(always)]
    pub(in crate::kernel) fn is_sorted(&self) -> bool {
        self.misplaced.is_none()
    }

    /// Moves the misplaced deadline some way towards its place.
    ///
    /// # Safety
    ///
    /// The list is not sorted.
    #[inline]
    pub(in crate::kernel) unsafe fn sort_a_step(&mut self) {
        // SAFETY: these are all in the list. The first is no later than `node`, so the walk ends
        // before it, and `later` is never the first.
        unsafe {
            let node = self.misplaced.unwrap_unchecked();
            let (at, mut later) = (node.as_ref().at(), node);
            for _ in 0..STEP {
                let earlier = List::<Deadline>::previous(later);
                if earlier.as_ref().at() <= at {
                    self.misplaced = None;
                    break;
                }
                later = earlier;
            }
            if later != node {
                self.list.move_before(node, later);
            }
        }
    }

    /// Returns whether `node` is now the earliest.
    ///
    /// # Safety
    ///
    /// The list is sorted. `node` has free links, and stays valid until it is removed.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn insert(&mut self, node: NonNull<Deadline>, _: Home) -> bool {
        // SAFETY: the caller vouches for `node`, and the others are in the list.
        unsafe {
            self.list.push_back(node);
            let first = self.list.first().unwrap_unchecked();
            let is_first = first == node || node.as_ref().at() < first.as_ref().at();
            if is_first {
                self.list.rotate_to(node)
            } else {
                self.misplaced = Some(node)
            }
            is_first
        }
    }

    /// Moves `node` on to `at` where it stands, if that keeps the order. A timeout that is put off
    /// again and again seldom passes another deadline, so this is most of what an interrupt does.
    ///
    /// # Safety
    ///
    /// The list is sorted. `node` is valid, and is in it unless its time is [`Instant::MAX`].
    #[inline(always)]
    pub(in crate::kernel) unsafe fn postpone(
        &mut self,
        node: NonNull<Deadline>,
        at: Instant,
    ) -> bool {
        // SAFETY: the caller vouches for `node`, and the next is in the list.
        unsafe {
            let in_order = node.as_ref().at() <= at
                && at < Instant::MAX
                && self.list.after(node).is_none_or(|next| at < next.as_ref().at());
            if in_order {
                node.as_ref().set_at(at);
            }
            in_order
        }
    }

    /// # Safety
    ///
    /// The list is sorted.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn remove_first(&mut self) {
        self.list.pop_front();
    }

    /// # Safety
    ///
    /// The list is sorted. `node` is valid, and is in it or has free links.
    #[inline]
    pub(in crate::kernel) unsafe fn remove(&mut self, node: NonNull<Deadline>) {
        debug_assert!(self.is_sorted());
        // SAFETY: the caller vouches that if it is linked at all, it is here.
        unsafe {
            if node.as_ref().is_listed() {
                self.list.remove(node);
            }
        }
    }
}
