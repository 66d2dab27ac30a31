//! A handler's life, from registration to its destructor. It is plain data, under its mailbox's
//! lock.
//!
//! ```text
//!          request_shutdown               shutdown's limit, or all is quiet
//!   Open ───────────────────▶ Closing ───────────────────────────────────────▶ Failing
//!    │ ▲                         │                                              ▲  │ every backlog
//!    │ │        remove(Drain)    ▼                                              │  │ has gone
//!    ├─┼────────────────────▶ Draining ─────────────────────────────────────────┘  │
//!    │ │                         │ drained, or its limit                           │
//!    │ │ remove(Discard), panic  ▼                                                 │
//!    └─┼───────────────────▶ Discarding ◀──────────────────────────────────────────┘
//!      │                         │ only the handler is left
//!      │ register                ▼
//!      └─────── Closed ◀───── Dropping
//! ```
//!
//! A gate may skip ahead, and goes back only by the next registration. Holds are beside all this:
//! they stop calls at the first three gates, and nothing after those. So are guards and
//! [notices](super::notice), which keep a handler at `Closing` or `Draining` until the limit.

use super::notice::Notice;
use crate::error::Refusal;
use crate::features::{IfLifecycle, Optional};
use crate::options::Priority;
use crate::storage::Packed;
use crate::sync::Count;

/// Tells a mailbox's handlers apart, and orders a dispatcher's by their registration. At one a
/// nanosecond it lasts 584 years.
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord)]
pub(crate) struct Generation(IfLifecycle<Packed<u64>>);

/// The one that would be derived compares arrays, in a loop.
impl PartialEq for Generation {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

impl Generation {
    /// That of a mailbox that has never had a handler.
    pub(crate) const NONE: Self = Self(Optional::new(Packed(0)));

    /// The first that is later than both.
    pub(super) fn after(self, other: Self) -> Self {
        Self::from_number(self.number().max(other.number()) + 1)
    }

    #[inline(always)]
    pub(in crate::kernel) fn number(self) -> u64 {
        self.0.or(Packed(0)).get()
    }

    #[inline(always)]
    pub(in crate::kernel) fn from_number(number: u64) -> Self {
        Self(Optional::new(Packed(number)))
    }
}

/// What a mailbox lets in and out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gate {
    /// Everything is accepted and delivered.
    Open,
    /// Shutdown has begun: only handlers may post, and sources are silent unless it is kept alive.
    Closing,
    /// Nobody may post, but the backlog and reserved completions are still handled.
    Draining,
    /// Shutdown drops the backlog, and keeps the handler for last.
    Failing,
    /// The backlog is dropped, and then the handler.
    Discarding,
    /// The handler's destructor is running. From here, completions are late.
    Dropping,
    /// The handler has gone.
    Closed,
}

/// What a mailbox has for its handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Nothing,
    /// A reservation is out, whose outcome will be a message, or the handler is yet to finish.
    Expected,
    /// A message waits, or a source or a notice is due.
    Waiting,
}

/// It is packed so that a host's mailbox has room for it within eight cache lines.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(crate) struct Life {
    gate: Gate,
    /// What posts are told while the gate is not open.
    cause: Refusal,
    /// The lane that the token was last put in, or is about to be. A host keeps it only while the
    /// mailbox has hooks.
    pub(in crate::kernel) lane: Priority,
    /// Whether the latest plan for a resting token was to queue it.
    pub(super) wants_turn: bool,
    pub(super) notice: Notice,
    /// There was a handler before this one. If not, this one gets what was reserved before it came.
    has_predecessor: bool,
    holds: Count,
    /// Turns of a concurrent handler that run without the token.
    batches: Count,
    /// Reservations that were made for an earlier handler.
    stale: Count,
    /// While the notice is `Backlog`, the position of the last message that is to go before the stop.
    pub(super) last_before_stop: Count,
    /// A count that overflows sticks.
    guards: Count,
}

