//! A handler's second mailbox, whose messages reach it as a source of its first.
//!
//! The second is registered like any mailbox, so it has holds, removal, shutdown and figures of its
//! own. But its handler is a [`Link`] that is never called, and its token rests until it is on its
//! way out. Settling it tells the first how it stands instead:
//!
//! | while the second has | the first has |
//! |---|---|
//! | a message, and no hold | the link's source due |
//! | a message or a reservation | a guard, so that it hears its sources, and leaving waits |
//! | the source due, for a message from before it began to leave | no stop yet |
//!
//! The link owns the source's entry, and the first's lock guards that. It is the front of the first's
//! list of sources until the first closes, so a restart keeps it. The second's lock is taken before
//! the first's, and no mailbox is both at once.

use core::mem::{MaybeUninit, transmute};
use core::ptr::{self, NonNull};

use super::Recipe;
use crate::director::{self, Origin};
use crate::error::{Refusal, SetupError, SourceError};
use crate::features::{HOST, IfRecovery, LIFECYCLE, Optional, TABLE};
use crate::kernel::build::{Lent, Taken};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::lifecycle::{Gate, Generation, Hooks, control};
use crate::kernel::sampler;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::sleep::{Rouse, Wake};
use crate::kernel::slots::{Handle, read_to};
use crate::kernel::source::due::SourcePtr;
use crate::kernel::source::{Deliver, Stage};
use crate::kernel::turn::Turn;
use crate::kernel::vtable::{Binding, HandlerVTable};
use crate::options::Options;
use crate::storage::Packed;
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::hook::Rare;
use crate::sync::lock::Guard;
use crate::unwind::guarded;

/// Until some handler has a second mailbox, every test for one is left out.
static IN_USE: Rare<Hooks> = Rare::new();
/// A mailbox is a second one exactly while it has these.
static HOOKS: Hooks = Hooks { settle, ..control::USUAL_HOOKS };

#[inline(always)]
fn hooks_if_linked() -> Option<&'static Hooks> {
    if TABLE && LIFECYCLE { IN_USE.get(&HOOKS) } else { None }
}

#[inline(always)]
pub(in crate::kernel) fn is_linked() -> bool {
    hooks_if_linked().is_some()
}

/// The bits of an entry's key.
mod state {
    /// The first has a guard for it.
    pub(super) const GUARDED: u32 = 1;
    /// The first's stop is to wait.
    pub(super) const BEFORE_STOP: u32 = 2;
    /// The second has begun to leave, and `behind` is the last message that it had then.
    pub(super) const LEAVING: u32 = 4;
}

/// What a second mailbox has in place of a handler.
struct Link {
    first: Ref<Header>,
    scheduler: Ref<Scheduler>,
    /// Its `value` is the second's address.
    source: SourcePtr,
}

impl<M> Handle<M> {
    /// Has this mailbox's handler get the messages of `second` too.
    #[inline]
    pub(crate) fn add_second<D>(
        &self,
        second: &Handle<D>,
        constructor: fn(D) -> M,
    ) -> Result<Generation, SourceError> {
        let (deliver, constructor) = (deliver::<D, M>, constructor as *const ());
        let vtable = Binding::<D, Link>::never_called().erase();
        // SAFETY: all three are for these two mailboxes' messages.
        unsafe { add(self.header(), second.header(), vtable, deliver, constructor) }
    }
}

/// # Safety
///
/// `vtable` is for the second's messages and a link, `constructor` makes one of the first's of such
/// a message, and `deliver` is for those two types.
unsafe fn add(
    first: Borrowed<'_, Header>,
    second: Borrowed<'_, Header>,
    vtable: &'static HandlerVTable,
    deliver: Deliver,
    constructor: *const (),
) -> Result<Generation, SourceError> {
    let (link, options) = Link::new(first, second, deliver, constructor)?;
    let scheduler = link.scheduler.clone();
    // SAFETY: a link is `Send`, and these hooks keep the mailbox from having a turn with a call.
    let installed =
        unsafe { second.install_handler(&scheduler, vtable, &options, link, Some(mark_as_second)) };
    installed.map_err(|refused| match refused.reason {
        SetupError::Occupied => SourceError::Occupied,
        _ => SourceError::Closed(Refusal::ShuttingDown),
    })
}

