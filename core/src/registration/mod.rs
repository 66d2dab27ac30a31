//! Control over one registered handler.

#[cfg(feature = "lifecycle")]
mod hold;
#[cfg(feature = "lifecycle")]
mod removal;

use core::fmt;
use core::ops::Deref;

#[cfg(feature = "lifecycle")]
pub use {hold::Hold, removal::Removal};

use crate::Address;
use crate::mailbox::Generation;

/// One handler's place at its mailbox. It dereferences to the mailbox's [`Address`].
///
/// Dropping it changes nothing. Once the handler has gone it is stale, and never reaches a later
/// handler of the same mailbox. It is larger with the `lifecycle` feature, so a handler that must
/// fit in two words keeps the [`address`](Self::address) instead.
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
    generation: Generation,
}

impl<M> Registration<M> {
    #[inline]
    pub(crate) fn new(address: Address<M>, generation: Generation) -> Self {
        Self { address, generation }
    }

    pub(crate) fn current(address: Address<M>) -> Self {
        let generation = address.header().lock().life.generation();
        Self { address, generation }
    }

    /// The mailbox's address, to give to others.
    pub fn address(&self) -> Address<M> {
        self.address.clone()
    }

    #[cfg(feature = "lifecycle")]
    fn lock(&self) -> Result<crate::sync::Guard<'_, crate::mailbox::State>, ControlError> {
        let state = self.address.header().get().lock();
        if state.life.generation() == self.generation {
            Ok(state)
        } else {
            Err(ControlError::Stale)
        }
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

/// Why a handler could not be held or removed.
#[cfg(feature = "lifecycle")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ControlError {
    /// The handler has gone already.
    Stale,
    /// The count of holds would overflow: at 2¹⁶ on bare metal, and 2³² elsewhere.
    TooManyHolds,
}

#[cfg(feature = "lifecycle")]
impl fmt::Display for ControlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stale => "the handler has gone already",
            Self::TooManyHolds => "the handler has too many holds",
        })
    }
}

#[cfg(feature = "lifecycle")]
impl core::error::Error for ControlError {}
