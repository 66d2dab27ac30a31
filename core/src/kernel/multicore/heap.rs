//! Deadlines in a four-way min-heap, each of which knows its place in it.
//!
//! The heap has a slot for each entry of the sources' table. Deadlines from elsewhere (static
//! timers and the limits of removals) cannot count on a slot, and go in a [`PairingHeap`] beside
//! it.

use core::cell::Cell;
use core::ptr::NonNull;

use super::pairing_heap::{Family, PairingHeap};
use crate::kernel::deadline::{Deadline, Home};
use crate::time::Instant;

const WAYS: usize = 4;

/// What the store keeps in each deadline.
pub(crate) struct Rank {
    /// Its index in the heap, plus one. Zero is none.
    position: Cell<u32>,
    /// Wrapping, and larger for one that was set later, so that equal deadlines come in order.
    serial: Cell<u32>,
    pub(super) family: Family,
}

impl Rank {
    pub(in crate::kernel) const fn new() -> Self {
        Self { position: Cell::new(0), serial: Cell::new(0), family: Family::new() }
    }
}

/// A deadline, with its time beside it so that comparing seldom has to follow the pointer.
#[derive(Clone, Copy)]
pub(crate) struct StoreSlot {
    at: Instant,
    node: Option<NonNull<Deadline>>,
}

// SAFETY: it is reached only under the deadlines' lock.
unsafe impl Send for StoreSlot {}

impl StoreSlot {
    pub(crate) const fn new() -> Self {
        Self { at: Instant::ZERO, node: None }
    }

    /// # Safety
    ///
    /// `node` is valid for as long as the result is used.
    #[inline(always)]
    pub(super) unsafe fn of(node: NonNull<Deadline>) -> Self {
        // SAFETY: the caller vouches for it.
        Self { at: unsafe { node.as_ref() }.at(), node: Some(node) }
    }

    /// It is only ever called for a deadline that is in the store, or on its way in.
    #[inline(always)]
    fn rank(&self) -> &Rank {
        // SAFETY: such a deadline is there, and valid.
        unsafe { &self.node.unwrap_unchecked().as_ref().rank }
    }

    #[inline(always)]
    pub(super) fn precedes(&self, other: &Self) -> bool {
        let set_first =
            || (self.rank().serial.get().wrapping_sub(other.rank().serial.get()) as i32) < 0;
        self.at < other.at || self.at == other.at && set_first()
    }
}

pub(crate) struct TimerStore {
    slots: Option<NonNull<[StoreSlot]>>,
    /// How many of the slots are the heap.
    length: usize,
    serial: u32,
    others: PairingHeap,
}

// SAFETY: the slots and the deadlines are reached only under the lock that guards the store.
unsafe impl Send for TimerStore {}

impl TimerStore {
    pub(in crate::kernel) const fn new() -> Self {
        Self { slots: None, length: 0, serial: 0, others: PairingHeap::new() }
    }

    /// # Safety
    ///
    /// The slots live as long as the store is used, and are its alone. It is never given others.
    pub(in crate::kernel) unsafe fn lend(&mut self, slots: NonNull<[StoreSlot]>) {
        self.slots = Some(slots);
    }

    #[inline]
    pub(in crate::kernel) fn first(&self) -> Option<(NonNull<Deadline>, Instant)> {
        // SAFETY: the store has the use of the slots, and the heap is not empty.
        let top = self
            .slots
            .filter(|_| self.length > 0)
            .map(|slots| unsafe { *slots.cast::<StoreSlot>().as_ref() });
        let other = self.others.first();
        let first = other.filter(|other| top.is_none_or(|top| other.precedes(&top))).or(top)?;
        Some((first.node?, first.at))
    }

    /// A heap is put in order at once, since no interrupt waits for it.
    #[inline]
    pub(in crate::kernel) fn is_sorted(&self) -> bool {
        true
    }

    /// # Safety
    ///
    /// The store is not sorted, which is never so.
    pub(in crate::kernel) unsafe fn sort_a_step(&mut self) {}

    /// Returns whether `node` is now the earliest.
    ///
    /// # Safety
    ///
    /// `node` is in no store, and stays valid until it is removed. If its home is the table, that
    /// is the one whose slots were lent.
    #[inline]
    pub(in crate::kernel) unsafe fn insert(&mut self, node: NonNull<Deadline>, home: Home) -> bool {
        // SAFETY: the caller vouches for the node.
        let slot = unsafe { StoreSlot::of(node) };
        let is_first = self.first().is_none_or(|(_, earliest)| slot.at < earliest);
        self.number(slot);
        if home == Home::Elsewhere {
            // SAFETY: the caller vouches for the node.
            unsafe { self.others.insert(node) };
        } else {
            let hole = self.length;
            self.length += 1;
            self.heap().settle(hole, slot);
        }
        is_first
    }

