//! The token: the right to take a mailbox's messages and to call its handler.
//!
//! A mailbox with a handler has exactly one, which is why a serial handler runs alone and in order.
//! It is in one of three places, and only this file moves it:
//!
//! ```text
//!                            2 queue_token             3 Lanes::pop
//!  1 create_token           ───────────────▶          ──────────────▶         7 destroy_token
//!  ───────────────▶ resting                   queued                   held  ────────────────▶
//!                    ▲   │  ◀───────────────                           ▲  │
//!                    │   │   5 recall_token                            │  │
//!                    │   └──────────────── 6 take_token ───────────────┘  │
//!                    └──────────────────── 4 return_token ────────────────┘
//! ```
//!
//! Held, it is a [`Token`], which cannot be copied. Queued, it is a link in one of the [`Lanes`].
//! Resting, it is a [`Place`] in the mailbox. A mailbox lives while it has a token: it is a static,
//! or its dispatcher's registry keeps it.
//!
//! A token is queued only under its mailbox's lock, and never moves from one set of lanes to
//! another. So whoever holds that lock knows where to look for it.

use core::cell::Cell;
use core::ptr::NonNull;

use super::header::{Header, Locked, MailboxGuard};
use super::ready::Ready;
use super::scheduler::Scheduler;
use super::sleep::{Rouse, Wake};
use crate::features::{HOST, IfLifecycle, LIFECYCLE};
use crate::options::Priority;
use crate::storage::counted::{Borrowed, Ref};

/// A mailbox's token, in a runner's hands.
#[must_use = "a mailbox whose token is dropped is never served again"]
pub(crate) struct Token<'a>(Borrowed<'a, Header>);

impl<'a> Token<'a> {
    #[inline(always)]
    pub(super) fn header(&self) -> Borrowed<'a, Header> {
        self.0
    }

    /// For dropping the backlog of a mailbox that is being freed.
    ///
    /// # Safety
    ///
    /// Nobody else can reach the mailbox.
    #[cfg(feature = "host")]
    pub(super) unsafe fn of_last_reference(header: Borrowed<'a, Header>) -> Self {
        Self(header)
    }
}

/// Where a mailbox's token is, as far as its lock can tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// There is no handler, and so no token.
    Nowhere,
    Resting,
    /// Resting, though work is owed: a reservation is out, or the handler is held. The dispatcher
    /// counts these, and is not idle while there is one.
    Expecting,
    /// Queued or held.
    Out,
}

impl Ready<'_> {
    /// Keeps the count of the tokens that are `Expecting`.
    #[inline(always)]
    pub(super) fn count_move(&mut self, from: Place, to: Place) {
        if LIFECYCLE {
            count_move(&mut self.activity.expecting, from, to);
        }
    }
}

