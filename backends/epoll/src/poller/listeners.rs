//! The watches that are signals' bells. Each is a *listener* of its signal for as long as it has a
//! handler, so that a signal which nobody hears any more can still stop the process.
//!
//! The core ends a handler's sources without a word, and a signal's action may take none of its
//! locks. So the poller asks after every pass, and when a watch is refused or removed.

use std::thread;

use postlude_core::{Refusal, SourceError};
use rustix::event::epoll::EventFlags;

use super::{Poller, Slot, Table, find};
use crate::disposition::Departure;

/// What a listener's flags are raised with. All that epoll reports is muted for them, so that the
/// driver cannot deliver it directly, and the poller knows that the signal was heard.
pub(super) const CAUGHT: u32 = EventFlags::PRI.bits();

impl Slot {
    fn has_lost_its_handler(&self) -> bool {
        let raised = self.flags.raise(0);
        matches!(raised, Err(SourceError::Cancelled | SourceError::Closed(Refusal::Panicked)))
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
        if slot.signal.is_some() && slot.has_lost_its_handler() {
            self.end_listener(slot, true);
        }
    }

    /// For a watch that is being removed, before its flags are cancelled.
    pub(super) fn remove_listener(&self, slot: &mut Slot) {
        if slot.signal.is_some() {
            let abandoned = thread::panicking() || slot.has_lost_its_handler();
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
