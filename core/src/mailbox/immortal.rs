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

pub(crate) struct Life {
    /// Concurrent batches that run without the token.
    #[cfg(feature = "sources")]
    pub(crate) batches: crate::sync::Count,
}

impl Life {
    pub(super) const NEW: Self = Self {
        #[cfg(feature = "sources")]
        batches: 0,
    };

    pub(super) fn begin_batch(&mut self) {
        #[cfg(feature = "sources")]
        {
            self.batches += 1;
        }
    }

    #[inline]
    pub(super) fn book(&mut self, _tally: &super::Tally) {
        #[cfg(feature = "sources")]
        {
            self.batches -= crate::sync::Count::from(_tally.batched);
        }
    }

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
        match &state.scheduler {
            Some(scheduler) if !state.scheduled && (due || self.depth(state) > 0) => {
                state.scheduled = true;
                let mut queue = scheduler.queue().lock_within(state);
                // SAFETY: the token was resting, and the mailbox is registered there for ever.
                unsafe { scheduler.push(&mut queue, self, state.priority) };
                rouse(scheduler, &mut queue)
            }
            _ => Wake::NONE,
        }
    }
}
