//! Telling one handler that another has gone.
//!
//! The observer has ordinary flags. The observed has an entry in its own dispatcher's table, which
//! holds a handle to those flags, and is listed with its sources. So the two may be on different
//! dispatchers, and no two mailboxes are ever locked together.
//!
//! That entry belongs to the list while the observed handler is there, and then to the turn that
//! closes its mailbox. It has no `mailbox` and no `deliver`, so nothing takes it for a source.

use core::ptr::{self, NonNull};

use super::Recipe;
use super::handle::TableHandle;
use crate::error::{Refusal, SourceError};
use crate::features::{LIFECYCLE, TABLE};
use crate::kernel::header::{Header, Locked};
use crate::kernel::lifecycle::Generation;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::sleep::Rouse;
use crate::kernel::source::Change;
use crate::kernel::source::due::{Siblings, SourcePtr};
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::hook::Rare;
use crate::sync::lock::Guard;

/// Until some handler is observed, the code that looks for observers is left out.
static IN_USE: Rare<()> = Rare::new();

/// Why a handler can go. Each is told as the bit of its index.
pub(crate) const CAUSES: [Refusal; 3] =
    [Refusal::Removed, Refusal::Panicked, Refusal::ShuttingDown];

#[inline(always)]
pub(in crate::kernel::source) fn is_linked() -> bool {
    TABLE && LIFECYCLE && IN_USE.get(&()).is_some()
}

/// One handler's interest in another. Dropping it ends that.
pub(crate) struct Observation {
    flags: TableHandle,
    observed: Ref<Header>,
    generation: Generation,
    /// It has none if the handler had gone already.
    entry: Option<SourcePtr>,
}

impl Observation {
    /// Has `flags` raised when the handler of `generation` has gone, which may be at once.
    pub(crate) fn new(
        flags: TableHandle,
        observed: Borrowed<'_, Header>,
        generation: Generation,
    ) -> Result<Self, SourceError> {
        IN_USE.link(&());
        let mut this = Self { flags, observed: observed.retain(), generation, entry: None };
        // If the handler is still there below, it was there now, so this is its scheduler.
        let scheduler = observed.scheduler().ok_or(SourceError::Unregistered)?;
        let mut deadlines = Guard::new(&*scheduler);
        let mut mailbox = deadlines.nest(observed);
        if let Some(cause) = mailbox.cause_of_end(generation) {
            drop((mailbox, deadlines));
            raise(&this.flags, cause);
            return Ok(this);
        }
        let entry = deadlines.table.allocate(scheduler.borrow()).ok_or(SourceError::TableFull)?;
        entry.deliver.set(None);
        // SAFETY: it has just been allocated.
        unsafe { entry.put_handle(this.flags.clone()) };
        mailbox.adopt_observer(entry);
        this.entry = Some(entry);
        Ok(this)
    }

    fn withdraw_entry(&self) -> Option<TableHandle> {
        let (entry, observed) = (self.entry?, self.observed.borrow());
        let scheduler = observed.scheduler()?;
        let mut deadlines = Guard::new(&*scheduler);
        let mut mailbox = deadlines.nest(observed);
        mailbox.cause_of_end(self.generation).is_none().then(|| {
            mailbox.disown(entry);
            // SAFETY: the handler is still there, so the entry was in its list, and is in this
            // table. It has its handle.
            unsafe {
                let handle = entry.take_handle();
                deadlines.table.release(entry);
                handle
            }
        })
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        self.flags.cancel();
        drop(self.withdraw_entry());
    }
}

/// An observer that is not hearing its sources finds these raised if it takes a guard later.
fn raise(flags: &TableHandle, cause: Refusal) {
    let bit = 1 << CAUSES.iter().position(|&it| it == cause).unwrap_or(0);
    if let Some((deadlines, mut mailbox)) = flags.lock() {
        mailbox.change_flags(flags.source, Change::Raise(bit));
        Guard::from_parts(mailbox, deadlines.into_section()).settle_and_unlock(Rouse::Sleeper);
    }
}

impl SourcePtr {
    /// Keeps `handle` where a source has its recipe and its value.
    ///
    /// # Safety
    ///
    /// It is in a table, and the caller has it to itself.
    unsafe fn put_handle(self, TableHandle { scheduler, source, generation }: TableHandle) {
        let recipe = Recipe { key: generation, constructor: source.as_raw().as_ptr().cast() };
        // SAFETY: the caller vouches for the table.
        unsafe { self.entry() }.recipe.set(recipe);
        self.set_value(scheduler.into_raw().as_ptr().expose_provenance() as u64);
    }

    /// # Safety
    ///
    /// As for [`put_handle`](Self::put_handle), whose work this undoes, once.
    unsafe fn take_handle(self) -> TableHandle {
        // SAFETY: these are the two pointers of a handle, which kept its reference to its scheduler.
        unsafe {
            let Recipe { key, constructor } = self.entry().recipe.get();
            let scheduler = ptr::with_exposed_provenance_mut(self.value() as usize);
            TableHandle {
                scheduler: Ref::from_raw(NonNull::new_unchecked(scheduler)),
                source: SourcePtr::new(NonNull::new_unchecked(constructor.cast_mut().cast())),
                generation: key,
            }
        }
    }
}

/// Those who are to hear that a handler has gone.
#[must_use]
pub(in crate::kernel) struct Observers(Siblings);

impl Locked<'_> {
    /// For a mailbox that is closing, and so has no sources left.
    #[inline(always)]
    pub(in crate::kernel) fn take_observers(&mut self) -> Observers {
        debug_assert!(!self.has_sources());
        Observers(if is_linked() { self.take_siblings() } else { Siblings::new() })
    }
}

impl Observers {
    /// `scheduler` is the one that the handler had. No lock may be held.
    #[inline(always)]
    pub(in crate::kernel) fn tell(mut self, scheduler: &Scheduler, cause: Refusal) {
        while let Some(entry) = self.0.pop_front() {
            let mut deadlines = Guard::new(scheduler);
            // SAFETY: it is an observer's entry in this table, which has left the only list that it
            // was in. Its observation finds the handler gone, and leaves it alone.
            let flags = unsafe {
                let entry = SourcePtr::new(entry);
                let flags = entry.take_handle();
                deadlines.table.release(entry);
                flags
            };
            drop(deadlines);
            raise(&flags, cause);
        }
    }
}
