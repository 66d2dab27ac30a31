//! Bits that merge until they are delivered.

use core::fmt;

use super::delivery::{Firing, Payload, Recipe};
use super::site::{Handle, Site};
use super::table::Entry;
use super::{Race, SourceError};
use crate::Address;

/// Raises bits at a handler. Raising can never find it full: bits are OR-ed until the handler gets
/// to them. Dropping this leaves the flags in their dispatcher's table; cancelling frees the place.
///
/// # Interrupts
///
/// Every method may be called from one, and takes constant time.
///
/// ```
/// # use postlude_core::*;
/// static BUTTONS: Mailbox<Raised, 1> = Mailbox::new();
/// static DISPATCHER: Dispatcher<1> = Dispatcher::new();
///
/// let buttons = DISPATCHER.register(&BUTTONS, |raised: Raised| {
///     assert_eq!(raised.bits, 0b101);
/// })?;
/// let flags = buttons.flags(0, |raised| raised)?;
/// flags.raise(0b001)?;
/// flags.raise(0b100)?;
/// DISPATCHER.poll();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Flags(pub(super) Handle);

/// The bits that were raised since the last delivery.
///
/// See [`Flags`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Raised {
    /// What the flags were made with.
    pub key: u64,
    /// Never zero.
    pub bits: u32,
}

impl Payload for Raised {
    #[inline]
    fn new(Firing { key, value, .. }: Firing) -> Self {
        Self { key, bits: value }
    }
}

impl<M> Address<M> {
    /// Makes flags, whose bits `constructor` turns into a message. They take no slot in the
    /// mailbox.
    ///
    /// # Errors
    ///
    /// The mailbox has no handler, or its dispatcher no room for another source.
    pub fn flags(&self, key: u64, constructor: fn(Raised) -> M) -> Result<Flags, SourceError> {
        self.flags_as(key, constructor)
    }

    /// Like [`flags`](Self::flags), for a source built on them that has an event type of its own.
    ///
    /// # Errors
    ///
    /// As for `flags`.
    pub fn flags_as<E: From<Raised>>(
        &self,
        key: u64,
        constructor: fn(E) -> M,
    ) -> Result<Flags, SourceError> {
        let entry =
            Entry { recipe: Recipe::new::<Raised, _, _>(key, constructor), ..Entry::VACANT };
        Handle::new(self.header(), entry, None).map(Flags)
    }
}

impl Flags {
    /// Adds `bits` to the next delivery. Returns the bits that were waiting already.
    ///
    /// # Errors
    ///
    /// The flags were cancelled, or their handler is on its way out.
    #[inline]
    pub fn raise(&self, bits: u32) -> Result<u32, SourceError> {
        self.update(|entry| entry.bits |= bits)
    }

    /// Takes `bits` out of the next delivery, which is called off if none is left. Returns the bits
    /// that were waiting.
    ///
    /// # Errors
    ///
    /// As for [`raise`](Self::raise).
    pub fn lower(&self, bits: u32) -> Result<u32, SourceError> {
        self.update(|entry| entry.bits &= !bits)
    }

    /// Lowers `bits`, and keeps them down until this is called with others. Returns the bits that
    /// were waiting.
    ///
    /// # Errors
    ///
    /// As for [`raise`](Self::raise).
    #[cfg(feature = "host")]
    pub fn mute(&self, bits: u32) -> Result<u32, SourceError> {
        self.update(|entry| entry.muted = bits)
    }

    /// Ends the flags, and drops the bits that wait.
    pub fn cancel(&self) -> Race {
        self.0.cancel()
    }

    #[inline]
    fn update(&self, change: impl FnOnce(&mut Entry)) -> Result<u32, SourceError> {
        let update = |site: &mut Site<'_>| {
            if !site.state.life.is_open() {
                return Err(SourceError::Closed(site.state.life.refusal()));
            }
            let entry = site.entry().ok_or(SourceError::Cancelled)?;
            let before = entry.bits;
            change(entry);
            #[cfg(feature = "host")]
            {
                entry.bits &= !entry.muted;
            }
            let due = entry.bits != 0;
            site.set_due(due);
            Ok(before)
        };
        self.0.with(update).unwrap_or(Err(SourceError::Cancelled))
    }
}

impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flags").finish_non_exhaustive()
    }
}
