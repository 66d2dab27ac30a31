//! Whether a mailbox takes one more message, and making a message known once it is in its slot.
//!
//! [`Room`] keeps the waiting messages and the reservations together within the capacity.
//!
//! On a host, as many free slots as waiters have claimed are refused to everyone else. A claim uses
//! no slot, so it is in no figure, and only an open mailbox honours it.

mod reservations;

use super::header::{Header, Locked, MailboxGuard};
use super::lifecycle::Generation;
use super::metrics::trace;
use super::sleep::{Rouse, Wake};
use crate::director;
use crate::error::Refusal;
use crate::features::{FIGURES, HOST, IfFigures, LIFECYCLE, Optional, TRACE};
use crate::storage::counted::Borrowed;
use crate::sync::Count;
use crate::trace::Kind;
pub(crate) use crate::wait_list::Attempt;

/// How a message came to be in its slot.
#[derive(Clone, Copy)]
pub(crate) enum Arrival {
    Post,
    Completion,
}

impl From<Arrival> for Kind {
    #[inline]
    fn from(arrival: Arrival) -> Self {
        match arrival {
            Arrival::Post => Self::Post,
            Arrival::Completion => Self::Complete,
        }
    }
}

/// A mailbox's capacity, as its poster knows it.
#[derive(Clone, Copy)]
pub(super) enum Capacity {
    /// From the mailbox's type, so that arithmetic on it is done at compile time.
    Constant(usize),
    Stored(usize),
}

impl Capacity {
    #[inline(always)]
    pub(super) fn get(self) -> usize {
        let (Self::Constant(slots) | Self::Stored(slots)) = self;
        slots
    }
}

/// Marks a branch that a stream of posts on a host seldom takes. Laid out in line, these branches
/// slow such a stream by a fifth.
#[inline(always)]
fn seldom_while_streaming() {
    if HOST {
        crate::hint::cold_path();
    }
}

/// The slots that are spoken for, beyond those with a message in them.
pub(super) struct Room {
    /// With the credits, of which there are none unless a reservation is out as well.
    reserved: Count,
    /// The most slots ever in use at once, and the [`CLAIMED`] bit.
    peak: IfFigures<Count>,
}

/// Set in the peak while there are claims; no capacity reaches it. It makes the peak negative,
/// which turns posts off their short way with no test of its own.
const CLAIMED: Count = if HOST { 1 << (Count::BITS - 1) } else { 0 };

impl Room {
    pub(super) const EMPTY: Self = Self { reserved: 0, peak: Optional::new(0) };

    #[inline(always)]
    pub(super) fn reserved(&self) -> Count {
        self.reserved
    }

    pub(super) fn peak(&self) -> Count {
        self.peak.or(0) & !CLAIMED
    }

    #[inline(always)]
    fn set_peak(&mut self, peak: Count) {
        self.peak.set(peak | self.peak.or(0) & CLAIMED);
    }

    /// Whether one more than `used` would set no peak, and there are no claims.
    #[inline(always)]
    fn is_usual(&self, used: usize) -> bool {
        HOST && used.cast_signed() < self.peak.or(0).cast_signed() as isize
    }

    /// How many slots beyond `used` that is so for.
    #[inline(always)]
    fn usual_slots(&self, used: usize) -> usize {
        if self.is_usual(used) { self.peak() as usize - used } else { 0 }
    }

    /// For a mailbox with no backlog that gets another handler.
    pub(super) fn reset_peak(&mut self) {
        self.set_peak(self.reserved);
    }
}

/// A locked mailbox with a slot that is free, and that nobody has reserved.
pub(super) struct Admitted<'a>(MailboxGuard<'a>);

impl<'a> Admitted<'a> {
    #[inline(always)]
    pub(super) fn into_guard(self) -> MailboxGuard<'a> {
        self.0
    }

    /// Gives the slot up again if the handler of `generation` has gone.
    #[inline(always)]
    pub(super) fn only_for(self, generation: Generation) -> Result<Self, Refusal> {
        match self.0.is_late(generation) {
            true => Err(self.0.refuse(Refusal::Removed, Attempt::Tentative)),
            false => Ok(self),
        }
    }
}

