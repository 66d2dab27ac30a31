//! Adding a source to the table, and reaching it afterwards.

use core::mem::MaybeUninit;

use super::Recipe;
use super::deliver::{deliver_flags, deliver_tick, deliver_timeout};
use crate::error::{Refusal, SourceError};
use crate::features::{HOST, LIFECYCLE};
use crate::kernel::deadline::Home;
use crate::kernel::expiry::DeadlinesGuard;
use crate::kernel::header::{Header, Locked};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::Handle;
use crate::kernel::source::due::{SourcePtr, expect_timer};
use crate::kernel::source::timer::{Expiry, arm, rearm};
use crate::kernel::source::{Change, Deliver, Event, Race, Stage};
use crate::storage::Packed;
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::lock::Guard;

/// Names one source for good: it never reaches a later one in the same entry.
#[derive(Clone)]
pub(crate) struct TableHandle {
    pub(super) scheduler: Ref<Scheduler>,
    pub(super) source: SourcePtr,
    pub(super) generation: Packed<u64>,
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
    let scheduler = mailbox.scheduler.as_ref().filter(|_| !mailbox.is_second());
    let scheduler = scheduler.cloned().ok_or(SourceError::Unregistered)?;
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
        if IS_TIMER {
            source.expect_expiry();
        }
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
    if let Some(reason) = mailbox.source_refusal().or(moved.then_some(Refusal::Removed)) {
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
    pub(super) fn lock(&self) -> Option<(DeadlinesGuard<'_>, Locked<'_>)> {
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
        if !mailbox.hears_sources() {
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

/// Flags by a [number](super::number) that an OS can carry.
#[cfg(feature = "host")]
mod by_number {
    use core::ptr;

    use super::*;
    use crate::kernel::expiry::DeadlinesHeld;
    use crate::kernel::source::table::number;

    impl TableHandle {
        pub(crate) fn number(&self, scheduler: &Scheduler) -> Option<u64> {
            let first = Guard::new(scheduler).table.entries.or(None)?;
            let number = || number(first, self.source, self.generation.get());
            ptr::eq(scheduler, &*self.scheduler).then(number)
        }

        /// Notes that the platform is to be asked for these flags' events.
        pub(crate) fn expect_events(&self) {
            if let Some(lane) = self.lock().map(|(_, mailbox)| mailbox.priority) {
                self.scheduler.expect_events(lane);
            }
        }
    }

    impl<'a> DeadlinesHeld<'a> {
        /// Locks the mailbox of the flags that `number` names, if raising `bits` would make them
        /// due and `may_deliver` agrees, and raises them without scheduling it.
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