fn mark_as_second(mailbox: &mut Locked<'_>) {
    mailbox.set_hooks();
    mailbox.hooks.set(Some(&HOOKS));
}

impl Link {
    /// Also returns the options that the second is to have.
    fn new(
        first: Borrowed<'_, Header>,
        second: Borrowed<'_, Header>,
        deliver: Deliver,
        constructor: *const (),
    ) -> Result<(Self, Options), SourceError> {
        IN_USE.link(&HOOKS);
        let scheduler = first.scheduler().ok_or(SourceError::Unregistered)?;
        let mut deadlines = Guard::new(&*scheduler);
        let mut mailbox = deadlines.nest(first);
        let moved = (!mailbox.is_served_by(&scheduler)).then_some(Refusal::Removed);
        if let Some(reason) = mailbox.refusal().or(moved) {
            return Err(SourceError::Closed(reason));
        } else if mailbox.is_second() {
            return Err(SourceError::Unregistered);
        } else if mailbox.source_of_second().is_some() || first.id() == second.id() {
            return Err(SourceError::Occupied);
        }
        let source = deadlines.table.allocate(scheduler.borrow()).ok_or(SourceError::TableFull)?;
        // SAFETY: it came from the table.
        unsafe { source.entry() }.recipe.set(Recipe { key: Packed(0), constructor });
        source.deliver.set(Some(deliver));
        source.stage.set(Stage::Idle);
        source.is_timer.set(false);
        source.set_value(second.as_raw().as_ptr().expose_provenance() as u64);
        // With no mailbox it is out of a ticket's reach, and does not end with the other sources.
        mailbox.adopt_second(source);
        let options = Options::new().name(mailbox.name()).priority(mailbox.priority);
        drop((mailbox, deadlines));
        Ok((Self { first: first.retain(), scheduler, source }, options))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut deadlines = Guard::new(&*self.scheduler);
        let mut first = deadlines.nest(self.first.borrow());
        first.unqueue(self.source);
        first.disown(self.source);
        // SAFETY: the entry is this link's, in this table, and has left every list.
        unsafe { deadlines.table.release(self.source) };
    }
}

/// In each of these, it is a link's source, and its first mailbox is locked.
impl SourcePtr {
    #[inline(always)]
    fn recipe(self) -> Recipe {
        // SAFETY: a link's source is in a table.
        unsafe { self.entry() }.recipe.get()
    }

    #[inline(always)]
    fn state(self) -> u32 {
        self.recipe().key.get() as u32
    }

    #[inline(always)]
    fn set_state(self, state: u32) {
        // SAFETY: as in `recipe`.
        unsafe { self.entry() }.recipe.set(Recipe { key: Packed(state.into()), ..self.recipe() });
    }

    /// For one that is in a list of the first's.
    fn second(self) -> Ref<Header> {
        let second = ptr::with_exposed_provenance_mut(self.value() as usize);
        // SAFETY: so its link is alive, and is in the second or with a caller who has its address.
        unsafe { Borrowed::<Header>::from_raw(NonNull::new_unchecked(second)) }.retain()
    }
}