/// A count wraps, since in the multicore build it is one of several that only add up to the truth.
#[inline(always)]
pub(super) fn count_move(expecting: &mut usize, from: Place, to: Place) {
    if to == Place::Expecting {
        *expecting = expecting.wrapping_add(1);
    } else if from == Place::Expecting {
        *expecting = expecting.wrapping_sub(1);
    }
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub(super) fn token_rests(&self) -> bool {
        self.token == Place::Resting || LIFECYCLE && self.token == Place::Expecting
    }

    /// Whether a turn would have a call to make, were the handler open and running.
    #[inline(always)]
    pub(super) fn has_work(&self) -> bool {
        self.depth() > 0 || self.has_due_source()
    }

    /// The scheduler of a mailbox that has a token.
    #[inline(always)]
    pub(super) fn own_scheduler(&self) -> &Ref<Scheduler> {
        debug_assert!(self.token != Place::Nowhere);
        // SAFETY: a mailbox gets a scheduler before it gets a token, and never loses it.
        unsafe { self.scheduler.as_ref().unwrap_unchecked() }
    }

    /// 1: the mailbox has just got a handler, and a scheduler.
    #[inline]
    pub(super) fn create_token(&mut self) {
        debug_assert!(self.token == Place::Nowhere && self.scheduler.is_some());
        self.token = Place::Resting;
    }

    /// 2: puts the token, which rests, at the back of `lane`.
    #[inline(always)]
    pub(super) fn queue_token(&mut self, lane: Priority, rouse: Rouse) -> Wake {
        self.queue_token_by(lane, |mailbox, token, before| mailbox.push(token, before, lane, rouse))
    }

    /// 2, where `push` is given the token and the place that it rested in.
    #[inline(always)]
    pub(super) fn queue_token_by<R>(
        &mut self,
        lane: Priority,
        push: impl FnOnce(&mut Self, Token<'a>, Place) -> R,
    ) -> R {
        debug_assert!(self.token_rests());
        let before = core::mem::replace(&mut self.token, Place::Out);
        // A host spares the cache line, and leaves this to the hooks.
        if LIFECYCLE && !HOST {
            self.life.lane = lane;
        }
        let token = Token(self.header());
        push(self, token, before)
    }

    /// 4: takes the token back. The caller then settles it.
    #[inline]
    pub(super) fn return_token(&mut self, token: Token<'_>) {
        debug_assert!(self.token == Place::Out && token.0.as_raw() == self.header().as_raw());
        self.token = Place::Resting;
    }

    /// 4, and what settling comes to for an ordinary mailbox with no work.
    #[inline]
    pub(super) fn return_idle_token(&mut self, token: Token<'_>, ready: &mut Ready<'_>) {
        self.return_token(token);
        if self.expect_if_owed() {
            ready.count_move(Place::Out, Place::Expecting);
        }
    }

    /// For a token that has just been returned. The caller counts it, if it is now expecting.
    #[inline(always)]
    pub(super) fn expect_if_owed(&mut self) -> bool {
        self.expects_outcome().then(|| self.token = Place::Expecting).is_some()
    }

    /// 5: takes the token out of its lane, and returns whether it was there. If a runner holds it
    /// instead, the end of that turn settles it. The caller settles one that was recalled, which
    /// until then keeps the dispatcher from seeming idle.
    pub(super) fn recall_token(&mut self) -> bool {
        debug_assert!(self.token == Place::Out);
        let (header, lane) = (self.header(), self.life.lane);
        // SAFETY: `pull` lends the lanes that `push` chose, and this is the lane that it was given.
        let Some(token) = self.pull(lane, |lanes| unsafe { lanes.remove(header, lane) }) else {
            return false;
        };
        self.return_token(token);
        self.token = Place::Expecting;
        true
    }

    /// Whether a runner has the token.
    pub(super) fn token_is_held(&self) -> bool {
        let (header, mut is_held) = (self.header(), false);
        if self.token == Place::Out {
            // The link is read under the lock on the lanes that it would be queued in.
            let _: Option<Token<'_>> = self.pull(self.life.lane, |_| {
                is_held = Cell::get(&header.lane_links.previous).is_none();
                None
            });
        }
        is_held
    }

    /// 6 and 4 under one lock, for the token to give up the oldest message's slot, if it rests.
    #[inline]
    pub(super) fn pop_while_resting(&mut self) -> Option<usize> {
        let mut token = self.token_rests().then(|| Token(self.header()))?;
        self.try_pop(&mut token)
    }

    /// 7: the handler has been dropped.
    pub(super) fn destroy_token(&mut self, token: Token<'_>) {
        self.return_token(token);
        self.token = Place::Nowhere;
    }
}

/// For a direct delivery, which has the ready queue of the mailbox's dispatcher locked already.
#[cfg(feature = "host")]
impl<'a> Locked<'a> {
    /// 6: takes the token, if it rests, without queueing it.
    #[inline]
    pub(super) fn take_token(&mut self, ready: &mut Ready<'_>) -> Option<Token<'a>> {
        self.token_rests().then(|| {
            let before = core::mem::replace(&mut self.token, Place::Out);
            ready.count_move(before, Place::Out);
            Token(self.header())
        })
    }
}

impl MailboxGuard<'_> {
    /// Puts the token where the mailbox's state says that it should be, and unlocks, after which
    /// the mailbox may be freed. Call it after every change.
    #[cfg_attr(feature = "lifecycle", inline(never))]
    #[cfg_attr(not(feature = "lifecycle"), inline(always))]
    pub(super) fn settle_and_unlock(self, rouse: Rouse) {
        self.publish_attention();
        if let Some(hooks) = self.hooks() {
            (hooks.settle)(self, rouse).fire();
        } else if self.has_work() {
            self.queue_and_unlock(rouse);
        } else {
            let expecting = self.expects_outcome();
            self.rest_and_unlock(expecting, rouse);
        }
    }

