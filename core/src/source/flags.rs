//! Bits that merge until they are delivered.

use core::fmt;

use super::events::Raised;
use crate::director;
use crate::error::SourceError;
use crate::kernel::source::table::handle::TableHandle;
use crate::kernel::source::{Change, Race};
use crate::mailbox::Address;

/// Raises bits at a handler. Raising can never find it full: bits are OR-ed until the handler gets
/// to them. Dropping this leaves the flags in their dispatcher's table; cancelling frees the place.
/// For flags that an interrupt can reach by name, see [`StaticFlags`](crate::StaticFlags).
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
#[cfg_attr(postlude_docs, doc(cfg(feature = "sources")))]
pub struct Flags(pub(super) TableHandle);

#[cfg_attr(postlude_docs, doc(cfg(feature = "sources")))]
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
        self.mailbox.add_flags::<Raised, E>(key, constructor).map(Flags)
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
        let _pauses = (bits != 0).then(director::pause_around);
        self.0.update_flags(Change::Raise(bits))
    }

    /// Takes `bits` out of the next delivery, which is called off if none is left. Returns the bits
    /// that were waiting.
    ///
    /// # Errors
    ///
    /// As for [`raise`](Self::raise).
    pub fn lower(&self, bits: u32) -> Result<u32, SourceError> {
        self.0.update_flags(Change::Lower(bits))
    }

    /// Lowers `bits`, and keeps them down until this is called with others. Returns the bits that
    /// were waiting.
    ///
    /// # Errors
    ///
    /// As for [`raise`](Self::raise).
    #[cfg(feature = "host")]
    #[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
    pub fn mute(&self, bits: u32) -> Result<u32, SourceError> {
        self.0.update_flags(Change::Mute(bits))
    }

    /// Ends the flags, and drops the bits that wait.
    pub fn cancel(&self) -> Race {
        self.0.cancel()
    }
}

impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flags").finish_non_exhaustive()
    }
}
