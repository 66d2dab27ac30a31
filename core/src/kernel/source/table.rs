//! The sources that are made at run time, in a dispatcher's table of fixed size.
//!
//! The deadlines' lock guards the table, and each entry's generation. That counts the sources that
//! have ended in the entry, so a [`TableHandle`] never reaches a later one.

use core::cell::Cell;
use core::mem::{MaybeUninit, transmute};
use core::ptr::{self, NonNull};

use super::due::{SourcePtr, expect_timer};
use super::timer::{Expiry, arm, rearm, timeout_of};
use super::{Change, Deliver, Event, Firing, Race, Source, Stage};
use crate::error::{Refusal, SourceError};
use crate::features::{HOST, IfHost, LIFECYCLE, Optional};
use crate::kernel::build::{Lent, StoreSlot, Taken};
use crate::kernel::deadline::Home;
use crate::kernel::expiry::{DeadlinesGuard, DeadlinesHeld};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::Handle;
use crate::kernel::turn::Turn;
use crate::storage::Packed;
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::list::Stack;
use crate::sync::Count;
use crate::sync::lock::Guard;

#[repr(C)]
pub(crate) struct Entry {
    source: Source,
    generation: Cell<Packed<u64>>,
    recipe: Cell<Recipe>,
}

// SAFETY: its cells are reached only under the deadlines' lock, or its mailbox's.
unsafe impl Sync for Entry {}
// SAFETY: as for `Sync`, and a constructor is a function.
unsafe impl Send for Entry {}