impl<'a> Locked<'a> {
    /// The hooks of a second mailbox, if this is one.
    #[inline(always)]
    pub(in crate::kernel) fn hooks_of_second(&self) -> Option<&'static Hooks> {
        let (own, second) = (self.hooks()?, hooks_if_linked()?);
        ptr::eq(second, own).then_some(second)
    }

    #[inline(always)]
    pub(in crate::kernel) fn is_second(&self) -> bool {
        self.hooks_of_second().is_some()
    }

    /// Whether it is a second mailbox that is not on its way out, and so must have no turn.
    #[inline(always)]
    pub(in crate::kernel) fn is_resting_second(&self) -> bool {
        self.is_second() && !self.life.discards() && !self.is_drained()
    }

    /// The source that stands for its second mailbox, if it has one.
    #[inline(always)]
    pub(in crate::kernel::source) fn source_of_second(&self) -> Option<SourcePtr> {
        let is_links = |it: &SourcePtr| it.mailbox.get().is_none() && it.deliver.get().is_some();
        hooks_if_linked().and_then(|_| self.front_sibling()).filter(is_links)
    }

    #[inline(always)]
    pub(in crate::kernel) fn second_comes_before_stop(&self) -> bool {
        self.source_of_second().is_some_and(|it| it.state() & state::BEFORE_STOP != 0)
    }

    /// For a mailbox that is closing: lets its second go, which the caller then settles.
    #[inline(always)]
    pub(in crate::kernel) fn part_from_second(&mut self) -> Option<Ref<Header>> {
        let source = self.source_of_second()?;
        let second = source.second();
        self.unqueue(source);
        self.disown(source);
        Some(second)
    }

    /// Its link, if it is a second mailbox that still has it.
    fn link(&self) -> Option<&Link> {
        let has_link = self.is_second() && self.life.gate() < Gate::Dropping;
        // SAFETY: a second's handler is a link. Nothing writes it before that gate, which is
        // passed under this lock.
        has_link.then(|| unsafe { &*self.header().handler.place() })
    }

    fn has_message_for_first(&self) -> bool {
        self.life.may_call() && self.depth() > 0
    }

    /// For a second mailbox. Returns the first, if that needs settling.
    fn tell_first(&mut self) -> Option<Ref<Header>> {
        let (header, source) = self.link().map(|link| (link.first.clone(), link.source))?;
        let mut first = self.nest(header.borrow());
        if !source.siblings.is_linked() {
            let cause = first.refusal().unwrap_or(Refusal::Removed);
            drop(first);
            // It has its hooks, and so no credits.
            // SAFETY: the first has closed.
            unsafe { self.life.follow(Gate::Discarding, cause) };
            return None;
        }
        let before = source.state();
        if !self.is_open() && before & state::LEAVING == 0 {
            source.behind.set(self.tail_position().wrapping_sub(1));
        }
        let (is_due, is_owed) = (self.has_message_for_first(), self.is_owed_to_first());
        let before_stop = is_due && (self.is_open() || self.is_waiting(source.behind.get()));
        let now = (u32::from(is_owed) * state::GUARDED)
            | (u32::from(before_stop) * state::BEFORE_STOP)
            | (u32::from(!self.is_open()) * state::LEAVING);
        if now == before && is_due == source.is_pending() {
            drop(first);
            return None;
        }
        source.set_state(now);
        match (is_owed, before & state::GUARDED != 0) {
            (true, false) => first.life.add_guard(),
            (false, true) => first.life.end_guard(),
            _ => {}
        }
        if !is_due {
            first.unqueue(source);
        } else if !source.is_pending() {
            first.queue(source, Stage::Due);
        }
        first.publish_attention();
        drop(first);
        Some(header)
    }

    fn is_owed_to_first(&self) -> bool {
        !self.life.discards() && (self.depth() > 0 || self.expects_outcome())
    }
}

impl Borrowed<'_, Header> {
    /// The second mailbox of the handler of `generation`, and the generation that it has there.
    #[inline(always)]
    pub(in crate::kernel) fn second(
        self,
        generation: Generation,
    ) -> Option<(Ref<Header>, Generation)> {
        hooks_if_linked()?;
        let header = self.lock_for(generation).ok()?.source_of_second()?.second();
        let second = header.borrow().lock();
        let is_ours = second.link().is_some_and(|link| link.first.id() == self.id());
        let generation = second.generation();
        drop(second);
        is_ours.then_some((header, generation))
    }

    /// Closes its second mailbox to outsiders, for `scheduler`'s shutdown. Do that before closing
    /// this one, so that no post that is accepted there comes after the handler's stop.
    #[inline(always)]
    pub(in crate::kernel) fn seal_second(self, scheduler: &Scheduler) {
        let Some(first) = hooks_if_linked().map(|_| self.lock()) else { return };
        let Some(header) = first.source_of_second().map(SourcePtr::second) else { return };
        drop(first);
        let mut second = header.borrow().lock();
        if second.is_served_by(scheduler) {
            second.advance(Gate::Closing, Refusal::ShuttingDown);
            second.apply();
        }
    }
}

fn settle(mut second: MailboxGuard<'_>, rouse: Rouse) -> Wake {
    // Only a static mailbox is sure to outlive its lock.
    if !HOST {
        second.allow_interrupts();
    }
    let first = second.tell_first();
    let wake = if !second.is_resting_second() {
        control::place_token(second, rouse)
    } else {
        let is_owed = second.is_owed_to_first();
        second.rest_and_unlock(is_owed, rouse);
        Wake::NONE
    };
    if let Some(first) = first {
        first.borrow().lock().settle_and_unlock(Rouse::Sleeper);
    }
    wake
}

