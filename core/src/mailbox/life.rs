//! A handler's life: registration, holds, and the way out.

use core::ptr;

use super::{Header, Owner, State, Tally, attention};
use crate::dispatcher::{Queue, Wake};
use crate::figures::Counter;
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::{Count, Guard};
use crate::{Figures, Instant, Priority, Refusal, Scheduler, SetupError};

/// Counts the handlers that a mailbox has lost. At one a nanosecond it lasts 584 years.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation(u64);

impl Generation {
    pub(crate) const FIRST: Self = Self(0);
}

/// What a mailbox lets in and out. It only moves down this list, until the next registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gate {
    /// Everything is accepted and delivered.
    Open,
    /// Shutdown has begun: sources are silent, and only handlers may post.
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

#[repr(C)]
pub(crate) struct Life {
    pub(crate) holds: Count,
    pub(crate) gate: Gate,
    /// What posts are told while the gate is not open.
    cause: Refusal,
    /// The lane that the token was last put in.
    lane: Priority,
    /// The scheduler counts this mailbox as waiting for something other than a runner.
    pinned: bool,
    resume_after_panic: bool,
    /// Concurrent batches that run without the token.
    pub(crate) batches: Count,
    /// Reservations that were made for an earlier handler.
    stale: Count,
    generation: Generation,
    /// When draining gives way to discarding.
    pub(crate) deadline: Option<Instant>,
    pub(super) discarded: Counter,
    pub(super) panicked: Counter,
}

impl Life {
    pub(super) const NEW: Self = Self {
        gate: Gate::Open,
        cause: Refusal::Full,
        lane: Priority::High,
        pinned: false,
        resume_after_panic: false,
        holds: 0,
        batches: 0,
        stale: 0,
        generation: Generation::FIRST,
        deadline: None,
        discarded: Counter::ZERO,
        panicked: Counter::ZERO,
    };

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.gate == Gate::Open
    }

    pub(crate) fn refusal(&self) -> Refusal {
        self.cause
    }

    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    /// Whether a reservation from `generation` has lost its receiver.
    #[inline]
    pub(super) fn is_late(&self, generation: Generation) -> bool {
        generation != self.generation || self.gate >= Gate::Dropping
    }

    /// Moves on to `gate`, unless it is past that already.
    pub(crate) fn advance(&mut self, gate: Gate, cause: Refusal) {
        if self.gate <= Gate::Closing {
            self.cause = cause;
        }
        self.gate = self.gate.max(gate);
    }

    pub(super) fn begin_batch(&mut self) {
        self.batches += 1;
    }

    #[inline]
    pub(super) fn book(&mut self, tally: &Tally) {
        self.batches -= Count::from(tally.batched);
        self.discarded.add(tally.discarded.into());
        if tally.panicked > 0 {
            self.panicked.add(tally.panicked.into());
            let serial_call = !tally.batched && tally.handled() > 0;
            if serial_call && !self.resume_after_panic {
                self.advance(Gate::Discarding, Refusal::Panicked);
            }
        }
    }
}

impl State {
    pub(crate) fn is_served_by(&self, scheduler: &Scheduler) -> bool {
        self.life.gate != Gate::Closed
            && self.scheduler.as_deref().is_some_and(|own| ptr::eq(own, scheduler))
    }

    /// Whether no call is under way or about to be.
    pub(crate) fn is_settled(&self) -> bool {
        !self.scheduled && self.life.batches == 0
    }

    /// Whether anything is queued, running or reserved.
    pub(crate) fn has_work_left(&self) -> bool {
        self.life.pinned || !self.is_settled()
    }

    /// Ends a reservation whose receiver has gone.
    pub(super) fn end_late(&mut self, generation: Generation, outcomes: u64) {
        self.reserved -= 1;
        self.life.stale -= Count::from(generation != self.life.generation);
        self.accepted.add(outcomes);
        self.life.discarded.add(outcomes);
        self.amend_retired(|retired| {
            retired.reserved -= 1;
            retired.discarded += outcomes;
            #[cfg(feature = "figures")]
            {
                retired.accepted += outcomes;
            }
        });
    }

