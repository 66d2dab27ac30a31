//! The list of a dispatcher's mailboxes, in the order of their generations.
//!
//! It holds a reference to each, from registration until the handler has been dropped, and keeps
//! the figures of those that have left. Its lock is not one that posts take.

use core::cell::Cell;
use core::mem::offset_of;
use core::ptr::{self, NonNull};

use super::shutdown::Phase;
use super::{Gate, Generation};
use crate::error::SetupError;
use crate::features::{FIGURES, HOST, IfHost, Optional};
use crate::figures::Totals;
use crate::kernel::header::{Header, Locked};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::token::{Place, Token};
use crate::storage::Packed;
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::list::{Links, List};
use crate::sync::Count;

/// How many walks at once take linear time, however many handlers leave under them.
const HINTS: usize = if HOST { 8 } else { 1 };

type Members = List<Header, { offset_of!(Header, member) }>;

/// A mailbox's place in a registry.
#[repr(C)]
pub(crate) struct Member {
    /// Guarded by the registry's lock.
    links: Links,
    /// Written under both the mailbox's lock and the registry's, and read under either.
    generation: Cell<Generation>,
}

impl Member {
    pub(in crate::kernel) const fn new() -> Self {
        Self { links: Links::new(), generation: Cell::new(Generation::NONE) }
    }
}

pub(crate) struct Registry {
    members: Members,
    /// Where recent walks have got to. One whose own mailbox has left goes on from here.
    hints: [Option<NonNull<Header>>; HINTS],
    walks: IfHost<u8>,
    /// The next in the ring of [those that shut down with it](super::group).
    pub(super) next_in_group: Option<Ref<Scheduler>>,
    pub(super) retired: Retired,
    /// That of the latest sample in any mailbox. The multicore build keeps it in its shards.
    #[cfg_attr(feature = "host", allow(dead_code, reason = "it is empty"))]
    pub(in crate::kernel) last_wait_nanos: Optional<Packed<u64>, { (FIGURES && !HOST) as usize }>,
}

// SAFETY: the hints are members, which any thread may use.
unsafe impl Send for Registry {}

/// The figures of the mailboxes that have left.
#[derive(Clone, Copy)]
pub(in crate::kernel) struct Retired {
    pub(in crate::kernel) totals: Totals,
    pub(super) reserved: usize,
    pub(super) peak: Count,
    /// The one-shot timers that were still pending when shutdown ended them. It saturates.
    pub(super) unfired: Count,
}

