//! Mailboxes and pools sized at start-up.

use std::alloc::{self, Layout};

use postlude_core::backend::Heap;
use postlude_core::{Address, Mailbox, PoolHandle, SetupError};

/// The global allocator, for the core's `new_in` functions.
#[derive(Debug)]
pub struct Global(());

// SAFETY: both go straight to the global allocator.
unsafe impl Heap for Global {
    unsafe fn alloc(layout: Layout) -> *mut u8 {
        // Nothing on the heap has a lock to contend for before this has run.
        crate::back_off::install();
        // SAFETY: the caller vouches that the layout is not empty.
        unsafe { alloc::alloc(layout) }
    }

    unsafe fn dealloc(block: *mut u8, layout: Layout) {
        // SAFETY: the caller vouches that `alloc` gave this block, for this layout.
        unsafe { alloc::dealloc(block, layout) }
    }
}

/// Allocates a mailbox before its handler exists, so that handlers can be wired in a cycle.
///
/// # Errors
///
/// The capacity is zero or above 2³¹ − 1, or there is no memory.
///
/// ```
/// # use postlude_std as postlude;
/// let inbox = postlude::mailbox(64)?;
/// inbox.post("waits here until there is a handler")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn mailbox<M: Send + 'static>(capacity: usize) -> Result<Address<M>, SetupError> {
    Address::new_in::<Global>(capacity)
}

/// Allocates a pool.
///
/// # Errors
///
/// The capacity is zero or above 2³¹ − 1, or there is no memory.
///
/// ```
/// # use postlude_std as postlude;
/// let packets = postlude::pool(8)?;
/// let packet = packets.take([0u8; 512])?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn pool<T: 'static>(capacity: usize) -> Result<PoolHandle<T>, SetupError> {
    PoolHandle::new_in::<Global>(capacity)
}

/// A mailbox to register a handler at, or the capacity of a new one. It is sealed.
#[diagnostic::on_unimplemented(note = "give a capacity as a `usize`, an `Address` or a `&Mailbox`")]
pub trait IntoMailbox<M>: sealed::Sealed {
    /// The mailbox's address.
    ///
    /// # Errors
    ///
    /// As for [`mailbox`].
    fn into_mailbox(self) -> Result<Address<M>, SetupError>;
}

mod sealed {
    use super::{Address, Mailbox};

    pub trait Sealed {}

    impl Sealed for usize {}
    impl<M> Sealed for Address<M> {}
    impl<M> Sealed for &Address<M> {}
    impl<M, const N: usize> Sealed for &Mailbox<M, N> {}
}

impl<M: Send + 'static> IntoMailbox<M> for usize {
    fn into_mailbox(self) -> Result<Address<M>, SetupError> {
        mailbox(self)
    }
}

impl<M> IntoMailbox<M> for Address<M> {
    fn into_mailbox(self) -> Result<Address<M>, SetupError> {
        Ok(self)
    }
}

impl<M> IntoMailbox<M> for &Address<M> {
    fn into_mailbox(self) -> Result<Address<M>, SetupError> {
        Ok(self.clone())
    }
}

impl<M: Send + 'static, const N: usize> IntoMailbox<M> for &'static Mailbox<M, N> {
    fn into_mailbox(self) -> Result<Address<M>, SetupError> {
        Ok(self.address())
    }
}
