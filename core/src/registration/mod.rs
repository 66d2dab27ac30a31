//! Control over one registered handler.

#[cfg(feature = "lifecycle")]
pub(crate) mod control;
#[cfg(feature = "lifecycle")]
pub(crate) mod keep_alive;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
mod second;

use core::fmt;
use core::ops::Deref;

use crate::handler::Context;
use crate::kernel::lifecycle::Generation;
use crate::mailbox::{AdaptedAddress, Address};

/// One handler's place at its mailbox. It dereferences to the mailbox's [`Address`].
///
/// Dropping it changes nothing. Once the handler has gone it is stale, and never reaches a later
/// handler of the same mailbox. It counts as one word of a handler's two, whatever the features.
///
/// ```
/// # use postlude_core::*;
/// static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// let inbox = DISPATCHER.register(&INBOX, |_: u8| {})?;
/// inbox.post(1)?;
/// assert_eq!(inbox.figures().depth, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Registration<M> {
    address: Address<M>,
    pub(crate) generation: Generation,
}

impl<M> Registration<M> {
    #[inline]
    pub(crate) fn new(address: Address<M>, generation: Generation) -> Self {
        Self { address, generation }
    }

    /// The mailbox's address, to give to others.
    pub fn address(&self) -> Address<M> {
        self.address.clone()
    }
}

impl<M> Context<'_, M> {
    /// The handler's own registration, with which it can hold or remove itself.
    pub fn registration(&self) -> Registration<M> {
        Registration::new(self.address(), self.mailbox.header().lock().generation())
    }
}

impl<M> Deref for Registration<M> {
    type Target = Address<M>;

    #[inline]
    fn deref(&self) -> &Address<M> {
        &self.address
    }
}

impl<M> Clone for Registration<M> {
    fn clone(&self) -> Self {
        Self { address: self.address(), generation: self.generation }
    }
}

impl<M> From<&Registration<M>> for AdaptedAddress<M> {
    #[inline]
    fn from(registration: &Registration<M>) -> Self {
        Self::from(&registration.address)
    }
}

impl<M> From<Registration<M>> for AdaptedAddress<M> {
    #[inline]
    fn from(registration: Registration<M>) -> Self {
        Self::from(&registration)
    }
}

impl<M> From<Registration<M>> for Address<M> {
    fn from(registration: Registration<M>) -> Self {
        registration.address
    }
}

impl<M> fmt::Debug for Registration<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registration").field(&self.address).field(&self.generation).finish()
    }
}