    /// Says of the token, if it rests, whether work is owed to its mailbox.
    #[inline(always)]
    pub(super) fn rest_and_unlock(self, expecting: bool, rouse: Rouse) {
        #[inline(never)]
        fn change_rest(mut mailbox: MailboxGuard<'_>, place: Place, rouse: Rouse) {
            let before = core::mem::replace(&mut mailbox.token, place);
            let wake = mailbox.count_rest(before, place, rouse);
            drop(mailbox);
            wake.fire();
        }

        let (from, to) = match expecting {
            true => (Place::Resting, Place::Expecting),
            false => (Place::Expecting, Place::Resting),
        };
        if LIFECYCLE && self.token == from {
            change_rest(self, to, rouse);
        }
    }

    /// Like [`settle_and_unlock`](Self::settle_and_unlock), when a source has just become due.
    #[inline(always)]
    pub(super) fn settle_with_work(mut self) {
        // Only a static mailbox is sure to outlive its lock. If its work goes meanwhile, that costs
        // an empty turn.
        if LIFECYCLE && !HOST {
            self.allow_interrupts();
        }
        if HOST || self.hooks().is_some() {
            return self.settle_and_unlock(Rouse::Sleeper);
        }
        self.queue_and_unlock(Rouse::Sleeper);
    }

    /// What settling comes to for an ordinary mailbox that has work.
    #[inline(always)]
    pub(super) fn queue_and_unlock(self, rouse: Rouse) {
        #[cfg_attr(any(feature = "platform", feature = "statics"), inline(never))]
        #[cfg_attr(not(any(feature = "platform", feature = "statics")), inline(always))]
        fn queue(mut mailbox: MailboxGuard<'_>, rouse: Rouse) {
            let lane = mailbox.priority;
            let wake = mailbox.queue_token(lane, rouse);
            drop(mailbox);
            wake.fire();
        }

        if self.token_rests() {
            queue(self, rouse);
        }
    }
}

type Link = Cell<Option<NonNull<Header>>>;

/// A mailbox's place in a lane. The lock on the lanes that it is queued in guards it.
pub(super) struct LaneLinks {
    pub(super) next: Link,
    /// Set while it is queued, and right for all but the first. Only a recall needs it.
    previous: IfLifecycle<Link>,
}

impl LaneLinks {
    const_fn! {
        pub(super) const fn new() -> Self {
            Self { next: Cell::new(None), previous: optional!(LIFECYCLE, Cell::new(None)) }
        }
    }
}

/// The queued tokens: for each priority, the last of a circular list.
pub(super) struct Lanes([Option<NonNull<Header>>; 3]);

// SAFETY: it holds tokens, whose mailboxes any thread may use.
unsafe impl Send for Lanes {}

/// # Safety
///
/// The mailbox's token is in the caller's hands, or in lanes that the caller has the use of.
#[inline(always)]
unsafe fn links<'a>(header: NonNull<Header>) -> &'a LaneLinks {
    // SAFETY: a mailbox lives while it has a token.
    unsafe { &header.as_ref().lane_links }
}

impl Lanes {
    pub(super) const EMPTY: Self = Self([None; 3]);

    #[inline(always)]
    pub(super) fn is_empty(&self, lane: Priority) -> bool {
        self.0[lane as usize].is_none()
    }

    /// The mailbox whose token is first in `lane`.
    #[inline(always)]
    fn first(&self, lane: Priority) -> Option<NonNull<Header>> {
        // SAFETY: the last token is in the lane, where it always has a next.
        self.0[lane as usize].map(|last| unsafe { links(last).next.get().unwrap_unchecked() })
    }

