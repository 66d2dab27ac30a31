//! A time limit on something that is owed: an entry in the table that keeps it until one of three
//! parties takes it.
//!
//! ```text
//!            ┌── take: its holder has an answer ───────────────────▶ the holder's
//!   kept ────┼── the deadline is served, or `inspect` finds it ────▶ ended, TimedOut
//!            └── withdraw ─────────────────────────────────────────▶ ended, Withdrawn
//! ```
//!
//! Each frees the entry under the deadlines' lock, which changes its generation, so only the first
//! finds anything. The entry has no mailbox and is no source: it goes on through holds, drains and
//! shutdown, and nothing else in the kernel looks at more of it than its deadline.

use core::mem::offset_of;
use core::ptr::NonNull;

use super::handle::TableHandle;
use super::{Entry, Source};
use crate::error::{Refused, SourceError};
use crate::kernel::deadline::{Deadline, Home};
use crate::kernel::expiry::DeadlinesGuard;
use crate::kernel::lifecycle::Generation;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::RawReservation;
use crate::kernel::source::due::SourcePtr;
use crate::kernel::source::{Deliver, Stage};
use crate::kernel::timekeeper::Timekeeper;
use crate::storage::Packed;
use crate::storage::counted::Ref;
use crate::storage::list::Links;

/// Why something that was kept is not going to its holder.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    TimedOut,
    Withdrawn,
}

/// What a limit keeps.
pub(crate) trait Owed: Send {
    /// No lock is held.
    fn end(self, ending: Ending);
}

/// What is kept lies over the fields that only a source needs, from here to the generation.
const KEPT_AT: usize = offset_of!(Source, deliver);

/// The dispatcher that is to keep a limit, with a reference for each of the limit's two handles.
pub(crate) type LimitKeeper = Timekeeper<[Ref<Scheduler>; 2]>;

/// Names one limit for good, and keeps its dispatcher's table there.
#[derive(Clone)]
pub(crate) struct Limit(TableHandle);

impl Limit {
    /// Keeps `owed` for `delay` nanoseconds. One handle is for the asker, and one for the worker.
    #[inline]
    pub(crate) fn new<O: Owed>(
        Timekeeper { scheduler: [scheduler, other], rank }: LimitKeeper,
        delay: u64,
        owed: O,
    ) -> Result<[Self; 2], Refused<O, SourceError>> {
        const {
            assert!(size_of::<O>() <= offset_of!(Entry, generation) - KEPT_AT);
            assert!(align_of::<O>() <= align_of::<usize>());
        }
        let at = scheduler.deadline_in(delay);
        let mut deadlines = scheduler.lock_deadlines();
        let Some(source) = deadlines.table.allocate(scheduler.borrow()) else {
            return Err(Refused::new(SourceError::TableFull, owed));
        };
        source.stage.set(Stage::Armed);
        source.deadline.expire_with(expire::<O>);
        // SAFETY: the entry has just been allocated, so it has free links, and `owed` fits in it.
        // `expire` is for that type, and the entry is freed only once it has left the store.
        let generation = unsafe {
            source.kept::<O>().write(owed);
            let generation = source.entry().generation.get();
            deadlines.set(source.as_raw().cast(), at, Home::Table, rank);
            generation
        };
        let handle = |scheduler| Self(TableHandle { scheduler, source, generation });
        Ok([handle(scheduler), handle(other)])
    }