impl Entry {
    const_fn! {
        pub(crate) const fn new() -> Self {
            let recipe = Cell::new(Recipe { key: Packed(0), constructor: ptr::null() });
            Self { source: Source::new(None, None, false), generation: Cell::new(Packed(0)), recipe }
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

/// Names one source for good: it never reaches a later one in the same entry.
#[derive(Clone)]
pub(crate) struct TableHandle {
    scheduler: Ref<Scheduler>,
    source: SourcePtr,
    generation: Packed<u64>,
}

impl<M> Handle<M> {
    /// Adds a timer that is first due after `delay`, and then every `period` unless that is zero.
    #[inline(always)]
    pub(crate) fn add_timer<E: Event>(
        &self,
        (delay, period): (u64, u64),
        key: u64,
        constructor: fn(E) -> M,
    ) -> Result<TableHandle, SourceError> {
        expect_timer(period);
        let deliver = if period == 0 { deliver_timeout::<E, M> } else { deliver_tick::<E, M> };
        let recipe = Recipe { key: Packed(key), constructor: constructor as *const () };
        add::<true>(
            self.header(),
            &Plan { deliver, period: Packed(period), recipe, delay: Packed(delay) },
        )
    }

    #[inline(always)]
    pub(crate) fn add_flags<R: Event, E: From<R>>(
        &self,
        key: u64,
        constructor: fn(E) -> M,
    ) -> Result<TableHandle, SourceError> {
        let recipe = Recipe { key: Packed(key), constructor: constructor as *const () };
        let deliver = deliver_flags::<R, E, M>;
        add::<false>(self.header(), &Plan { deliver, period: Packed(0), recipe, delay: Packed(0) })
    }
}

/// A source that is to be added. Its `deliver` is for the mailbox's messages and for its recipe.
struct Plan {
    deliver: Deliver,
    period: Packed<u64>,
    recipe: Recipe,
    delay: Packed<u64>,
}

#[inline(always)]
fn add<const IS_TIMER: bool>(
    header: Borrowed<'_, Header>,
    plan: &Plan,
) -> Result<TableHandle, SourceError> {
    // Unless it is rebuilt from its fields, the handle is moved by `memcpy`, which is 700 bytes.
    let mut handle = MaybeUninit::uninit();
    add_to::<IS_TIMER>(&mut handle, header, plan)?;
    // SAFETY: it has succeeded.
    let TableHandle { scheduler, source, generation } = unsafe { handle.assume_init() };
    Ok(TableHandle { scheduler, source, generation: Packed(generation.get()) })
}

/// It writes `handle` if it succeeds.
fn add_to<const IS_TIMER: bool>(
    handle: &mut MaybeUninit<TableHandle>,
    header: Borrowed<'_, Header>,
    plan: &Plan,
) -> Result<(), SourceError> {
    let mailbox = header.lock();
    let scheduler = mailbox.scheduler.clone().ok_or(SourceError::Unregistered)?;
    let clock = scheduler.platform_under(&mailbox);
    drop(mailbox);
    let at = match IS_TIMER {
        true => Some(Expiry::after(Some(clock.ok_or(SourceError::NoClock)?), plan.delay.get()).1),
        false => None,
    };
    let mut deadlines = Guard::new(&*scheduler);
    let source = deadlines.table.allocate(scheduler.borrow()).inspect(|source| {
        // SAFETY: it came from the table.
        unsafe { source.entry() }.recipe.set(plan.recipe);
        source.deliver.set(Some(plan.deliver));
        source.stage.set(Stage::Idle);
        source.is_timer.set(IS_TIMER);
        source.value.set(plan.period);
        source.home.get().into_iter().for_each(|home| home.set(Home::Table));
    });
    if !LIFECYCLE && source.is_none() {
        return Err(SourceError::TableFull);
    }
    if !HOST {
        // With no mailbox and no handle, the entry is out of everyone else's reach.
        drop(deadlines);
        deadlines = scheduler.lock_deadlines();
    }
    let mut mailbox = deadlines.nest(header);
    let moved = LIFECYCLE && !mailbox.is_served_by(&scheduler);
    if let Some(reason) = mailbox.refusal().or(moved.then_some(Refusal::Removed)) {
        // SAFETY: it has just been allocated, and is in no list.
        source.into_iter().for_each(|source| unsafe { deadlines.table.release(source) });
        return Err(SourceError::Closed(reason));
    }
    let source = source.ok_or(SourceError::TableFull)?;
    source.mailbox.set(Some(header.as_raw()));
    mailbox.adopt(source);
    // SAFETY: it came from the table.
    let generation = unsafe { source.entry() }.generation.get();
    match at {
        Some(at) => arm(deadlines, mailbox, source, at),
        None => drop((mailbox, deadlines)),
    }
    handle.write(TableHandle { scheduler, source, generation });
    Ok(())
}

impl TableHandle {
    /// Takes both locks, unless the source has ended.
    #[inline]
    fn lock(&self) -> Option<(DeadlinesGuard<'_>, Locked<'_>)> {
        let deadlines = self.scheduler.lock_deadlines();
        // SAFETY: it came from the table.
        if unsafe { self.source.entry() }.generation.get() != self.generation {
            return None;
        }
        // SAFETY: it has not ended, so it has its mailbox, and the deadlines are locked.
        let mailbox = deadlines.nest(unsafe { self.source.mailbox() });
        // A one-shot timer ends when it is taken, just before its entry is freed.
        if self.source.stage.get() == Stage::Delivered {
            return None;
        }
        Some((deadlines, mailbox))
    }

    /// A one-shot timer that is still here has never been delivered.
    #[inline(always)]
    fn race(&self, mailbox: &Locked<'_>) -> Race {
        let race = mailbox.race(self.source);
        if self.source.is_timer.get() && self.source.value() == 0 { Race::Won } else { race }
    }

    #[inline]
    pub(crate) fn reset(&self, delay: u64) -> Race {
        let (_, at) = Expiry::after(self.scheduler.platform(), delay);
        let Some((deadlines, mailbox)) = self.lock() else { return Race::TooLate };
        if !mailbox.is_open() {
            return Race::TooLate;
        }
        let race = self.race(&mailbox);
        rearm(deadlines, mailbox, self.source, at);
        race
    }

    #[inline]
    pub(crate) fn cancel(&self) -> Race {
        let Some((mut deadlines, mut mailbox)) = self.lock() else { return Race::TooLate };
        let race = self.race(&mailbox);
        mailbox.end_source(self.source, &mut deadlines, Home::Table);
        let unsettled = mailbox.unsettled();
        drop((mailbox, deadlines));
        unsettled.settle();
        race
    }

    #[inline(always)]
    pub(crate) fn update_flags(&self, change: Change) -> Result<u32, SourceError> {
        let (deadlines, mailbox) = self.lock().ok_or(SourceError::Cancelled)?;
        // The mailbox cannot close while it is locked, so the deadlines can be let go.
        Guard::from_parts(mailbox, deadlines.into_section()).update_flags(self.source, change)
    }
}

impl Locked<'_> {
    /// Ends one of this mailbox's sources, whose home is `home`.
    #[inline]
    fn end_source(&mut self, source: SourcePtr, deadlines: &mut DeadlinesHeld<'_>, home: Home) {
        self.disarm(source, deadlines);
        self.disown(source);
        match home {
            // SAFETY: a mailbox's entries are in its dispatcher's table, and it has left every list.
            Home::Table => unsafe { deadlines.table.release(source) },
            Home::Elsewhere => source.set_value(0),
        }
    }
}

impl<'a> Turn<'a> {
    /// Ends a turn's worth of the sources of a handler that is on its way out.
    pub(in crate::kernel) fn release_sources(&mut self) {
        for _ in 0..self.budget {
            let mut deadlines = self.scheduler.lock_deadlines();
            let mut mailbox = deadlines.nest(self.header);
            let Some(source) = mailbox.first_source() else { return };
            mailbox.end_source(source, &mut deadlines, source.home());
        }
    }

    /// # Safety
    ///
    /// The recipe's constructor is a `fn(E) -> M`, and the mailbox's messages are `M`s.
    #[inline(always)]
    unsafe fn build_and_call<R: Event, E: From<R>, M>(&mut self, recipe: Recipe, firing: Firing) {
        // SAFETY: the caller vouches for both types.
        unsafe {
            let constructor = transmute::<*const (), fn(E) -> M>(recipe.constructor);
            self.call_with(constructor(R::new(Firing { key: recipe.key.get(), ..firing }).into()));
        }
    }

    /// # Safety
    ///
    /// The first due source is a one-shot timer in the table.
    #[inline]
    unsafe fn take_last(&mut self, mut mailbox: MailboxGuard<'a>) -> (Recipe, Firing) {
        // SAFETY: the caller vouches for the source.
        let (source, recipe) = unsafe { first_entry(&mailbox) };
        mailbox.pop_due(source);
        self.count_delivery(&mut mailbox);
        let firing = timeout_of(source);
        mailbox.disown(source);
        // SAFETY: it has left every list, and its handle will not touch one that is delivered.
        unsafe { Guard::within(self.scheduler, mailbox.into_section()).table.release(source) };
        (recipe, firing)
    }
}

/// # Safety
///
/// A source is due, and the first is in the table.
#[inline(always)]
unsafe fn first_entry(mailbox: &Locked<'_>) -> (SourcePtr, Recipe) {
    // SAFETY: the caller vouches for both.
    unsafe {
        let source = mailbox.first_due().unwrap_unchecked();
        (source, source.entry().recipe.get())
    }
}

unsafe fn deliver_timeout<'a, E: Event, M>(mailbox: MailboxGuard<'a>, turn: Lent<'_, 'a>) -> Taken {
    // SAFETY: `add_timer` gave the first due source this function, with a `fn(E) -> M`.
    turn.with(mailbox, |turn, mailbox| unsafe {
        let (recipe, firing) = turn.take_last(mailbox);
        turn.build_and_call::<E, E, M>(recipe, firing);
    })
}

unsafe fn deliver_tick<'a, E: Event, M>(mailbox: MailboxGuard<'a>, turn: Lent<'_, 'a>) -> Taken {
    // SAFETY: `add_timer` gave the first due source this function, with a `fn(E) -> M`.
    turn.with(mailbox, |turn, mailbox| unsafe {
        let (source, recipe) = first_entry(&mailbox);
        let firing = turn.take_tick(mailbox, source);
        turn.build_and_call::<E, E, M>(recipe, firing);
    })
}

