//! A mailbox's sources that wait for a call, and their order among its messages.
//!
//! Due sources go first in, first out, and alternate with messages, so that neither starves the
//! other. A one-shot timer is a timeout, and must not overtake an answer that came in time. So it
//! waits on a list of its own, where it holds up no other source, until every message that was
//! there when it expired has been taken.
//!
//! A source's stage says which list it is in. Only this file links and unlinks it.

use core::mem::offset_of;
use core::ops::Deref;
use core::ptr::NonNull;

use super::table::observers;
use super::{Race, Source, Stage};
use crate::features::{IfLifecycle, LIFECYCLE, Optional, SOURCES};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::turn::Turn;
use crate::storage::counted::Borrowed;
use crate::storage::hook::{OnDemandSwitch, RareSwitch};
use crate::storage::list::List;
use crate::sync::Count;
use crate::sync::atomic::Ordering::{Acquire, Relaxed};

/// Until some handler has a source, the code that delivers one is left out.
static IN_USE: OnDemandSwitch = OnDemandSwitch::new();
/// The same for one-shot timers, and the code that keeps them behind messages.
static TIMEOUTS: RareSwitch = RareSwitch::new();

/// Call it before giving a timer this period.
#[inline(always)]
pub(super) fn expect_timer(period: u64) {
    if period == 0 {
        TIMEOUTS.link();
    }
}

/// Whether a timer that has this period is delivered once.
#[inline(always)]
pub(super) fn is_one_shot(period: u64) -> bool {
    period == 0 && TIMEOUTS.is_linked()
}

/// Points to a source in a static, or in the table of a dispatcher that outlives this.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SourcePtr(NonNull<Source>);

// SAFETY: each of a source's cells is guarded by a lock, as its module says.
unsafe impl Sync for Source {}
// SAFETY: as for `Sync`, and what it points to may be shared.
unsafe impl Send for Source {}
// SAFETY: it is a shared reference to a source.
unsafe impl Send for SourcePtr {}
// SAFETY: as for `Send`.
unsafe impl Sync for SourcePtr {}

impl SourcePtr {
    /// # Safety
    ///
    /// The source is valid whenever the result is used. `source` reaches all of the table's entry
    /// or the static that it is in.
    #[inline(always)]
    pub(super) unsafe fn new(source: NonNull<Source>) -> Self {
        Self(source)
    }

    #[inline(always)]
    pub(super) fn as_raw(self) -> NonNull<Source> {
        self.0
    }

    /// # Safety
    ///
    /// It has a mailbox, which is static, or whose dispatcher's deadlines are locked while the
    /// result is used: a mailbox ends its sources under that lock before it can be freed.
    #[inline(always)]
    pub(super) unsafe fn mailbox<'a>(self) -> Borrowed<'a, Header> {
        // SAFETY: the caller vouches for both.
        unsafe { Borrowed::from_raw(self.mailbox.get().unwrap_unchecked()) }
    }

    /// A number for it that is never zero. Two with the same only make a verdict more cautious.
    #[inline(always)]
    fn id(self) -> Count {
        self.0.addr().get() as Count | 1
    }
}

impl Deref for SourcePtr {
    type Target = Source;

    #[inline(always)]
    fn deref(&self) -> &Source {
        // SAFETY: `new`'s caller vouched for it.
        unsafe { self.0.as_ref() }
    }
}

pub(super) type Siblings = List<Source, { offset_of!(Source, siblings) }>;

pub(crate) struct DueSources {
    ready: List<Source>,
    /// One-shot timers that have expired, in order, behind messages.
    timeouts: List<Source>,
    /// The source of its second mailbox, the handler's [observers], and then every source that is to
    /// end with it.
    all: IfLifecycle<Siblings>,
    /// How many in the first two lists are timers.
    timers: IfLifecycle<u32>,
}

impl DueSources {
    const_fn! {
        pub(in crate::kernel) const fn new() -> Self {
            let all = optional!(LIFECYCLE, List::new());
            Self { ready: List::new(), timeouts: List::new(), all, timers: Optional::new(0) }
        }
    }
}

