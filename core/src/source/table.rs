//! A dispatcher's sources, on storage that is static or sized at start-up.

use core::cell::UnsafeCell;
use core::ptr::NonNull;

use super::delivery::Recipe;
use super::heap::Node;
use crate::Instant;
use crate::mailbox::Header;
use crate::sync::{Count, Locked};

/// An entry's index plus one. Zero is none, so that an empty table is all zeros.
pub(super) type Id = Count;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Counts the sources that have ended here.
    pub(super) generation: u64,
    /// Set while the entry is in use. A mailbox releases its sources before its roster lets go.
    pub(super) mailbox: Option<NonNull<Header>>,
    /// Its place in the timer heap, plus one.
    pub(super) position: Count,
    /// Its neighbours in a chain. `next` also links the free entries.
    pub(super) next: Id,
    pub(super) previous: Id,
    pub(super) due: bool,
    pub(super) one_shot: bool,
    pub(super) bits: u32,
    /// Bits that cannot be raised.
    #[cfg(feature = "host")]
    pub(super) muted: u32,
    pub(super) deadline: Instant,
    /// In nanoseconds. Zero for all but periodic timers.
    pub(super) period: u64,
    pub(super) recipe: Recipe,
}

impl Entry {
    pub(super) const VACANT: Self = Self {
        generation: 0,
        mailbox: None,
        position: 0,
        next: 0,
        previous: 0,
        due: false,
        one_shot: false,
        bits: 0,
        #[cfg(feature = "host")]
        muted: 0,
        deadline: Instant::ZERO,
        period: 0,
        recipe: Recipe::NONE,
    };
}

type Parts = (NonNull<[Entry]>, NonNull<[Node]>);

pub(crate) struct Table {
    storage: Option<Parts>,
    free: Id,
    /// Entries from this index on have never been used.
    fresh: Count,
    /// The number of nodes in the heap.
    pub(super) armed: Count,
    /// Counts armings, so that timers with one deadline fire in order.
    pub(super) armings: Count,
}

// SAFETY: the storage is reached only through the table, and mailboxes may be shared.
unsafe impl Send for Table {}

impl Locked for Table {}

impl Table {
    pub(crate) const EMPTY: Self = Self { storage: None, free: 0, fresh: 0, armed: 0, armings: 0 };

    #[inline]
    pub(super) fn parts(&mut self) -> (&mut [Entry], &mut [Node]) {
        match &mut self.storage {
            // SAFETY: `lend_to` gave the table the sole use of both, for as long as it lives.
            Some((entries, nodes)) => unsafe { (entries.as_mut(), nodes.as_mut()) },
            None => (&mut [], &mut []),
        }
    }

    #[inline]
    pub(super) fn entry(&mut self, id: Id) -> Option<&mut Entry> {
        self.parts().0.get_mut((id as usize).wrapping_sub(1))
    }

    /// Puts `entry` in a free place, whose generation it takes.
    pub(super) fn insert(&mut self, entry: &Entry) -> Option<(Id, u64)> {
        let recycled = self.free != 0;
        let id = if recycled { self.free } else { self.fresh + 1 };
        let place = self.entry(id)?;
        let (next_free, generation) = (place.next, place.generation);
        *place = Entry { generation, ..*entry };
        if recycled {
            self.free = next_free;
        } else {
            self.fresh = id;
        }
        Some((id, generation))
    }

    /// Frees an entry that is in no chain and not armed.
    pub(super) fn vacate(&mut self, id: Id) {
        let next = core::mem::replace(&mut self.free, id);
        if let Some(entry) = self.entry(id) {
            (entry.next, entry.mailbox) = (next, None);
            entry.generation += 1;
        }
    }
}

pub(crate) struct Storage<const N: usize> {
    entries: UnsafeCell<[Entry; N]>,
    nodes: UnsafeCell<[Node; N]>,
}

// SAFETY: it is reached only through its table, under the lock.
unsafe impl<const N: usize> Sync for Storage<N> {}
// SAFETY: storage that can still be moved has never been lent.
unsafe impl<const N: usize> Send for Storage<N> {}

impl<const N: usize> Storage<N> {
    pub(crate) const fn new() -> Self {
        Self {
            entries: UnsafeCell::new([Entry::VACANT; N]),
            nodes: UnsafeCell::new([Node::NONE; N]),
        }
    }

    /// # Safety
    ///
    /// This outlives `table`, and is lent to no other.
    pub(crate) unsafe fn lend_to(&self, table: &mut Table) {
        let (entries, nodes): (*mut [Entry], *mut [Node]) = (self.entries.get(), self.nodes.get());
        table.storage = NonNull::new(entries).zip(NonNull::new(nodes));
    }
}

#[cfg(feature = "host")]
pub(crate) use on_heap::HeapStorage;

#[cfg(feature = "host")]
mod on_heap {
    use super::*;
    use crate::SetupError;
    use crate::storage::heap::{Array, Heap};

    pub(crate) struct HeapStorage<A: Heap> {
        entries: Array<Entry, A>,
        nodes: Array<Node, A>,
    }

    impl<A: Heap> HeapStorage<A> {
        pub(crate) fn new(capacity: usize) -> Result<Self, SetupError> {
            if capacity > crate::sync::MAX_CAPACITY {
                return Err(SetupError::BadCapacity);
            }
            Ok(Self {
                entries: Array::new(Entry::VACANT, capacity)?,
                nodes: Array::new(Node::NONE, capacity)?,
            })
        }

        /// # Safety
        ///
        /// This lives as long as `table` is used, and is lent to no other.
        pub(crate) unsafe fn lend_to(&self, table: &mut Table) {
            table.storage =
                NonNull::new(self.entries.as_ptr()).zip(NonNull::new(self.nodes.as_ptr()));
        }
    }
}