unsafe fn deliver_flags<'a, R: Event, E: From<R>, M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    // SAFETY: `add_flags` gave the first due source this function, with a `fn(E) -> M`.
    turn.with(mailbox, |turn, mut mailbox| unsafe {
        let (source, recipe) = first_entry(&mailbox);
        let firing = turn.take_flags(&mut mailbox, source);
        drop(mailbox);
        turn.build_and_call::<R, E, M>(recipe, firing);
    })
}

/// Flags by a number that an OS can carry: the low half of the generation, above the index plus one.
#[cfg(feature = "host")]
mod by_number {
    use super::*;

    impl TableHandle {
        pub(crate) fn number(&self, scheduler: &Scheduler) -> Option<u64> {
            let first = Guard::new(scheduler).table.entries.or(None)?.addr().get();
            let index = self.source.as_raw().addr().get().wrapping_sub(first) / size_of::<Entry>();
            let number = || self.generation.get() << 32 | (index as u64 + 1);
            ptr::eq(scheduler, &*self.scheduler).then(number)
        }
    }

    impl<'a> DeadlinesHeld<'a> {
        /// Locks the mailbox of the flags that `number` names, if raising `bits` would make them due
        /// and `may_deliver` agrees, and raises them without scheduling it.
        #[inline(always)]
        pub(in crate::kernel) fn raise_quietly<R>(
            &self,
            number: u64,
            bits: u32,
            may_deliver: impl FnOnce(&mut Locked<'a>) -> Option<R>,
        ) -> Option<(Locked<'a>, R)> {
            let index = (number as u32).wrapping_sub(1) as usize;
            let entries =
                self.table.entries.or(None).filter(|_| index < self.table.fresh as usize)?;
            // SAFETY: the index is in bounds, and the entries live as long as the dispatcher.
            let source = unsafe { SourcePtr::new(entries.add(index).cast()) };
            // SAFETY: it came from the table.
            let generation = unsafe { source.entry() }.generation.get().get();
            if generation as u32 != (number >> 32) as u32 || source.mailbox.get().is_none() {
                return None;
            }
            // SAFETY: it has a mailbox, and the deadlines are locked.
            let mut mailbox = self.nest(unsafe { source.mailbox() });
            let idle_flags = source.stage.get() == Stage::Idle && !source.is_timer.get();
            if !idle_flags || bits & !(source.value() >> 32) as u32 == 0 {
                return None;
            }
            let result = may_deliver(&mut mailbox)?;
            mailbox.change_flags(source, Change::Raise(bits));
            Some((mailbox, result))
        }
    }
}