impl Locked<'_> {
    /// Leaves out those whose claimants are all on their way. More waiters woken for them would
    /// lose and claim in turn, without end, and leave nothing for those who never wait.
    pub(super) fn free_slots(&self) -> usize {
        let (header, claimed) = (self.header(), self.claimed_slots());
        let awaited = claimed > 0 && !header.room_waiters.has_sleeping_claimant();
        let unavailable = self.reservations() + if awaited { claimed } else { 0 };
        // A static's capacity reads as zero until it has had an address.
        header.capacity().saturating_sub(self.depth() + unavailable)
    }

    #[inline(always)]
    fn claimed_slots(&self) -> usize {
        let honoured = HOST && self.room.peak.or(0).cast_signed() < 0 && self.is_open();
        if honoured { self.header().room_waiters.claims() as usize } else { 0 }
    }

    pub(crate) fn change_claims(&mut self, by: i8) {
        self.recall_credits();
        let waiters = &self.header().get().room_waiters;
        waiters.change_claims(by);
        *self.room.peak = self.room.peak() | if waiters.claims() > 0 { CLAIMED } else { 0 };
    }

    /// Whether the message at `position` has been posted, and not yet taken.
    #[inline]
    pub(super) fn is_waiting(&self, position: Count) -> bool {
        let (head, tail) = (self.head_position(), self.tail_position());
        position.wrapping_sub(head) < tail.wrapping_sub(head)
    }

    /// Whether there is a slot that sets no peak, and that nobody has claimed.
    #[inline(always)]
    fn has_usual_slot(&mut self) -> bool {
        let reserved = self.room.reserved as usize;
        // The real head is on the handler's cache line, so it is read only when the estimate, which
        // errs on the high side, would set a new peak.
        self.room.is_usual(self.estimate_depth() + reserved) || {
            seldom_while_streaming();
            let used = self.measure_depth() + reserved;
            self.room.is_usual(used)
        }
    }

    #[inline(always)]
    fn find_slot(&mut self, mut capacity: usize, attempt: Attempt) -> bool {
        if HOST && self.has_usual_slot() {
            return true;
        }
        if self.granted.or(0) > 0 {
            self.recall_credits();
            // A message may have gone since the last look, and then a credit.
            self.measure_depth();
        }
        let used = self.estimate_depth() + self.room.reserved as usize;
        if !attempt.has_claim() {
            capacity = capacity.saturating_sub(self.claimed_slots());
        }
        if FIGURES && used < capacity && used >= self.room.peak() as usize {
            self.room.set_peak(used as Count + 1);
        }
        used < capacity
    }
}

