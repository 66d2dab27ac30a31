//! The half of the platform that the core calls, from any thread. The loop's half is the driver.

use std::sync::{Arc, OnceLock, Weak};

use postlude_core::backend::Ticket;
use postlude_core::{Instant, Platform};

use crate::bell::Bell;
use crate::poller::Poller;

pub(crate) struct Doorbell {
    pub(crate) bell: Arc<Bell>,
    /// The poller holds the scheduler, which owns this. So it is made later, and is not kept alive.
    pub(crate) poller: Arc<OnceLock<Weak<Poller>>>,
}

impl Platform for Doorbell {
    fn now(&self) -> Instant {
        postlude_std::backend::now()
    }

    fn wake(&self) {
        self.bell.ring();
    }

    fn note_orphaned(&self, ticket: u64) {
        if let Some(poller) = self.poller.get().and_then(Weak::upgrade) {
            poller.orphan_listener(Ticket::from_bits(ticket));
        }
    }

    fn poll_events(&self) {
        if self.bell.is_inherited() {
            return;
        }
        let Some(poller) = self.poller.get().and_then(Weak::upgrade) else { return };
        let owes_wake_up = poller.look();
        if owes_wake_up {
            self.bell.ring();
        }
    }
}
