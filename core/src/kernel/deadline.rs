//! Something that is to happen at a time, and a list of them in order.
//!
//! A [`Deadline`] is a field of whatever it belongs to, a timer or a draining mailbox, so setting one
//! takes no room elsewhere and cannot fail. Its dispatcher's lock on deadlines guards it while it is
//! set.

use core::cell::Cell;
use core::ptr::NonNull;

use super::build::Rank;
use super::expiry::DeadlinesGuard;
use crate::storage::Packed;
use crate::storage::list::{Links, List};
use crate::sync::lock::MASKS_INTERRUPTS;
use crate::time::Instant;

/// How many places a deadline moves in one step, between which interrupts are let in.
const STEP: usize = if MASKS_INTERRUPTS { 3 } else { usize::MAX };

/// What a deadline does when its time has come. It has just left the store, whose lock this takes
/// over. It is the only way to that code, which is therefore linked only if it is used.
pub(super) type Expire = unsafe fn(DeadlinesGuard<'_>, NonNull<Deadline>);

#[repr(C)]
pub(super) struct Deadline {
    /// For a [`DeadlineList`]. While it is not set, its owner may use them for another list.
    links: Links,
    at: Cell<Packed<Instant>>,
    pub(super) expire: Cell<Option<Expire>>,
    pub(super) rank: Rank,
}

impl Deadline {
    pub(super) const fn new() -> Self {
        let at = Cell::new(Packed(Instant::ZERO));
        Self { links: Links::new(), at, expire: Cell::new(None), rank: Rank::new() }
    }

    #[inline(always)]
    pub(super) fn is_listed(&self) -> bool {
        self.links.is_linked()
    }

    /// When it is due, or last was.
    #[inline(always)]
    pub(super) fn at(&self) -> Instant {
        self.at.get().get()
    }

    /// For one that is in no store.
    #[inline(always)]
    pub(super) fn set_at(&self, at: Instant) {
        self.at.set(Packed(at));
    }
}

/// Whose room a deadline takes, in a store that has a room for each entry of the sources' table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Elsewhere,
    Table,
}

/// Deadlines, earliest first, and equal ones in the order in which they were set.
///
/// Finding a deadline's place can take long, and interrupts must not wait for that. So one that is
/// not the earliest joins at the back, and is moved forward in steps by whoever next takes the lock.
/// The first is therefore always right, and the rest are before anything else is done to the list.
pub(super) struct DeadlineList {
    list: List<Deadline>,
    /// The one deadline that may be too far back.
    misplaced: Option<NonNull<Deadline>>,
}

// SAFETY: the deadlines are reached only under the lock that guards the list.
unsafe impl Send for DeadlineList {}

impl DeadlineList {
    pub(super) const fn new() -> Self {
        Self { list: List::new(), misplaced: None }
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<(NonNull<Deadline>, Instant)> {
        // SAFETY: deadlines are valid while they are in the list.
        self.list.first().map(|first| (first, unsafe { first.as_ref() }.at()))
    }

    #[inline(always)]
    pub(super) fn is_sorted(&self) -> bool {
        self.misplaced.is_none()
    }

    /// Moves the misplaced deadline some way towards its place.
    #[inline]
    pub(super) fn sort_a_step(&mut self) {
        let Some(node) = self.misplaced else { return };
        // SAFETY: these are all in the list. The first is no later than `node`, so the walk ends
        // before it, and `later` is never the first.
        unsafe {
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

    /// Sets `node` for `at`, or moves it there, and returns whether the earliest deadline came nearer.
    /// One for [`Instant::MAX`], which never comes, is left out.
    ///
    /// # Safety
    ///
    /// The list is sorted. `node` is in it, or has free links. It stays valid until it is removed.
    #[inline(always)]
    pub(super) unsafe fn insert(&mut self, node: NonNull<Deadline>, at: Instant, _: Home) -> bool {
        // SAFETY: the caller vouches for `node`, and the others are in the list.
        unsafe {
            let nearer = self.first().is_none_or(|(_, earliest)| at < earliest);
            self.remove(node);
            node.as_ref().set_at(at);
            if at == Instant::MAX {
                return false;
            }
            self.list.push_back(node);
            match self.first() {
                Some((_, earliest)) if at < earliest => self.list.rotate_to(node),
                Some((first, _)) if first != node => self.misplaced = Some(node),
                _ => {}
            }
            nearer
        }
    }

    /// Moves `node` on to `at` where it stands, if that keeps the order. A timeout that is put off again
    /// and again seldom passes another deadline, so this is most of what an interrupt does.
    ///
    /// # Safety
    ///
    /// As for [`insert`](Self::insert).
    #[cfg(not(feature = "host"))]
    #[inline(always)]
    pub(super) unsafe fn postpone(&mut self, node: NonNull<Deadline>, at: Instant) -> bool {
        // SAFETY: the caller vouches for `node`, and the next is in the list.
        unsafe {
            let in_order = node.as_ref().is_listed()
                && node.as_ref().at() <= at
                && at < self.list.after(node).map_or(Instant::MAX, |next| next.as_ref().at());
            if in_order {
                node.as_ref().set_at(at);
            }
            in_order
        }
    }

    /// # Safety
    ///
    /// The list is sorted. `node` is valid, and is in it or has free links.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: NonNull<Deadline>) {
        debug_assert!(self.is_sorted());
        // SAFETY: the caller vouches that if it is linked at all, it is here.
        unsafe {
            if node.as_ref().is_listed() {
                self.list.remove(node);
            }
        }
    }
}