impl<'a> MailboxGuard<'a> {
    /// Passes the lock on if the caller may use one more slot.
    #[cfg_attr(any(feature = "host", not(feature = "lifecycle")), inline(always))]
    #[cfg_attr(all(not(feature = "host"), feature = "lifecycle"), inline)]
    pub(super) fn admit(
        mut self,
        capacity: usize,
        attempt: Attempt,
    ) -> Result<Admitted<'a>, Refusal> {
        if let Some(hooks) = self.hooks() {
            seldom_while_streaming();
            self = (hooks.admit)(self)?;
        }
        if self.find_slot(capacity, attempt) {
            return Ok(Admitted(self));
        }
        Err(self.refuse(Refusal::Full, attempt))
    }

    /// Like [`admit`](Self::admit), if that takes no call to the platform or the trace hook.
    #[inline(always)]
    pub(super) fn admit_quietly(mut self, capacity: usize) -> Option<Admitted<'a>> {
        let quiet = !TRACE && self.hooks().is_none() && self.lets_post_by();
        (quiet && self.find_slot(capacity, Attempt::Tentative)).then_some(Admitted(self))
    }

    #[cfg_attr(feature = "lifecycle", cold, inline(never))]
    #[cfg_attr(not(feature = "lifecycle"), inline)]
    pub(super) fn refuse(mut self, reason: Refusal, attempt: Attempt) -> Refusal {
        self.withdraw_sample();
        if attempt == Attempt::Final {
            self.totals.refused.add(1);
            let (id, name) = (self.header().id(), self.name());
            drop(self);
            trace(Kind::Refuse(reason), id, name, None);
        }
        reason
    }

    /// Makes the message in the tail's slot known, and unlocks.
    #[inline(always)]
    pub(super) fn publish(mut self, arrival: Arrival) {
        if HOST || !(LIFECYCLE || TRACE) {
            self.advance_tail_and_count();
            return self.announce(arrival.into());
        }
        self.publish_out_of_line(arrival.into());
    }

    /// Where there is more to it, a microcontroller keeps one copy for all its mailboxes.
    #[inline(never)]
    fn publish_out_of_line(mut self, arrival: Kind) {
        self.advance_tail_and_count();
        self.announce(arrival);
    }

    #[inline(always)]
    fn advance_tail_and_count(&mut self) {
        self.advance_tail();
        self.totals.accepted.add(1);
    }

    #[inline(always)]
    fn announce(self, arrival: Kind) {
        if HOST && crate::trace::hook().is_none() {
            if self.token_rests() {
                seldom_while_streaming();
                self.schedule_and_wake();
            }
            return;
        }
        if !(LIFECYCLE || TRACE) {
            return self.queue_and_unlock(Rouse::Sleeper);
        }
        let (id, name) = (self.header().id(), self.name());
        let position = TRACE.then(|| self.tail_position().wrapping_sub(1));
        let wake = self.schedule_if_resting();
        trace(arrival, id, name, position);
        wake.fire();
    }

    /// [Publishes](Self::publish) with no trace, and leaves the wake-up to the caller.
    #[inline(always)]
    pub(super) fn publish_quietly(mut self) -> Wake {
        self.advance_tail_and_count();
        self.schedule_if_resting()
    }

    #[inline(always)]
    fn schedule_if_resting(mut self) -> Wake {
        // The post may have been sampled under this lock too. If its message goes meanwhile, that
        // costs an empty turn. Only a static mailbox is sure to outlive its lock.
        if FIGURES && !HOST {
            self.allow_interrupts();
        }
        if !self.token_rests() {
            return Wake::NONE;
        }
        seldom_while_streaming();
        self.schedule()
    }

    /// On hosts it is kept out of line, so that the rest of a post is small enough to inline.
    #[cfg_attr(feature = "host", inline(never))]
    #[cfg_attr(not(feature = "host"), inline(always))]
    pub(super) fn schedule(mut self) -> Wake {
        match self.hooks() {
            Some(hooks) => (hooks.settle)(self, Rouse::Sleeper),
            None => {
                let lane = self.priority;
                self.queue_token(lane, Rouse::Sleeper)
            }
        }
    }
}

impl<'a> Borrowed<'a, Header> {
    /// Refuses as a full mailbox does, if it is open and a simulator wants that.
    #[inline(always)]
    pub(crate) fn simulate_full(self, attempt: Attempt) -> Result<(), Refusal> {
        let is_full = director::with(|director| {
            let name = || Some(self.lock()).filter(|it| it.is_open()).map(|it| it.name());
            director.finds_full(self.id(), &name)
        });
        if is_full == Some(true) { Err(self.lock().refuse(Refusal::Full, attempt)) } else { Ok(()) }
    }

    /// Admits a post that waits for no lock or runner, and needs no sample, refusal or new peak.
    #[inline(always)]
    pub(super) fn admit_as_usual(self) -> Option<Admitted<'a>> {
        self.admit_as_usual_if(|_| true)
    }

    #[inline(always)]
    pub(super) fn admit_as_usual_if(
        self,
        is_right: impl FnOnce(&Locked<'a>) -> bool,
    ) -> Option<Admitted<'a>> {
        if self.right_of_way.is_claimed() {
            return None;
        }
        let mut mailbox = MailboxGuard::try_new(self)?;
        let is_usual = mailbox.hooks().is_none()
            && is_right(&mailbox)
            && mailbox.has_usual_slot()
            && mailbox.lets_post_by();
        is_usual.then_some(Admitted(mailbox))
    }
}
