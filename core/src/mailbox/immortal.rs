//! A handler's life without the `lifecycle` feature: once registered, it serves for ever.
//! This stands in for `life.rs`.

use super::{Header, Owner, State, attention};
use crate::dispatcher::{Queue, Wake};
use crate::storage::counted::{Borrowed, Ref};
use crate::{Refusal, Scheduler, SetupError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation;

impl Generation {
    pub(crate) const FIRST: Self = Self;
}

pub(crate) struct Life;

impl Life {
    pub(super) const NEW: Self = Self;

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        true
    }

    #[inline]
    pub(crate) fn refusal(&self) -> Refusal {
        Refusal::Full
    }

    #[inline]
    pub(crate) fn generation(&self) -> Generation {
        Generation
    }
}

impl Borrowed<'_, Header> {
    /// Makes way for a handler, has `place` put it in, and starts serving.
    #[inline]
    pub(super) fn install(
        self,
        owner: Owner,
        place: impl FnOnce(),
    ) -> Result<Generation, SetupError> {
        let mut state = self.lock();
        if state.scheduler.is_some() {
            return Err(SetupError::Occupied);
        }
        place();
        self.seat(&mut state, owner);
        let wake = self.reconcile(&mut state);
        drop(state);
        wake.fire();
        Ok(Generation)
    }

    #[inline]
    pub(super) fn reconcile_with(
        self,
        state: &mut State,
        rouse: impl FnOnce(&Ref<Scheduler>, &mut Queue) -> Wake,
    ) -> Wake {
        let due = state.has_due_source();
        self.set_attention(if due { attention::SOURCES } else { 0 });
        if due || self.depth(state) > 0 { self.reconcile_backlog(state, rouse) } else { Wake::NONE }
    }

    /// What [`reconcile_with`](Self::reconcile_with) comes to where there is work.
    #[inline]
    pub(super) fn reconcile_backlog(
        self,
        state: &mut State,
        rouse: impl FnOnce(&Ref<Scheduler>, &mut Queue) -> Wake,
    ) -> Wake {
        let (false, Some(scheduler)) = (state.scheduled, &state.scheduler) else {
            return Wake::NONE;
        };
        state.scheduled = true;
        let mut queue = scheduler.queue().lock_within(state);
        // SAFETY: the token was resting, and the mailbox is registered there for ever.
        unsafe { scheduler.push(&mut queue, self, state.priority) };
        rouse(scheduler, &mut queue)
    }
}