    /// The second half of 2. The token's mailbox is registered with these lanes' dispatcher.
    #[inline(always)]
    pub(super) fn push(&mut self, token: Token<'_>, lane: Priority) {
        let header = token.0.as_raw();
        let last = self.0[lane as usize].replace(header).unwrap_or(header);
        // SAFETY: one is the token in hand, and the other that or a queued one.
        let (own, last_links) = unsafe { (links(header), links(last)) };
        own.next.set(Some(header));
        own.next.set(last_links.next.replace(Some(header)));
        if let Some(previous) = own.previous.get() {
            debug_assert!(previous.get().is_none());
            previous.set(Some(last));
        }
    }

    /// 3: takes the first token of `lane`, and says whether it was the last.
    #[inline(always)]
    pub(super) fn pop<'a>(&mut self, lane: Priority) -> Option<(Token<'a>, bool)> {
        let last = self.0[lane as usize]?;
        // SAFETY: both are queued, and the first follows the last. Its token leaves the lane, so
        // there is still only one.
        unsafe {
            let first = links(last).next.get().unwrap_unchecked();
            if first == last {
                self.0[lane as usize] = None;
            } else {
                links(last).next.set(links(first).next.get());
            }
            if let Some(previous) = links(first).previous.get() {
                previous.set(None);
            }
            Some((Token(Borrowed::from_raw(first)), first == last))
        }
    }

    /// Takes `header`'s token, if it is queued.
    ///
    /// # Safety
    ///
    /// If the token is queued at all, it is in `lane` of these.
    unsafe fn remove<'a>(
        &mut self,
        header: Borrowed<'a, Header>,
        lane: Priority,
    ) -> Option<Token<'a>> {
        let (previous, raw) = (Cell::get(&header.lane_links.previous)?, header.as_raw());
        if self.first(lane) == Some(raw) {
            return self.pop(lane).map(|(token, _)| token);
        }
        // SAFETY: it is queued, so it and its neighbours are in this lane. Its token leaves the
        // lane, so there is still only one.
        unsafe {
            let next = links(raw).next.get().unwrap_unchecked();
            links(previous).next.set(Some(next));
            Cell::set(&links(next).previous, Some(previous));
        }
        if self.0[lane as usize] == Some(raw) {
            self.0[lane as usize] = Some(previous);
        }
        Cell::set(&header.lane_links.previous, None);
        Some(Token(header))
    }
}

/// For a simulator, which takes tokens out of their order.
#[cfg(feature = "simulation")]
impl Lanes {
    /// The mailbox whose token is last in `lane`.
    pub(super) fn last(&self, lane: Priority) -> Option<Borrowed<'_, Header>> {
        // SAFETY: a mailbox lives while it has a token, which stays while the lanes are borrowed.
        self.0[lane as usize].map(|last| unsafe { Borrowed::from_raw(last) })
    }

    /// The mailboxes whose tokens are in `lane`, from the first.
    pub(super) fn iter(&self, lane: Priority) -> impl Iterator<Item = Borrowed<'_, Header>> {
        // SAFETY: as in `last`.
        let borrow = |header| unsafe { Borrowed::<Header>::from_raw(header) };
        core::iter::successors(self.first(lane).map(borrow), move |header| {
            let is_last = self.0[lane as usize] == Some(header.as_raw());
            Cell::get(&header.lane_links.next).filter(|_| !is_last).map(borrow)
        })
    }

    /// The mailbox of this id, if its token is in `lane`.
    pub(super) fn find(&self, mailbox: usize, lane: Priority) -> Option<Borrowed<'_, Header>> {
        self.last(lane).into_iter().chain(self.iter(lane)).find(|it| it.id() == mailbox)
    }

    /// 3, for that one's token, wherever it is in the lane.
    pub(super) fn take<'a>(&mut self, mailbox: usize, lane: Priority) -> Option<Token<'a>> {
        let header = self.find(mailbox, lane)?.as_raw();
        // SAFETY: its token has just been found in this lane, and keeps it alive.
        unsafe { self.remove(Borrowed::from_raw(header), lane) }
    }
}
