//! Room in a mailbox, taken before there is a message for it.

use core::fmt;

use super::address::Address;
use crate::error::Refusal;
use crate::kernel::slots::Reservation;
use crate::kernel::{Arrival, Attempt};

/// One slot of a mailbox, kept free for a post that cannot fail. Dropping it frees the slot.
///
/// ```
/// # use postlude_core::*;
/// static LOG: Mailbox<&str, 1> = Mailbox::new();
///
/// let permit = LOG.address().permit()?;
/// assert!(LOG.post("there is no room for this").is_err());
/// permit.post("but there is for this");
/// # Ok::<(), Refusal>(())
/// ```
#[must_use = "dropping a permit gives its slot back"]
pub struct Permit<M> {
    /// Taken when it is used.
    pub(crate) slot: Option<Reservation<M>>,
}

impl<M> Address<M> {
    /// Takes a free slot now. A handler that wants to hear when there is one calls
    /// `Spawner::when_room`.
    ///
    /// # Errors
    ///
    /// As for [`post`](Self::post).
    #[inline]
    pub fn permit(&self) -> Result<Permit<M>, Refusal> {
        self.mailbox.header().simulate_full(Attempt::Final)?;
        self.sure_permit()
    }

    /// For a mailbox of the library's that always has room, whatever a simulator pretends.
    #[inline]
    pub(crate) fn sure_permit(&self) -> Result<Permit<M>, Refusal> {
        self.mailbox.reserve(Attempt::Final, |slot| Permit { slot: Some(slot) })
    }

    /// Waits for a free slot. Any number may wait, and the future may be dropped at any point.
    ///
    /// On a host, a waiter that is woken for a slot and finds it gone has the next one kept for it,
    /// until it is polled or dropped. So posters that never wait cannot starve it.
    ///
    /// # Errors
    ///
    /// The handler has gone, or its dispatcher is shutting down.
    #[cfg(feature = "async")]
    pub async fn room(&self) -> Result<Permit<M>, Refusal> {
        self.mailbox.header().get().room_waiters.until_room(self).await
    }
}

#[cfg(feature = "async")]
impl<M> crate::wait_list::Slots for Address<M> {
    type Taken = Result<Permit<M>, Refusal>;

    #[inline]
    fn try_take(&self, attempt: Attempt) -> Option<Self::Taken> {
        match self.mailbox.reserve(attempt, |slot| Permit { slot: Some(slot) }) {
            Err(Refusal::Full) => None,
            Err(reason) if attempt.has_claim() => {
                self.withdraw_claim();
                Some(Err(reason))
            }
            settled => Some(settled),
        }
    }

    fn claim(&self) {
        self.mailbox.header().lock().change_claims(1);
    }

    fn withdraw_claim(&self) {
        self.mailbox.header().lock().change_claims(-1);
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
