//! Measures how long messages wait, without reading the clock for each.

use core::time::Duration;

use super::{Header, State};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Count, Guard};
use crate::{Figures, Instant};

pub(super) struct Sampler {
    /// What the mailbox's `countdown` starts from.
    skipped: u8,
    /// When the message at [`Header::sampled`] was posted, while it waits.
    stamp: Option<Instant>,
    last_wait_nanos: u64,
    slowest_call_nanos: u64,
}

impl Sampler {
    pub(super) const NEW: Self =
        Self { skipped: 0, stamp: None, last_wait_nanos: 0, slowest_call_nanos: 0 };

    #[inline]
    pub(super) fn note_call(&mut self, nanos: u64) {
        if nanos > 0 {
            self.slowest_call_nanos = self.slowest_call_nanos.max(nanos);
        }
    }

    pub(super) fn last_wait(&self) -> Duration {
        Duration::from_nanos(self.last_wait_nanos)
    }

    pub(super) fn slowest_call(&self) -> Duration {
        Duration::from_nanos(self.slowest_call_nanos)
    }
}

impl State {
    /// Counts a post, unless it is one to sample.
    #[inline]
    pub(super) fn lets_by(&mut self) -> bool {
        self.countdown.checked_sub(1).map(|left| self.countdown = left).is_some()
    }
}

impl Header {
    /// Locks the mailbox for a post, which now and then is stamped with the time.
    #[inline]
    pub(super) fn lock_to_post(&self) -> Guard<'_, State> {
        let mut state = self.lock();
        if state.lets_by() { state } else { self.stamp(state) }
    }

    #[cold]
    fn stamp<'a>(&'a self, mut state: Guard<'a, State>) -> Guard<'a, State> {
        state.countdown = state.sampler.skipped;
        let (None, Some(scheduler)) = (self.waiting_since(&state), &state.scheduler) else {
            return self.breathe(state);
        };
        let scheduler = scheduler.clone();
        drop(state);
        let now = scheduler.now();
        let busy = scheduler.sampled_lately(now);
        drop(scheduler);

        let mut state = self.lock();
        let skipped = if busy { state.sampler.skipped.saturating_mul(2) | 1 } else { 0 };
        (state.sampler.skipped, state.countdown) = (skipped, skipped);
        state.sampler.stamp = Some(now);
        self.sampled().store(self.tail(&state), Relaxed);
        self.breathe(state)
    }

    /// Takes the stamp back from a post that was not made after all.
    pub(super) fn withdraw_stamp(&self, state: &mut State) {
        if self.sampled().load(Relaxed) == self.tail(state) {
            state.sampler.stamp = None;
        }
    }

    /// When the sampled message was posted, if it still waits.
    fn waiting_since(&self, state: &State) -> Option<Instant> {
        let stamp = state.sampler.stamp?;
        let head = self.head();
        let ahead = self.sampled().load(Relaxed).wrapping_sub(head);
        (ahead < self.tail(state).wrapping_sub(head)).then_some(stamp)
    }

    /// For the token's holder, who is about to take the message at `position`.
    pub(crate) fn note_wait(&self, position: Count, now: Instant) {
        let mut state = self.lock();
        if self.sampled().load(Relaxed) == position
            && let Some(stamp) = state.sampler.stamp.take()
        {
            state.sampler.last_wait_nanos = now.nanos_since(stamp);
        }
    }

    pub(super) fn figures_with_oldest(&self) -> Figures {
        let now = self.scheduler().map(|scheduler| scheduler.now());
        let mut state = self.lock();
        let mut figures = self.counts(&state);
        match (now, self.waiting_since(&state)) {
            (Some(now), Some(stamp)) => figures.oldest = now.duration_since(stamp),
            // No waiting message has a stamp, so the oldest gets one, for the next reading.
            (Some(now), None) if figures.depth > 0 => {
                state.sampler.stamp = Some(now);
                self.sampled().store(self.head(), Relaxed);
            }
            _ => {}
        }
        figures
    }
}
