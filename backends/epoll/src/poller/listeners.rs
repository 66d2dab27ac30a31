//! The watches that are signals' bells. Each is a *listener* of its signal for as long as it has a
//! handler, so that a signal which nobody hears any more can still stop the process.
//!
//! The core tells of the sources that a panic ends, and of no others, and a signal's action may take
//! none of its locks. So the poller also asks after every pass, and when a watch is refused.

use std::thread;

use postlude_core::backend::Ticket;
use postlude_core::{Refusal, SourceError};
use rustix::event::epoll::EventFlags;

use super::{Poller, Slot, Table, find};
use crate::disposition::Departure;

/// What a listener's flags are raised with. All that epoll reports is muted for them, so that the
/// driver cannot deliver it directly, and the poller knows that the signal was heard.
pub(super) const CAUGHT: u32 = EventFlags::PRI.bits();

impl Slot {
    fn is_being_retired(&self) -> bool {
        self.flags.raise(0) == Err(SourceError::Closed(Refusal::Panicked))
    }
}

impl Poller {
    pub(super) fn check_listeners(&self, Table { slots, listeners, .. }: &mut Table) {
        listeners.retain(|&ticket| {
            find(slots, ticket).is_some_and(|slot| {
                self.check_listener(slot);
                slot.signal.is_some()
            })
        });
    }

    pub(super) fn check_listener(&self, slot: &mut Slot) {
        match slot.signal.as_ref().map(|_| slot.flags.raise(0)) {
            Some(Err(SourceError::Closed(Refusal::Panicked))) => self.end_listener(slot, true),
            Some(Err(SourceError::Cancelled)) => self.end_listener(slot, false),
            _ => {}
        }
    }

    /// For a watch that has ended with a handler that panicked.
    pub(crate) fn orphan_listener(&self, ticket: Ticket) {
        if let Some(slot) = find(&mut self.lock().slots, ticket) {
            self.end_listener(slot, true);
        }
    }

    /// For a watch that is being removed, before its flags are cancelled.
    pub(super) fn remove_listener(&self, slot: &mut Slot) {
        if slot.signal.is_some() {
            let abandoned = thread::panicking() || slot.is_being_retired();
            self.end_listener(slot, abandoned);
        }
    }

    fn end_listener(&self, slot: &mut Slot, abandoned: bool) {
        // A shutdown ends every handler, and a signal must not cut short what follows it.
        let abandoned = abandoned && !self.scheduler.is_shutting_down();
        if let Some(signal) = slot.signal.take() {
            signal.leave(if abandoned { Departure::Abandoned } else { Departure::Orderly });
        }
    }
}