/// Each `source` here is one of this mailbox's.
impl Locked<'_> {
    /// Sources are silent unless the handler is open or kept alive.
    #[inline(always)]
    pub(in crate::kernel) fn has_due_source(&self) -> bool {
        SOURCES && !self.due.ready.are_empty(&self.due.timeouts) && self.hears_sources()
    }

    pub(in crate::kernel) fn has_due_timer(&self) -> bool {
        SOURCES && *self.due.timers > 0 && self.hears_sources()
    }

    pub(in crate::kernel) fn has_sources(&self) -> bool {
        SOURCES && self.first_source().is_some()
    }

    /// For the token's holder, when a source is due: whether the next call is for one.
    #[inline]
    pub(in crate::kernel) fn source_is_next(&mut self) -> bool {
        if !IN_USE.is_linked() {
            return false;
        }
        if let Some(timeout) = self.due.timeouts.first().map(SourcePtr)
            && TIMEOUTS.is_linked()
        {
            self.release_timeout(timeout);
        }
        !self.due.ready.is_empty() && {
            let next = self.head_position().wrapping_add(1);
            core::mem::replace(&mut *self.owed_a_call, next) != next || self.depth() == 0
        }
    }

    /// Makes the first timeout due, if the messages before it have been taken.
    #[cold]
    #[inline(never)]
    fn release_timeout(&mut self, first: SourcePtr) {
        if !self.is_waiting(first.behind.get()) {
            first.stage.set(Stage::Due);
            // SAFETY: it leaves one list for the other, as its stage now says.
            unsafe {
                self.due.timeouts.remove(first.0);
                self.due.ready.push_back(first.0);
            }
        }
    }

    /// The source that has been due longest.
    #[inline(always)]
    pub(super) fn first_due(&self) -> Option<SourcePtr> {
        self.due.ready.first().map(SourcePtr)
    }

    /// Puts a source that is in no list at the back of the one for `stage`.
    #[inline]
    pub(super) fn queue(&mut self, source: SourcePtr, stage: Stage) {
        debug_assert!(source.mailbox.get().is_none_or(|own| own == self.header().as_raw()));
        source.stage.set(stage);
        if let Some(list) = self.list_for(stage) {
            // SAFETY: its links were free. It is valid, and is unqueued before its entry is freed.
            unsafe { list.push_back(source.0) };
            if LIFECYCLE {
                *self.due.timers += u32::from(source.is_timer.get());
            }
        }
    }

    /// The stage for a timer that has just expired. A one-shot goes behind the messages that wait.
    #[inline]
    pub(super) fn place_timer(&self, source: SourcePtr) -> Stage {
        if !is_one_shot(source.value()) {
            return Stage::Due;
        }
        if source.stage.get() == Stage::Armed {
            self.put_behind_messages(source);
        }
        let first = (self.depth() == 0) & self.due.timeouts.is_empty();
        if first { Stage::Due } else { Stage::Waiting }
    }

    #[inline(always)]
    pub(super) fn put_behind_messages(&self, source: SourcePtr) {
        source.behind.set(self.tail_position().wrapping_sub(1));
    }

    /// Takes `source` out of whichever list it is in, and leaves it idle. One that is armed stays
    /// so.
    pub(super) fn unqueue(&mut self, source: SourcePtr) {
        if let Some(list) = self.list_for(source.stage.get()) {
            // SAFETY: its stage says that it is in this list.
            unsafe { list.remove(source.0) };
            self.note_unqueued(source);
        }
    }

    /// Like [`unqueue`](Self::unqueue), for the one that is [first due](Self::first_due).
    #[cfg_attr(any(feature = "host", not(feature = "lifecycle")), inline(always))]
    pub(super) fn pop_due(&mut self, source: SourcePtr) {
        debug_assert!(self.first_due() == Some(source));
        self.due.ready.pop_front();
        self.note_unqueued(source);
    }

    #[inline(always)]
    fn note_unqueued(&mut self, source: SourcePtr) {
        source.stage.set(Stage::Idle);
        if LIFECYCLE {
            *self.due.timers -= u32::from(source.is_timer.get());
        }
        self.publish_attention();
    }

    #[inline(always)]
    fn list_for(&mut self, stage: Stage) -> Option<&mut List<Source>> {
        let DueSources { ready, timeouts, .. } = &mut *self.due;
        (stage >= Stage::Waiting).then_some(if stage == Stage::Waiting { timeouts } else { ready })
    }

    /// Has `source` end with the handler.
    #[inline]
    pub(super) fn adopt(&mut self, source: SourcePtr) {
        if LIFECYCLE && !source.siblings.is_linked() {
            IN_USE.link();
            // SAFETY: those links are free. It is valid, and is disowned before its entry is freed.
            unsafe { self.due.all.push_back(source.0) };
        }
    }

    #[inline]
    pub(super) fn disown(&mut self, source: SourcePtr) {
        if LIFECYCLE && source.siblings.is_linked() {
            // SAFETY: only `adopt` links it, and to this list.
            unsafe { self.due.all.remove(source.0) };
        }
    }

    /// The next to end with the handler. Entries with no mailbox outlast it, so they are left out.
    #[inline(always)]
    pub(super) fn first_source(&self) -> Option<SourcePtr> {
        match observers::is_linked() || self.source_of_second().is_some() {
            true => self.due.all.last().map(SourcePtr).filter(|it| it.mailbox.get().is_some()),
            false => self.front_sibling(),
        }
    }

    #[inline(always)]
    pub(super) fn front_sibling(&self) -> Option<SourcePtr> {
        self.due.all.first().map(SourcePtr)
    }

    /// Lists the source of a second mailbox, which stays ahead of all the others.
    pub(super) fn adopt_second(&mut self, source: SourcePtr) {
        IN_USE.link();
        self.adopt_in_front(source);
    }

    /// Lists an observer's entry, which has no mailbox, ahead of the sources.
    pub(super) fn adopt_observer(&mut self, entry: SourcePtr) {
        let second = self.source_of_second();
        self.adopt_in_front(entry);
        if let Some(second) = second {
            self.disown(second);
            self.adopt_in_front(second);
        }
    }

    fn adopt_in_front(&mut self, entry: SourcePtr) {
        debug_assert!(entry.mailbox.get().is_none() && !entry.siblings.is_linked());
        // SAFETY: its links are free. It is valid, and is disowned before it is freed.
        unsafe { self.due.all.push_front(entry.0) };
    }

    /// Empties the list of all that ends with the handler.
    #[inline(always)]
    pub(super) fn take_siblings(&mut self) -> Siblings {
        core::mem::replace(&mut *self.due.all, List::new())
    }

    /// The verdict on a change to a source that can be delivered more than once.
    #[inline]
    pub(super) fn race(&self, source: SourcePtr) -> Race {
        // Any batch might hold a delivery.
        let running = self.header().delivering.load(Acquire) == source.id()
            || LIFECYCLE && self.life.has_batches();
        if running { Race::Overlapped } else { Race::Won }
    }
}

impl<'a> Turn<'a> {
    /// Delivers the source that [is next](Locked::source_is_next).
    #[inline(always)]
    pub(in crate::kernel) fn deliver_source(&mut self, mailbox: MailboxGuard<'a>) {
        let Some(source) = mailbox.first_due() else { return };
        // SAFETY: a source that is in use has its function, which was made for this mailbox's
        // messages. This one is the first due.
        self.lend(|turn| unsafe { source.deliver.get().unwrap_unchecked()(mailbox, turn) });
    }

    /// Counts a source that has been taken as a message.
    #[inline(always)]
    pub(super) fn count_delivery(&mut self, mailbox: &mut Locked<'_>) {
        mailbox.totals.accepted.add(1);
        self.tally.taken += 1;
    }

    /// Says, under the lock that it was taken with, that a source which lives on is being
    /// delivered.
    #[inline(always)]
    pub(super) fn begin_delivery(&self, source: SourcePtr) {
        self.header.delivering.store(source.id(), Relaxed);
    }
}
