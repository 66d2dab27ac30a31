//! Mailboxes that are sized at start-up.

use crate::error::SetupError;
use crate::kernel::slots::Handle;
use crate::kernel::vtable::OwnAddress;
use crate::mailbox::Address;
use crate::storage::heap::Heap;

/// # For backends
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
impl<M: Send + 'static> Address<M> {
    /// Allocates a mailbox from `A`. It is freed with its last address, once it has no handler.
    /// Applications call `postlude::mailbox`.
    ///
    /// # Errors
    ///
    /// [`SetupError::BadCapacity`] or [`SetupError::OutOfMemory`].
    pub fn new_in<A: Heap>(capacity: usize) -> Result<Self, SetupError> {
        Handle::new_in::<A>(capacity).map(Self::new)
    }
}