impl Life {
    pub(in crate::kernel) const NEW: Self = Self {
        gate: Gate::Open,
        cause: Refusal::Full,
        lane: Priority::High,
        wants_turn: false,
        notice: Notice::None,
        has_predecessor: false,
        holds: 0,
        batches: 0,
        stale: 0,
        last_before_stop: 0,
        guards: 0,
    };

    #[inline(always)]
    #[allow(unsafe_code)]
    pub(in crate::kernel) fn gate(&self) -> Gate {
        // SAFETY: a gate that is not open is that of a handler that has begun to leave.
        unsafe { self.only_after_leaving(self.gate != Gate::Open) };
        self.gate
    }

    pub(super) fn cause(&self) -> Refusal {
        self.cause
    }

    pub(in crate::kernel) fn is_held(&self) -> bool {
        self.holds > 0
    }

    #[inline]
    pub(super) fn has_guards(&self) -> bool {
        self.guards > 0
    }

    #[inline]
    pub(super) fn is_kept_alive(&self) -> bool {
        (self.has_guards() || self.notice != Notice::None) && !self.discards()
    }

    /// Whether it needs nothing that a handler without `lifecycle` would not.
    pub(super) fn is_ordinary(&self) -> bool {
        self.gate() == Gate::Open && !self.is_held()
    }

    #[inline]
    pub(in crate::kernel) fn may_call(&self) -> bool {
        !self.is_held() && !self.discards()
    }

    #[inline]
    pub(in crate::kernel) fn discards(&self) -> bool {
        self.gate() >= Gate::Failing
    }

    #[inline]
    pub(in crate::kernel) fn has_batches(&self) -> bool {
        self.batches > 0
    }

    #[cfg(feature = "liveness")]
    pub(in crate::kernel) fn batches(&self) -> Count {
        self.batches
    }

    #[inline(always)]
    pub(in crate::kernel) fn stale_reservations(&self) -> Count {
        self.stale
    }

    #[inline]
    pub(super) fn is_late(&self, reserved: Generation, current: Generation) -> bool {
        self.gate() >= Gate::Dropping || self.is_stale(reserved, current)
    }

    #[inline]
    #[allow(unsafe_code)]
    fn is_stale(&self, reserved: Generation, current: Generation) -> bool {
        // SAFETY: its predecessor has left.
        unsafe { self.only_after_leaving(self.has_predecessor) };
        self.gate() == Gate::Closed || self.has_predecessor && reserved != current
    }

    /// The lane that the token belongs in, if any.
    #[inline]
    pub(super) fn lane_for(&self, work: Work, priority: Priority) -> Option<Priority> {
        let has_calls = work == Work::Waiting;
        let ready = if self.discards() {
            let has_only_handler = || self.gate() == Gate::Discarding && !self.has_batches();
            self.gate() < Gate::Dropping && (has_calls || has_only_handler())
        } else {
            has_calls && !self.is_held() || self.is_drained(work)
        };
        // A removal runs at the top, so that a busy handler cannot keep it from finishing.
        ready.then_some(if self.gate() <= Gate::Closing { priority } else { Priority::High })
    }

    #[inline]
    pub(super) fn is_drained(&self, work: Work) -> bool {
        self.gate() == Gate::Draining && work == Work::Nothing && !self.has_batches()
    }

    /// Moves on to `gate`, unless it is past that already.
    pub(super) fn advance(&mut self, gate: Gate, cause: Refusal) {
        self.note_leaving();
        self.move_gate(gate, cause);
    }

    /// The same for a handler that is leaving already, so that this links none of the code for that.
    /// A gate that is open stays so.
    #[inline(always)]
    pub(in crate::kernel) fn hasten(&mut self, gate: Gate, cause: Refusal) {
        if self.gate() != Gate::Open {
            self.move_gate(gate, cause);
        }
    }