    /// Locks the deadlines, unless it has ended.
    #[inline]
    fn lock(&self) -> Option<DeadlinesGuard<'_>> {
        let deadlines = self.0.scheduler.lock_deadlines();
        // SAFETY: it came from the table.
        (unsafe { self.0.source.entry() }.generation.get() == self.0.generation)
            .then_some(deadlines)
    }

    /// Takes what it keeps, unless it has ended.
    ///
    /// # Safety
    ///
    /// It was made with an `O`.
    #[inline]
    pub(crate) unsafe fn take<O>(self) -> Option<O> {
        let (mut deadlines, source) = (self.lock()?, self.0.source);
        // SAFETY: it has not ended, so it keeps its `O`, and is in this store or has free links.
        unsafe {
            deadlines.store.remove(source.as_raw().cast());
            Some(source.free(deadlines))
        }
    }

    /// Ends it, and returns whether it had yet to end.
    pub(crate) fn withdraw(&self) -> bool {
        self.lock().map(|deadlines| self.end(deadlines, Stage::Idle)).is_some()
    }

    /// Shows `look` what it keeps, under the deadlines' lock, unless it has ended.
    ///
    /// One whose time has come is ended here, since the caller may be the only runner there is.
    ///
    /// # Safety
    ///
    /// It was made with something that can be read as an `O`.
    pub(crate) unsafe fn inspect<O, R>(&self, look: impl FnOnce(&O) -> R) -> Option<R> {
        let now = self.0.scheduler.read_clock();
        let deadlines = self.lock()?;
        if self.0.source.deadline.at() <= now {
            self.end(deadlines, Stage::Armed);
            return None;
        }
        // SAFETY: it has not ended, and cannot while the lock is held. The caller vouches for `O`.
        Some(look(unsafe { self.0.source.kept().as_ref() }))
    }

    /// `deadlines` came from [`lock`](Self::lock). The stage tells `expire` why.
    fn end(&self, mut deadlines: DeadlinesGuard<'_>, stage: Stage) {
        let (source, node) = (self.0.source, self.0.source.as_raw().cast());
        source.stage.set(stage);
        // SAFETY: it has not ended, so it is in this store or has free links, and has its `expire`.
        unsafe {
            deadlines.store.remove(node);
            (*source.deadline.expire).get().unwrap_unchecked()(deadlines, node);
        }
    }

    #[cfg(feature = "host")]
    pub(crate) fn platform_address(&self) -> Option<usize> {
        self.0.scheduler.platform_address()
    }

    /// As two pointers and a generation, which is what a completion has room for.
    #[inline]
    pub(crate) fn into_raw(self) -> (RawReservation, *const ()) {
        let TableHandle { scheduler, source, generation } = self.0;
        let generation = Generation::from_number(generation.get());
        let target = RawReservation { place: scheduler.into_raw().cast(), generation };
        (target, source.as_raw().as_ptr().cast())
    }

    /// # Safety
    ///
    /// Both came from [`into_raw`](Self::into_raw), and only one result is ever dropped.
    #[inline]
    pub(crate) unsafe fn from_raw(target: RawReservation, entry: *const ()) -> Self {
        // SAFETY: these are the pointers of a handle, which kept its reference to its scheduler.
        unsafe {
            Self(TableHandle {
                scheduler: Ref::from_raw(target.place.cast()),
                source: SourcePtr::new(NonNull::new_unchecked(entry.cast_mut().cast())),
                generation: Packed(target.generation.number()),
            })
        }
    }
}

/// # Safety
///
/// `node` is that of a limit which keeps an `O`, and has just left the store.
unsafe fn expire<O: Owed>(deadlines: DeadlinesGuard<'_>, node: NonNull<Deadline>) {
    // SAFETY: an entry starts with its deadline, and the caller vouches for the rest.
    unsafe {
        let source = SourcePtr::new(node.cast());
        let ending = if source.is_armed() { Ending::TimedOut } else { Ending::Withdrawn };
        source.free::<O>(deadlines).end(ending);
    }
}

impl SourcePtr {
    /// # Safety
    ///
    /// It is in a table.
    #[inline(always)]
    unsafe fn kept<O>(self) -> NonNull<O> {
        // SAFETY: the offset is within the entry, all of which this pointer reaches.
        unsafe { self.as_raw().byte_add(KEPT_AT).cast() }
    }

    /// Moves out what a limit keeps, frees its entry, and unlocks.
    ///
    /// # Safety
    ///
    /// It is a limit in this table that keeps an `O`, and is not in the store.
    #[inline(always)]
    unsafe fn free<O>(self, mut deadlines: DeadlinesGuard<'_>) -> O {
        // SAFETY: the caller vouches for the value. Of the fields that it lay over, all but these
        // two may hold any bits.
        unsafe {
            let owed = self.kept::<O>().read();
            self.kept::<Option<Deliver>>().write(None);
            self.as_raw().byte_add(offset_of!(Source, siblings)).cast().write(Links::new());
            deadlines.table.release(self);
            owed
        }
    }
}