/// A call with one of the second's messages. It counts as a batch there, so that a hold is not
/// settled, nor a removal done, before it has returned.
struct Call(Ref<Header>);

impl Drop for Call {
    fn drop(&mut self) {
        let mut second = self.0.borrow().lock();
        second.totals.handled.add(1);
        second.life.end_batch();
        second.apply();
    }
}

unsafe fn deliver<'a, D, M>(first: MailboxGuard<'a>, turn: Lent<'_, 'a>) -> Taken {
    unsafe fn read_into<D>(second: Borrowed<'_, Header>, index: usize, place: *mut ()) {
        // SAFETY: `take` gives it a slot that has just been popped, under the lock that keeps its
        // message there, and the place is the one below.
        unsafe { read_to::<D>(second.slot::<D>(index), place.cast()) }
    }

    unsafe fn drop_at<D>(place: *mut ()) {
        // SAFETY: `take` calls it only as it unwinds, and after `read_into`.
        unsafe { place.cast::<D>().drop_in_place() }
    }

    let mut message = MaybeUninit::<D>::uninit();
    // SAFETY: `add_second` gave the first due source this function, for a second mailbox of `D`s.
    // Whichever link now joins those two mailboxes has a `fn(D) -> M`. With a call, there is a message.
    turn.with(first, |turn, first| unsafe {
        let place = message.as_mut_ptr().cast();
        if let Some((_call, constructor)) =
            take(turn, first, read_into::<D>, Optional::new(drop_at::<D>), place)
        {
            let constructor = transmute::<*const (), fn(D) -> M>(constructor);
            turn.call_with(constructor(message.assume_init_read()));
        }
    })
}

/// Has `read_into` move the second's oldest message to `place`, if it is still to be delivered.
/// Returns the call for it, and the link's constructor.
///
/// # Safety
///
/// The first due source is a link's, and both functions and `place` are for its second's messages.
#[cfg_attr(feature = "host", inline(always))]
unsafe fn take<'a>(
    turn: &mut Turn<'a>,
    mut first: MailboxGuard<'a>,
    read_into: unsafe fn(Borrowed<'_, Header>, usize, *mut ()),
    drop_at: IfRecovery<unsafe fn(*mut ())>,
    place: *mut (),
) -> Option<(Call, *const ())> {
    // SAFETY: the caller vouches that there is one.
    let source = unsafe { first.first_due().unwrap_unchecked() };
    let header = source.second();
    first.pop_due(source);
    drop(first);

    let mut second = header.borrow().lock();
    let link = second.link().filter(|link| link.first.id() == turn.header.id());
    let source = link.map(|link| link.source).filter(|_| second.life.may_call())?;
    let position = second.head_position();
    let index = second.pop_while_resting()?;
    // SAFETY: the caller vouches for the type, and the slot has just been popped under this lock.
    unsafe { read_into(second.header(), index, place) };
    let is_marked = second.sampler.get().is_some_and(|it| it.next_mark() == Some(position));
    second.life.begin_batch();
    let has_more = second.has_message_for_first();
    let mut first = second.nest(turn.header);
    turn.count_delivery(&mut first);
    // Not only after the call, or a concurrent handler would get these one at a time.
    if has_more && source.siblings.is_linked() && !source.is_pending() {
        first.queue(source, Stage::Due);
        first.publish_attention();
    }
    let constructor = source.recipe().constructor;
    drop((first, second));

    #[allow(clippy::useless_conversion, reason = "the width depends on the target")]
    director::note_origin(Origin::Second { mailbox: header.id(), sequence: position.into() });
    let call = Call(header);
    // Without `std`, a panic in the clock or in a waker unwinds from here.
    let tell = |(): &mut ()| {
        if is_marked {
            sampler::end_wait(call.0.borrow(), turn.scheduler, position);
        }
        call.0.room_waiters.wake(1);
    };
    // SAFETY: the message is at `place`, and a caller that is unwinding does not read it.
    guarded(&mut (), tell, |()| unsafe { (*drop_at)(place) });
    Some((call, constructor))
}
