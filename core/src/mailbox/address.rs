//! The typed handle to a mailbox.

use core::fmt;

use crate::error::Refused;
use crate::figures::Figures;
use crate::kernel::Attempt;
use crate::kernel::slots::Handle;
use crate::kernel::vtable::OwnAddress;

/// Posts to one mailbox, whoever handles it.
///
/// It is one pointer, and may outlive the dispatcher.
///
/// # Interrupts
///
/// Every method that is not `async` may be called from an interrupt that the critical section
/// masks. None may be called from an NMI or a Unix signal handler.
///
/// ```
/// # use postlude_core::*;
/// struct Sensor {
///     readings: Address<i16>,
/// }
///
/// static READINGS: Mailbox<i16, 8> = Mailbox::new();
/// let sensor = Sensor { readings: READINGS.address() };
/// sensor.readings.post(-40)?;
/// # Ok::<(), Refused<i16>>(())
/// ```
pub struct Address<M> {
    pub(crate) mailbox: Handle<M>,
}

impl<M> Address<M> {
    /// Queues `message` for the handler. It takes constant time, and never waits or allocates.
    ///
    /// # Errors
    ///
    /// The message comes back, with the [reason](crate::Refusal), if the mailbox is full, its
    /// handler has gone, or its dispatcher is shutting down. The refusal is counted. Handlers
    /// can still post while a shutdown lets them finish.
    #[inline]
    pub fn post(&self, message: M) -> Result<(), Refused<M>> {
        self.mailbox.post(message, Attempt::Final)
    }

    /// Like [`post`](Self::post), for a caller who will try again: finding the mailbox full is
    /// not counted as a refusal.
    ///
    /// # Errors
    ///
    /// As for `post`.
    #[inline]
    pub fn offer(&self, message: M) -> Result<(), Refused<M>> {
        self.mailbox.post(message, Attempt::Tentative)
    }

    /// The mailbox's load.
    pub fn figures(&self) -> Figures {
        self.mailbox.header().load().into()
    }

    /// A number that no other live mailbox has. Trace events carry it.
    pub fn id(&self) -> usize {
        self.mailbox.header().id()
    }
}

impl<M> OwnAddress<M> for Address<M> {
    #[inline(always)]
    fn new(mailbox: Handle<M>) -> Self {
        Self { mailbox }
    }
}

impl<M> Clone for Address<M> {
    #[inline]
    fn clone(&self) -> Self {
        Self { mailbox: self.mailbox.clone() }
    }
}

impl<M> From<&Self> for Address<M> {
    fn from(address: &Self) -> Self {
        address.clone()
    }
}

impl<M> PartialEq for Address<M> {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl<M> Eq for Address<M> {}

impl<M> fmt::Debug for Address<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({:#x})", self.id())
    }
}