    /// A closed mailbox has handed its figures to its dispatcher, so it changes them there too.
    pub(super) fn amend_retired(&self, amend: impl FnOnce(&mut Figures)) {
        if let (Gate::Closed, Some(scheduler)) = (self.life.gate, &self.scheduler) {
            amend(&mut scheduler.queue().lock_within(self).roster.retired);
        }
    }

    fn has_sources(&self) -> bool {
        #[cfg(feature = "sources")]
        return self.sources.any();
        #[cfg(not(feature = "sources"))]
        false
    }

    /// The lane that the token belongs in, if any, and what its holder must notice.
    #[inline]
    fn needs(&self, depth: Count, drained: bool) -> (Option<Priority>, u8) {
        const DISMANTLE: u8 = attention::STOP | attention::DISCARD;
        let backlog = depth > 0;
        match self.life.gate {
            Gate::Open | Gate::Closing | Gate::Draining if self.life.holds > 0 => {
                (None, attention::STOP)
            }
            Gate::Open if self.has_due_source() => (Some(self.priority), attention::SOURCES),
            Gate::Open | Gate::Closing => (backlog.then_some(self.priority), 0),
            // A removal runs at the top, so that a busy handler cannot keep it from finishing.
            Gate::Draining => ((backlog || drained).then_some(Priority::High), 0),
            Gate::Failing => (backlog.then_some(Priority::High), DISMANTLE),
            Gate::Discarding => {
                ((backlog || self.life.batches == 0).then_some(Priority::High), DISMANTLE)
            }
            Gate::Dropping | Gate::Closed => (None, DISMANTLE),
        }
    }

    fn start_afresh(&mut self) {
        let (stale, generation) = (self.reserved, self.life.generation);
        self.amend_retired(|retired| retired.reserved -= stale as usize);
        self.life = Life { stale, generation, ..Life::NEW };
        (self.accepted, self.handled, self.refused) = (Counter::ZERO, Counter::ZERO, Counter::ZERO);
        #[cfg(feature = "figures")]
        {
            (self.peak, self.countdown, self.sampler) = (stale, 0, super::sampler::Sampler::NEW);
        }
    }
}

