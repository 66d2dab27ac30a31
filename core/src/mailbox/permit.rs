//! Waiting for room in a mailbox.

use core::fmt;

use super::address::Address;
use crate::error::Refusal;
use crate::kernel::slots::Reservation;
use crate::kernel::{Arrival, Attempt};

/// One slot of a mailbox, kept free for a post that cannot fail. Dropping it frees the slot.
///
/// ```
/// # use postlude_core::*;
/// async fn forward(line: &'static str, log: &Address<&'static str>) -> Result<(), Refusal> {
///     log.room().await?.post(line);
///     Ok(())
/// }
/// ```
#[must_use = "dropping a permit gives its slot back"]
pub struct Permit<M> {
    /// Taken when it is used.
    pub(crate) slot: Option<Reservation<M>>,
}

impl<M> Address<M> {
    /// Waits for a free slot. Any number may wait, and the future may be dropped at any point.
    ///
    /// # Errors
    ///
    /// The handler has gone, or its dispatcher is shutting down.
    pub async fn room(&self) -> Result<Permit<M>, Refusal> {
        let attempt = || match self.mailbox.reserve(Attempt::Tentative) {
            Err(Refusal::Full) => None,
            settled => Some(settled.map(|slot| Permit { slot: Some(slot) })),
        };
        self.mailbox.header().get().room_waiters.until(attempt).await
    }
}

impl<M> Permit<M> {
    /// Queues `message`. If the handler has gone meanwhile, it is dropped and counted as
    /// discarded.
    pub fn post(mut self, message: M) {
        if let Some(slot) = self.slot.take() {
            slot.fill(message, Arrival::Post);
        }
    }
}

impl<M> Drop for Permit<M> {
    fn drop(&mut self) {
        drop(self.slot.take());
    }
}

impl<M> fmt::Debug for Permit<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.slot.as_ref().map_or(0, Reservation::mailbox_id);
        f.debug_tuple("Permit").field(&format_args!("Address({id:#x})")).finish()
    }
}