    /// The same for any gate.
    ///
    /// # Safety
    ///
    /// Some handler has begun to leave.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(in crate::kernel) unsafe fn follow(&mut self, gate: Gate, cause: Refusal) {
        // SAFETY: the caller vouches for it.
        unsafe { self.only_after_leaving(true) };
        self.move_gate(gate, cause);
    }

    #[inline(always)]
    fn move_gate(&mut self, gate: Gate, cause: Refusal) {
        if self.gate <= Gate::Closing {
            self.cause = cause;
        }
        self.gate = self.gate.max(gate);
    }

    /// Returns whether the count had room for it.
    pub(super) fn add_hold(&mut self) -> bool {
        self.holds.checked_add(1).map(|holds| self.holds = holds).is_some()
    }

    pub(super) fn end_hold(&mut self) {
        self.holds -= 1;
    }

    pub(in crate::kernel) fn add_guard(&mut self) {
        self.guards = self.guards.saturating_add(1);
    }

    pub(in crate::kernel) fn end_guard(&mut self) {
        self.guards -= Count::from(self.guards < Count::MAX);
    }

    pub(in crate::kernel) fn begin_batch(&mut self) {
        self.batches += 1;
    }

    pub(in crate::kernel) fn end_batch(&mut self) {
        self.batches -= 1;
    }

    /// Discards it for a `cause` that outweighs any that it was leaving for.
    pub(super) fn retire(&mut self, cause: Refusal) {
        self.note_leaving();
        (self.gate, self.cause) = (self.gate.max(Gate::Discarding), cause);
    }

    pub(super) fn end_late(&mut self, reserved: Generation, current: Generation) {
        self.stale -= Count::from(self.is_stale(reserved, current));
    }

    /// The handler has been dropped, with `reserved` reservations still out.
    pub(super) fn close(&mut self, reserved: Count) {
        (self.gate, self.stale) = (Gate::Closed, reserved);
    }

    pub(super) fn reopen(&mut self) {
        // Not from `NEW`, or a microcontroller would link `memset`.
        (self.gate, self.notice, self.has_predecessor) = (Gate::Open, Notice::None, true);
        (self.holds, self.guards) = (0, 0);
        // Someone who has let interrupts in may be about to act on a plan for the last handler.
        self.wants_turn = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(gate: Gate) -> Life {
        let mut life = Life::NEW;
        life.advance(gate, Refusal::Removed);
        life
    }

    #[test]
    fn a_gate_never_goes_back_and_a_removal_keeps_its_cause() {
        let mut life = at(Gate::Discarding);
        life.advance(Gate::Closing, Refusal::ShuttingDown);
        assert_eq!((life.gate(), life.cause()), (Gate::Discarding, Refusal::Removed));
    }

    #[test]
    fn a_hold_stops_calls_and_not_a_discard() {
        for (gate, lane) in [(Gate::Draining, None), (Gate::Discarding, Some(Priority::High))] {
            let mut life = at(gate);
            assert!(life.add_hold() && !life.may_call());
            assert_eq!(life.lane_for(Work::Waiting, Priority::Low), lane);
        }
    }

    #[test]
    fn a_drain_waits_for_outcomes_and_batches() {
        let mut life = at(Gate::Draining);
        assert!(life.is_drained(Work::Nothing) && !life.is_drained(Work::Expected));
        life.begin_batch();
        assert_eq!(life.lane_for(Work::Nothing, Priority::Low), None);
    }

    #[test]
    fn a_guard_counts_until_the_backlog_is_discarded_and_too_many_stick() {
        let mut life = at(Gate::Draining);
        life.add_guard();
        assert!(life.is_kept_alive());
        life.end_guard();
        assert!(!life.is_kept_alive());
        life.guards = Count::MAX;
        life.add_guard();
        life.end_guard();
        assert!(life.is_kept_alive() && { life.guards } == Count::MAX);
        life.advance(Gate::Failing, Refusal::ShuttingDown);
        assert!(!life.is_kept_alive());
    }

    #[test]
    fn only_the_first_handler_gets_what_was_reserved_before_it() {
        let (mut life, first) = (Life::NEW, Generation::NONE.after(Generation::NONE));
        assert!(!life.is_late(Generation::NONE, first));
        life.close(1);
        assert!(life.is_late(first, first));
        life.reopen();
        assert_eq!(life.is_late(first, first.after(first)), crate::features::LIFECYCLE);
    }
}