impl Borrowed<'_, Header> {
    /// Makes way for a handler, has `place` put it in, and starts serving.
    pub(super) fn install(
        self,
        owner: Owner,
        place: impl FnOnce(),
    ) -> Result<Generation, SetupError> {
        let mut state = self.lock();
        let reopened = state.life.gate == Gate::Closed;
        if state.scheduler.is_some() && !reopened {
            return Err(SetupError::Occupied);
        }
        // SAFETY: it has no handler, so it is in no roster.
        unsafe { owner.scheduler.queue().lock_within(&*state).enrol(self) }?;
        if reopened {
            state.start_afresh();
        }
        state.life.resume_after_panic = owner.options.resume_after_panic;
        place();
        let previous = self.seat(&mut state, owner);
        let (generation, wake) = (state.life.generation, self.reconcile(&mut state));
        drop(state);
        drop(previous);
        wake.fire();
        Ok(generation)
    }

    #[inline]
    pub(super) fn reconcile_with(
        self,
        state: &mut State,
        rouse: impl FnOnce(&Ref<Scheduler>, &mut Queue) -> Wake,
    ) -> Wake {
        let depth = self.depth(state);
        let expected = depth > 0 || state.reserved > state.life.stale;
        let resting = !(expected || state.scheduled || state.life.pinned || state.has_due_source());
        if resting && state.life.is_open() && state.life.holds == 0 {
            // How most turns end.
            self.set_attention(0);
            return Wake::NONE;
        }
        let drained = !expected && state.life.batches == 0;
        // The token's holder may have claimed a batch that it has yet to count.
        if state.life.gate == Gate::Draining && drained && !state.scheduled {
            state.life.gate = Gate::Discarding;
        }
        let (lane, attention) = state.needs(depth, drained);
        self.set_attention(attention);
        let pinned = lane.is_none() && expected && state.life.gate < Gate::Failing;
        let in_place = match state.scheduled {
            // An empty turn costs less than finding out whether the token is still queued.
            true if lane.is_none() => attention == 0 && state.life.is_open(),
            true => lane == Some(state.life.lane),
            false => lane.is_none() && pinned == state.life.pinned,
        };
        let (false, Some(scheduler)) = (in_place, &state.scheduler) else {
            return Wake::NONE;
        };

        let mut queue = scheduler.queue().lock_within(state);
        // SAFETY: this is the mailbox's own scheduler, and `lane` is where its token was put.
        if state.scheduled && !unsafe { scheduler.recall(&mut queue, self, state.life.lane) } {
            // A turn holds the token, and comes back here when it ends.
            return Wake::NONE;
        }
        queue.pinned = queue.pinned + usize::from(pinned) - usize::from(state.life.pinned);
        (state.life.pinned, state.scheduled) = (pinned, lane.is_some());
        if let Some(lane) = lane {
            state.life.lane = lane;
            // SAFETY: the token was resting, and the roster keeps the mailbox alive until a turn
            // has closed it.
            unsafe { scheduler.push(&mut queue, self, lane) };
        } else if !scheduler.report_if_idle(&mut queue) {
            return Wake::NONE;
        }
        rouse(scheduler, &mut queue)
    }

    /// Like [`reconcile_with`](Self::reconcile_with) where a message waits, with a short cut for a
    /// handler that is simply idle. If the message has gone meanwhile, that costs an empty turn.
    #[inline]
    pub(super) fn reconcile_backlog(
        self,
        state: &mut State,
        rouse: impl FnOnce(&Ref<Scheduler>, &mut Queue) -> Wake,
    ) -> Wake {
        let Life { gate, holds, pinned, .. } = state.life;
        let (Gate::Open, 0, false, Some(scheduler)) =
            (gate, holds, state.scheduled, &state.scheduler)
        else {
            return self.reconcile_with(state, rouse);
        };
        (state.scheduled, state.life.lane, state.life.pinned) = (true, state.priority, false);
        let mut queue = scheduler.queue().lock_within(state);
        if pinned {
            queue.pinned -= 1;
        }
        // SAFETY: the token was resting, and the roster keeps the mailbox alive until a turn has
        // closed it.
        unsafe { scheduler.push(&mut queue, self, state.priority) };
        rouse(scheduler, &mut queue)
    }

    /// Books one call and gives the token back, if that is all that `end_turn` would do.
    #[cfg(feature = "host")]
    #[inline]
    pub(crate) fn rest_after_a_call(self, state: &mut State) -> bool {
        let undisturbed = state.life.is_open()
            && self.attention() == 0
            && self.depth(state) == 0
            && (state.reserved > state.life.stale) == state.life.pinned
            && !self.notices.watchers.is_occupied()
            && !self.notices.room.is_occupied();
        if undisturbed {
            state.scheduled = false;
            state.handled.add(1);
        }
        undisturbed
    }

    /// Acts on a change to the gate or the holds, and tells whoever waits for one.
    pub(crate) fn apply(self, mut state: Guard<'_, State>) {
        let (wake, _open) = (self.reconcile(&mut state), state.life.is_open());
        drop(state);
        wake.fire();
        #[cfg(feature = "async")]
        self.wake_watchers(!_open);
    }

    /// For the token's holder: whether only the handler is left. If so, the caller drops it, and
    /// then calls [`close`](Self::close).
    pub(crate) fn begin_dropping(self) -> bool {
        let mut state = self.lock();
        let last = state.life.gate == Gate::Discarding
            && state.life.batches == 0
            && self.depth(&state) == 0
            && !state.has_sources();
        if last {
            state.life.gate = Gate::Dropping;
        }
        last
    }

    /// Books the last turn, and takes the mailbox off the roster.
    pub(crate) fn close(self, tally: &Tally, scheduler: &Scheduler) {
        let mut state = self.lock();
        state.book(tally);
        state.scheduled = false;
        state.life.gate = Gate::Closed;
        state.life.generation.0 += 1;
        state.life.stale = state.reserved;
        let figures = Figures { capacity: 0, ..self.counts(&state) };
        let mut queue = scheduler.queue().lock_within(&*state);
        if state.life.deadline.is_some() {
            scheduler.end_drain(&mut queue);
        }
        // SAFETY: `install` enrolled it there, and only the token's holder gets here, once.
        let _header = unsafe { queue.roster.retire(self, &figures) };
        #[allow(clippy::drop_non_drop, reason = "it is a guard on hosts")]
        drop(queue);
        drop(state);
        #[cfg(feature = "async")]
        _header.wake_watchers(true);
    }
}
