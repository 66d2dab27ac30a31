//! Room set aside in a mailbox. A reservation is a count, not a position.

use core::fmt;
use core::mem::ManuallyDrop;

use super::post::{Arrival, Attempt};
use super::{Address, Generation, Header};
use crate::Refusal;
use crate::dispatcher::Wake;
use crate::storage::counted::{Borrowed, Ref};

/// One slot of a mailbox, kept free for a post that cannot fail. Dropping it frees the slot.
///
/// ```
/// # use postlude_core::*;
/// # #[cfg(feature = "async")]
/// async fn forward(line: &'static str, log: &Address<&'static str>) -> Result<(), Refusal> {
///     log.room().await?.post(line);
///     Ok(())
/// }
/// ```
#[must_use = "dropping a permit gives its slot back"]
pub struct Permit<M> {
    address: Address<M>,
    generation: Generation,
}

impl<M> Address<M> {
    #[inline]
    pub(crate) fn permit(&self) -> Result<Permit<M>, Refusal> {
        self.permit_as(Attempt::Final)
    }

    #[inline]
    fn permit_as(&self, attempt: Attempt) -> Result<Permit<M>, Refusal> {
        let generation = self.header().reserve(attempt)?;
        Ok(Permit { address: self.clone(), generation })
    }

    /// Waits for a free slot. Any number may wait, and the future may be dropped at any point.
    ///
    /// # Errors
    ///
    /// The handler has gone, or its dispatcher is shutting down.
    #[cfg(feature = "async")]
    pub async fn room(&self) -> Result<Permit<M>, Refusal> {
        let attempt = || match self.permit_as(Attempt::Tentative) {
            Err(Refusal::Full) => None,
            settled => Some(settled),
        };
        self.header().get().notices.room.until(attempt).await
    }
}

impl<M> Permit<M> {
    /// Queues `message`. If the handler has gone meanwhile, it is dropped and counted as
    /// discarded.
    #[cfg(feature = "async")]
    pub fn post(self, message: M) {
        self.redeem(message, Arrival::Post);
    }

    #[inline]
    pub(crate) fn complete(self, message: M) {
        self.redeem(message, Arrival::Completion);
    }

    #[inline]
    fn redeem(self, message: M, arrival: Arrival) {
        let (header, _generation) = self.into_parts();
        // SAFETY: it came from an `Address<M>`.
        let address = unsafe { Address::<M>::from_header(header) };
        let mut state = address.header().get().lock_to_post();
        #[cfg(feature = "lifecycle")]
        if state.life.is_late(_generation) {
            return address.header().discard_late(state, _generation, arrival);
        }
        state.reserved -= 1;
        // SAFETY: the slot that was reserved is now free for this.
        unsafe { address.push(state, message, arrival) };
    }

    #[inline]
    pub(crate) fn into_parts(self) -> (Ref<Header>, Generation) {
        let permit = ManuallyDrop::new(self);
        // SAFETY: the permit's own reference is never released, so the result takes it over.
        (unsafe { Ref::from_raw(permit.address.header().as_raw()) }, permit.generation)
    }

    /// # Safety
    ///
    /// The parts came from [`into_parts`](Self::into_parts) for this `M`, and are used once.
    #[inline]
    pub(crate) unsafe fn from_parts(header: Ref<Header>, generation: Generation) -> Self {
        // SAFETY: the caller vouches for the type.
        Self { address: unsafe { Address::from_header(header) }, generation }
    }
}

impl<M> Drop for Permit<M> {
    fn drop(&mut self) {
        self.address.header().cancel(self.generation);
    }
}

impl<M> fmt::Debug for Permit<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(&self.address).finish()
    }
}

impl Borrowed<'_, Header> {
    fn reserve(self, attempt: Attempt) -> Result<Generation, Refusal> {
        let mut state = self.get().admit(self.get().lock(), attempt)?;
        state.reserved += 1;
        // Only shutdown and waiting for idle care that a resting mailbox expects something.
        let noticed = cfg!(feature = "lifecycle") && !state.scheduled;
        let wake = if noticed { self.reconcile(&mut state) } else { Wake::NONE };
        let generation = state.life.generation();
        drop(state);
        wake.fire();
        Ok(generation)
    }

    fn cancel(self, _generation: Generation) {
        let mut state = self.lock();
        #[cfg(feature = "lifecycle")]
        if state.life.is_late(_generation) {
            state.end_late(_generation, 0);
        } else {
            state.reserved -= 1;
        }
        #[cfg(not(feature = "lifecycle"))]
        {
            state.reserved -= 1;
        }
        let wake = self.reconcile(&mut state);
        drop(state);
        wake.fire();
        #[cfg(feature = "async")]
        self.notices.room.wake(1);
    }

    #[cfg(feature = "lifecycle")]
    #[cold]
    fn discard_late(
        self,
        mut state: crate::sync::Guard<'_, super::State>,
        generation: Generation,
        _arrival: Arrival,
    ) {
        #[cfg(feature = "figures")]
        self.withdraw_stamp(&mut state);
        state.end_late(generation, 1);
        let _name = state.name;
        drop(state);
        #[cfg(feature = "trace")]
        self.trace(_arrival.into(), _name, None);
        #[cfg(feature = "async")]
        self.notices.room.wake(1);
    }
}
