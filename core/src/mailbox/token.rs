//! Seating a handler, and giving its token back after a turn.

use super::header::MASKS_FOR_LONG;
use super::{Header, State};
use crate::Scheduler;
use crate::dispatcher::{Binding, Wake};
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::Count;

/// What a new handler brings to its mailbox.
pub(crate) struct Owner {
    pub(crate) scheduler: Ref<Scheduler>,
    pub(crate) binding: &'static Binding,
    pub(crate) options: crate::Options,
}

/// What a turn did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Messages taken, whether handled or discarded.
    pub(crate) taken: Count,
    #[cfg(feature = "lifecycle")]
    pub(crate) discarded: Count,
    #[cfg(feature = "lifecycle")]
    pub(crate) panicked: Count,
    /// The turn gave the token back early, to run a concurrent batch.
    #[cfg(feature = "lifecycle")]
    pub(crate) batched: bool,
    #[cfg(feature = "figures")]
    pub(crate) slowest_nanos: u64,
}

impl Tally {
    #[inline]
    pub(crate) fn is_batch(&self) -> bool {
        #[cfg(feature = "lifecycle")]
        return self.batched;
        #[cfg(not(feature = "lifecycle"))]
        false
    }

    #[inline]
    pub(crate) fn handled(&self) -> Count {
        #[cfg(feature = "lifecycle")]
        return self.taken - self.discarded;
        #[cfg(not(feature = "lifecycle"))]
        self.taken
    }
}

impl Borrowed<'_, Header> {
    /// Seats `owner`'s handler, which the caller has just put in place.
    #[inline]
    pub(super) fn seat(self, state: &mut State, owner: Owner) -> Option<Ref<Scheduler>> {
        self.front.seat.with_mut(|seat| {
            // SAFETY: there is no handler yet, so the lock guards the seat.
            let seat = unsafe { &mut *seat };
            seat.binding = Some(owner.binding);
            #[cfg(feature = "figures")]
            {
                seat.time_every_call = owner.options.time_every_call;
            }
            #[cfg(feature = "trace")]
            {
                seat.name = owner.options.name;
            }
        });
        #[cfg(any(feature = "lifecycle", feature = "trace"))]
        {
            state.name = owner.options.name;
        }
        state.priority = owner.options.priority;
        state.scheduler.replace(owner.scheduler)
    }

    /// Gives the token back while a concurrent batch still runs. A turn's batches count as one.
    #[cfg(feature = "lifecycle")]
    pub(crate) fn begin_batch(self, first: bool) {
        let mut state = self.lock();
        state.scheduled = false;
        if first {
            state.life.begin_batch();
        }
        #[cfg(feature = "sources")]
        self.front.delivering.store(0, crate::sync::atomic::Ordering::Relaxed);
        let wake = self.reconcile(&mut state);
        drop(state);
        wake.fire();
    }

    /// Books a turn, and gives the token back. The mailbox may be freed as soon as it is unlocked.
    #[inline]
    pub(crate) fn end_turn(self, tally: &Tally) {
        let mut state = self.lock();
        state.book(tally);
        let mut state = self.breathe(state);
        state.scheduled &= tally.is_batch();
        // A ring that seldom holds much then stays within a few slots, which stay in the cache.
        #[cfg(feature = "host")]
        if !tally.is_batch() && self.depth(&state) == 0 {
            state.index = 0;
            // SAFETY: the token guards the seat, and is not given back until below.
            self.front.seat.with_mut(|seat| unsafe { (*seat).index = 0 });
        }
        // The caller goes straight on to the ready queue, so nobody need be woken for this.
        let nobody = |_: &_, _: &mut _| Wake::NONE;
        if MASKS_FOR_LONG && self.depth(&state) > 0 {
            self.reconcile_backlog(&mut state, nobody).fire();
        } else {
            self.reconcile_with(&mut state, nobody).fire();
        }
        #[cfg(feature = "async")]
        if self.has_waiters() {
            let free = self.capacity() - self.depth(&state) - state.reserved;
            let (header, open) = (self.retain(), state.life.is_open());
            drop(state);
            header.notices.room.wake(free as usize);
            header.wake_watchers(!open);
        }
    }

    /// Puts the token where the state says it should be. Call it after every change.
    #[inline]
    pub(crate) fn reconcile(self, state: &mut State) -> Wake {
        self.reconcile_with(state, Wake::for_work)
    }
}

#[cfg(feature = "async")]
impl Header {
    #[inline]
    fn has_waiters(&self) -> bool {
        #[cfg(feature = "lifecycle")]
        if self.notices.watchers.is_occupied() {
            return true;
        }
        self.notices.room.is_occupied()
    }

    /// Tells those who wait that the handler's state has changed.
    pub(crate) fn wake_watchers(&self, closed: bool) {
        if closed {
            self.notices.room.wake_all();
        }
        #[cfg(feature = "lifecycle")]
        self.notices.watchers.wake_all();
    }
}
