//! Getting into a mailbox: whether there is room and leave, and making a message known.

use super::{Header, State};
use crate::Refusal;
use crate::dispatcher::Wake;
use crate::storage::counted::Borrowed;
use crate::sync::Guard;

/// Whether finding the mailbox full counts as a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    Final,
    /// The caller will try again.
    Tentative,
}

/// How a message came to be in its slot.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    Post,
    Completion,
}

impl Header {
    #[cfg(not(feature = "figures"))]
    #[inline]
    pub(super) fn lock_to_post(&self) -> Guard<'_, State> {
        self.lock()
    }

    /// Passes the lock back if the caller may use one more slot.
    #[inline]
    pub(super) fn admit<'a>(
        &'a self,
        mut state: Guard<'a, State>,
        attempt: Attempt,
    ) -> Result<Guard<'a, State>, Refusal> {
        #[cfg(feature = "lifecycle")]
        if !state.life.is_open() {
            state = self.admit_if_inside(state)?;
        }
        if self.claim_room(&mut state) {
            Ok(state)
        } else {
            Err(self.refuse(state, Refusal::Full, attempt))
        }
    }

    /// During shutdown handlers may still post, so that pipelines finish.
    #[cfg(feature = "lifecycle")]
    #[cold]
    fn admit_if_inside<'a>(
        &'a self,
        mut state: Guard<'a, State>,
    ) -> Result<Guard<'a, State>, Refusal> {
        use super::Gate;

        if state.life.gate == Gate::Closing {
            #[cfg(feature = "figures")]
            self.withdraw_stamp(&mut state);
            let scheduler = state.scheduler.clone();
            drop(state);
            let inside = scheduler.is_some_and(|scheduler| scheduler.is_inside());
            state = self.lock();
            if state.life.is_open() || inside && state.life.gate == Gate::Closing {
                return Ok(state);
            }
        }
        let reason = state.life.refusal();
        Err(self.refuse(state, reason, Attempt::Final))
    }

    #[cfg(not(feature = "figures"))]
    #[inline]
    fn claim_room(&self, state: &mut State) -> bool {
        self.tail(state).wrapping_sub(self.vacated()) + state.reserved < self.capacity()
    }

    /// The real head is on the handler's cache line, so it is read only when the estimate, which
    /// errs on the high side, would set a new peak.
    #[cfg(feature = "figures")]
    #[inline]
    pub(super) fn claim_room(&self, state: &mut State) -> bool {
        let used = |state: &State| self.tail(state).wrapping_sub(state.head_seen) + state.reserved;
        if used(state) < state.peak {
            return true;
        }
        state.head_seen = self.vacated();
        let room = used(state) < self.capacity();
        if room {
            state.peak = state.peak.max(used(state) + 1);
        }
        room
    }

    #[cfg_attr(feature = "lifecycle", cold)]
    #[inline]
    pub(super) fn refuse(
        &self,
        mut state: Guard<'_, State>,
        reason: Refusal,
        attempt: Attempt,
    ) -> Refusal {
        #[cfg(feature = "figures")]
        self.withdraw_stamp(&mut state);
        if attempt == Attempt::Final {
            state.refused.add(1);
            #[cfg(feature = "lifecycle")]
            state.amend_retired(|retired| retired.refused += 1);
            #[cfg(feature = "trace")]
            {
                let name = state.name;
                drop(state);
                self.trace(crate::trace::Kind::Refuse(reason), name, None);
            }
        }
        reason
    }
}

impl Borrowed<'_, Header> {
    /// Makes the message in the tail's slot known.
    #[inline]
    pub(super) fn publish(self, state: Guard<'_, State>, _arrival: Arrival) {
        #[cfg(feature = "trace")]
        let (name, position) = (state.name, self.tail(&state));
        let wake = self.enqueue(state);
        #[cfg(feature = "trace")]
        self.trace(_arrival.into(), name, Some(position));
        wake.fire();
    }

    #[inline]
    pub(super) fn enqueue(self, mut state: Guard<'_, State>) -> Wake {
        self.advance_tail(&mut state);
        state.accepted.add(1);
        if state.scheduled { Wake::NONE } else { self.schedule(state) }
    }

    /// On hosts it is kept out of line, so that the rest of a post is small enough to inline.
    #[cfg_attr(feature = "host", inline(never))]
    #[cfg_attr(not(feature = "host"), inline(always))]
    fn schedule(self, state: Guard<'_, State>) -> Wake {
        self.reconcile_backlog(&mut self.breathe(state), Wake::for_work)
    }
}

#[cfg(feature = "trace")]
impl From<Arrival> for crate::trace::Kind {
    fn from(arrival: Arrival) -> Self {
        match arrival {
            Arrival::Post => Self::Post,
            Arrival::Completion => Self::Complete,
        }
    }
}