impl Registry {
    pub(in crate::kernel) const fn new() -> Self {
        Self {
            members: List::new(),
            hints: [None; HINTS],
            walks: Optional::new(0),
            next_in_group: None,
            retired: Retired { totals: Totals::ZERO, reserved: 0, peak: 0, unfired: 0 },
            last_wait_nanos: Optional::new(Packed(0)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// # Safety
    ///
    /// `member` is one of these, or none for the first.
    #[cfg(all(feature = "host", not(loom)))]
    pub(super) unsafe fn member_after(
        &self,
        member: Option<NonNull<Header>>,
    ) -> Option<NonNull<Header>> {
        // SAFETY: the caller vouches for that.
        member.map_or(self.members.first(), |member| unsafe { self.members.after(member) })
    }

    fn generation_of(&self, member: NonNull<Header>) -> Generation {
        // SAFETY: this is only given members, which are alive.
        unsafe { member.as_ref() }.member.generation.get()
    }
}

impl Locked<'_> {
    /// That of its handler, or of its last.
    #[inline(always)]
    pub(crate) fn generation(&self) -> Generation {
        self.header().member.get().map_or(Generation::NONE, |member| member.generation.get())
    }

    #[inline]
    pub(in crate::kernel) fn is_served_by(&self, scheduler: &Scheduler) -> bool {
        self.token != Place::Nowhere
            && self.scheduler.as_deref().is_some_and(|own| ptr::eq(own, scheduler))
    }

    /// Adds a mailbox that has no handler to `scheduler`'s registry, and begins its next life.
    pub(in crate::kernel) fn enrol(&mut self, scheduler: &Scheduler) -> Result<(), SetupError> {
        debug_assert!(self.token == Place::Nowhere);
        let (header, mut registry) = (self.header(), self.nest(&scheduler.registry));
        if registry.nest(&scheduler.ready).activity.shutdown.has_begun() {
            return Err(SetupError::ShuttingDown);
        }
        let last = registry.members.last().map(|last| registry.generation_of(last));
        header.member.generation.set(self.generation().after(last.unwrap_or(Generation::NONE)));
        // SAFETY: with no handler it is in no registry, and the reference left here keeps it valid.
        unsafe { registry.members.push_back(header.retain().into_raw()) };
        drop(registry);
        if let Some(hooks) = self.hooks() {
            (hooks.reopen)(self);
        }
        Ok(())
    }

    /// Destroys the token, and takes the mailbox off the registry of `scheduler`, which is its own.
    /// Returns the registry's reference, which must outlive the lock.
    pub(super) fn retire(&mut self, token: Token<'_>, scheduler: &Scheduler) -> Ref<Header> {
        debug_assert!(self.is_served_by(scheduler));
        self.destroy_token(token);
        let (header, mut registry) = (self.header().as_raw(), self.nest(&scheduler.registry));
        let Registry { members, hints, retired, .. } = &mut **registry;
        retired.totals.absorb(&self.totals);
        retired.reserved += self.room.reserved() as usize;
        retired.peak = retired.peak.max(self.room.peak());
        // SAFETY: it had a token, so it is a member, and `enrol` left a reference with it.
        unsafe {
            for hint in hints.iter_mut().filter(|hint| **hint == Some(header)) {
                *hint = (members.first() != Some(header)).then(|| Members::previous(header));
            }
            members.remove(header);
            Ref::from_raw(header)
        }
    }

    /// Counts a pending one-shot timer that ends with the handler, if that is shutdown's doing.
    #[inline(always)]
    pub(in crate::kernel) fn count_unfired(&self, scheduler: &Scheduler) {
        let mut registry = self.nest(&scheduler.registry);
        if registry.nest(&scheduler.ready).activity.shutdown.phase() > Phase::Closing {
            registry.retired.unfired = registry.retired.unfired.saturating_add(1);
        }
    }

    /// A closed mailbox has handed its figures to its dispatcher, so it changes them there too.
    #[inline]
    pub(in crate::kernel) fn amend_retired(&self, amend: impl FnOnce(&mut Retired)) {
        if self.life.get().is_some_and(|life| life.gate() == Gate::Closed)
            && let Some(scheduler) = &self.scheduler
        {
            amend(&mut self.nest(&scheduler.registry).retired);
        }
    }
}

/// Goes through a dispatcher's mailboxes, holding locks for one step at a time. It gives each that
/// stays throughout once. A mailbox may have left by the time that the caller locks it.
pub(in crate::kernel) struct Walk<'a> {
    scheduler: &'a Scheduler,
    hint: usize,
    /// The mailbox that the last step reached, and its generation then.
    position: Option<(Ref<Header>, Generation)>,
    /// Everything up to this has been given.
    done: Generation,
}

#[allow(clippy::modulo_one, reason = "only the small build has one hint")]
impl<'a> Walk<'a> {
    pub(in crate::kernel) fn new(scheduler: &'a Scheduler) -> Self {
        let mut registry = scheduler.registry.lock();
        let walks = registry.walks.or(0).wrapping_add(1);
        registry.walks.set(walks);
        let hint = usize::from(walks) % HINTS;
        registry.hints[hint] = None;
        Self { scheduler, hint, position: None, done: Generation::NONE }
    }

    fn step(&self) -> Option<(Ref<Header>, Generation)> {
        let last = self.position.as_ref().map(|(header, then)| (header.borrow().lock(), *then));
        let mut registry = self.scheduler.registry.lock();
        let stayed = last.as_ref().and_then(|(mailbox, then)| {
            let stayed = mailbox.is_served_by(self.scheduler) && mailbox.generation() == *then;
            stayed.then(|| mailbox.header().as_raw())
        });
        let hint = registry.hints[self.hint % HINTS];
        let from = stayed.or(hint.filter(|&hint| registry.generation_of(hint) <= self.done));
        // SAFETY: `from` is a member, by the check above or as every hint is. Members are alive.
        unsafe {
            let next =
                from.map_or(registry.members.first(), |from| registry.members.after(from))?;
            registry.hints[self.hint % HINTS] = Some(next);
            Some((Borrowed::from_raw(next).retain(), registry.generation_of(next)))
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Ref<Header>;

    fn next(&mut self) -> Option<Ref<Header>> {
        loop {
            let (header, generation) = &*self.position.insert(self.step()?);
            if *generation > self.done {
                self.done = *generation;
                return Some(header.clone());
            }
        }
    }
}