    #[inline(always)]
    fn number(&mut self, slot: StoreSlot) {
        self.serial = self.serial.wrapping_add(1);
        slot.rank().serial.set(self.serial);
    }

    /// Moves `node` to `at`, if it is in the store and the earliest deadline comes no nearer.
    ///
    /// # Safety
    ///
    /// `node` is valid, and is in this store unless its time is [`Instant::MAX`].
    #[inline]
    pub(in crate::kernel) unsafe fn postpone(
        &mut self,
        node: NonNull<Deadline>,
        at: Instant,
    ) -> bool {
        // SAFETY: the caller vouches for the node.
        let deadline = unsafe { node.as_ref() };
        // One that is armed for a time that never comes is in no store, and cannot be put off.
        let is_stored = deadline.at() < Instant::MAX;
        if !(is_stored
            && self.first().is_some_and(|(_, first)| (first..Instant::MAX).contains(&at)))
        {
            return false;
        }
        let (slot, position) = (StoreSlot { at, node: Some(node) }, deadline.rank.position.get());
        if let Some(hole) = (position as usize).checked_sub(1) {
            deadline.set_at(at);
            self.number(slot);
            self.heap().settle(hole, slot);
        } else {
            // SAFETY: it is in the other heap, and goes back there.
            unsafe {
                self.others.remove(node);
                deadline.set_at(at);
                self.insert(node, Home::Elsewhere);
            }
        }
        true
    }

    /// # Safety
    ///
    /// There is no duty in this build: a heap is always in order.
    #[inline]
    pub(in crate::kernel) unsafe fn remove_first(&mut self) {
        if let Some((node, _)) = self.first() {
            // SAFETY: it is in this store.
            unsafe { self.remove(node) };
        }
    }

    /// # Safety
    ///
    /// `node` is valid, and is in this store or has free links.
    #[inline]
    pub(in crate::kernel) unsafe fn remove(&mut self, node: NonNull<Deadline>) {
        // SAFETY: the caller vouches for the node.
        unsafe {
            self.others.remove(node);
            self.leave_heap(&node.as_ref().rank);
        }
    }

    fn leave_heap(&mut self, rank: &Rank) {
        if let Some(hole) = (rank.position.take() as usize).checked_sub(1)
            && let Some(&last) = self.heap().0.last()
        {
            self.length -= 1;
            if hole < self.length {
                self.heap().settle(hole, last);
            }
        }
    }

    #[inline]
    fn heap(&mut self) -> Heap<'_> {
        // SAFETY: `lend` gave the store the sole use of the slots.
        let slots = self.slots.map_or(&mut [][..], |mut slots| unsafe { slots.as_mut() });
        debug_assert!(self.length <= slots.len());
        Heap(slots.get_mut(..self.length).unwrap_or_default())
    }
}

struct Heap<'a>(&'a mut [StoreSlot]);

impl Heap<'_> {
    /// Finds `slot` its place, starting from the hole at `start`.
    fn settle(&mut self, start: usize, slot: StoreSlot) {
        let mut hole = start;
        while let Some((index, parent)) = self.parent(hole).filter(|(_, it)| slot.precedes(it)) {
            self.put(hole, parent);
            hole = index;
        }
        if hole == start {
            while let Some((index, child)) =
                self.least_child(hole).filter(|(_, it)| it.precedes(&slot))
            {
                self.put(hole, child);
                hole = index;
            }
        }
        self.put(hole, slot);
    }

    #[inline]
    fn parent(&self, index: usize) -> Option<(usize, StoreSlot)> {
        let parent = index.checked_sub(1)? / WAYS;
        Some((parent, *self.0.get(parent)?))
    }

    #[inline]
    fn least_child(&self, index: usize) -> Option<(usize, StoreSlot)> {
        let first = index.checked_mul(WAYS)? + 1;
        let children = self.0.get(first..)?.iter().copied().take(WAYS);
        (first..)
            .zip(children)
            .reduce(|least, next| if next.1.precedes(&least.1) { next } else { least })
    }

    #[inline]
    fn put(&mut self, index: usize, slot: StoreSlot) {
        if let Some(place) = self.0.get_mut(index) {
            *place = slot;
            slot.rank().position.set(index as u32 + 1);
        }
    }
}
