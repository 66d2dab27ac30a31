//! The sources that are made at run time, in a dispatcher's table of fixed size.
//!
//! The deadlines' lock guards the table, and each entry's generation. That counts the sources that
//! have ended in the entry, so a handle never reaches a later one.

mod deliver;
pub(crate) mod handle;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
pub(crate) mod limit;
#[cfg_attr(not(feature = "lifecycle"), allow(dead_code, reason = "only its entry points are off"))]
pub(crate) mod observers;
#[cfg_attr(not(feature = "lifecycle"), allow(dead_code, reason = "only its entry points are off"))]
pub(in crate::kernel) mod second;

use core::cell::Cell;
use core::ptr::{self, NonNull};

use super::Source;
use super::due::SourcePtr;
use crate::features::{IfHost, Optional, TABLE};
use crate::kernel::build::StoreSlot;
use crate::kernel::deadline::Home;
use crate::kernel::expiry::DeadlinesHeld;
use crate::kernel::header::Locked;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::turn::Turn;
use crate::storage::Packed;
use crate::storage::counted::Borrowed;
use crate::storage::list::Stack;
use crate::sync::lock::Guard;
use crate::sync::{CacheLine, Count};

/// On a host it fills two cache lines exactly.
#[repr(C)]
pub(crate) struct Entry {
    _aligned: CacheLine,
    source: Source,
    recipe: Cell<Recipe>,
    generation: Cell<Packed<u64>>,
}

// SAFETY: its cells are reached only under the deadlines' lock, or its mailbox's.
unsafe impl Sync for Entry {}
// SAFETY: as for `Sync`, and a constructor is a function.
unsafe impl Send for Entry {}

impl Entry {
    const_fn! {
        pub(crate) const fn new() -> Self {
            let recipe = Cell::new(Recipe { key: Packed(0), constructor: ptr::null() });
            let source = Source::new(None, None, false);
            Self { _aligned: CacheLine, source, generation: Cell::new(Packed(0)), recipe }
        }
    }
}

/// How to make a source's message.
#[derive(Clone, Copy)]
struct Recipe {
    key: Packed<u64>,
    /// A `fn(E) -> M`, whose types only the source's `deliver` knows.
    constructor: *const (),
}

impl SourcePtr {
    /// # Safety
    ///
    /// It is in a table.
    #[inline(always)]
    unsafe fn entry(&self) -> &Entry {
        // SAFETY: an entry starts with its source, and this pointer reaches all of it.
        unsafe { self.as_raw().cast().as_ref() }
    }
}

/// The low half of the generation, above the index plus one.
#[inline(always)]
fn number(first: NonNull<Entry>, source: SourcePtr, generation: u64) -> u64 {
    let offset = source.as_raw().addr().get().wrapping_sub(first.addr().get());
    generation << 32 | ((offset / size_of::<Entry>()) as u64 + 1)
}

/// Which entries are free. A new one is all zeros, and making it takes no time.
pub(crate) struct Table {
    released: Stack<Source>,
    /// Entries from this index on have never been used.
    fresh: Count,
    capacity: Count,
    /// In the small build they follow the scheduler, in its block.
    entries: IfHost<Option<NonNull<Entry>>>,
}

// SAFETY: the entries are reached only under locks.
unsafe impl Send for Table {}

impl Table {
    pub(in crate::kernel) const fn new() -> Self {
        Self { released: Stack::new(), fresh: 0, capacity: 0, entries: Optional::new(None) }
    }

    /// On a host, a number for flags in this table that an OS can carry.
    #[inline(always)]
    fn number_of(&self, source: SourcePtr) -> Option<u64> {
        let first = self.entries.or(None).filter(|_| source.home() == Home::Table)?;
        // SAFETY: its home is the table.
        let generation = unsafe { source.entry() }.generation.get().get();
        (!source.is_timer.get()).then(|| number(first, source, generation))
    }

    /// `scheduler` is the table's own.
    #[inline]
    fn allocate(&mut self, scheduler: Borrowed<'_, Scheduler>) -> Option<SourcePtr> {
        // SAFETY: a fresh index is below the capacity. The entries live as long as the dispatcher.
        unsafe {
            if let Some(released) = self.released.pop() {
                return Some(SourcePtr::new(released));
            }
            let index = Some(self.fresh).filter(|&fresh| fresh < self.capacity)?;
            self.fresh += 1;
            let entries = self.entries.or(None).unwrap_or_else(|| scheduler.element(0));
            Some(SourcePtr::new(entries.add(index as usize).cast()))
        }
    }

    /// # Safety
    ///
    /// `source` is in use in this table, and in no list or store.
    #[inline]
    unsafe fn release(&mut self, source: SourcePtr) {
        // SAFETY: the caller vouches that it is an entry, with free links.
        unsafe {
            let generation = &source.entry().generation;
            generation.set(Packed(generation.get().get() + 1));
            source.mailbox.set(None);
            self.released.push(source.as_raw());
        }
    }
}

impl Scheduler {
    /// Gives the dispatcher its table, and its store a slot for each entry. It may be done again.
    ///
    /// # Safety
    ///
    /// Both are as long as each other, and no longer than `MAX_CAPACITY`. They live as long as the
    /// scheduler is used, and are its alone. It is never given others. In the small build, the
    /// entries are the array of its block.
    #[inline]
    pub(crate) unsafe fn lend_table(&self, entries: NonNull<[Entry]>, slots: NonNull<[StoreSlot]>) {
        let mut deadlines = Guard::new(self);
        deadlines.table.capacity = entries.len() as Count;
        deadlines.table.entries.set(Some(entries.cast()));
        // SAFETY: the caller vouches for the slots.
        unsafe { deadlines.store.lend(slots) };
    }
}

impl Locked<'_> {
    /// Ends one of this mailbox's sources, whose home is `home`.
    #[inline]
    fn end_source(&mut self, source: SourcePtr, deadlines: &mut DeadlinesHeld<'_>, home: Home) {
        self.disarm(source, deadlines);
        self.disown(source);
        match home {
            // SAFETY: a mailbox's entries are in its dispatcher's table, and it has left every
            // list.
            Home::Table if TABLE => unsafe { deadlines.table.release(source) },
            _ => source.set_value(0),
        }
    }
}

impl Turn<'_> {
    /// Ends a turn's worth of the sources of a handler that is on its way out.
    pub(in crate::kernel) fn release_sources(&mut self) {
        for _ in 0..self.budget {
            let mut deadlines = self.scheduler.lock_deadlines();
            let mut mailbox = deadlines.nest(self.header);
            let Some(source) = mailbox.first_source() else { return };
            if source.is_timer.get() && source.value() == 0 && source.is_pending() {
                mailbox.count_unfired(self.scheduler);
            }
            let orphan = deadlines.table.number_of(source).filter(|_| mailbox.has_panicked());
            mailbox.end_source(source, &mut deadlines, source.home());
            drop((mailbox, deadlines));
            orphan.into_iter().for_each(|number| self.scheduler.report_orphan(number));
        }
    }
}
