//! Mailboxes as applications see them: their storage, their addresses, and room set aside in them.

// rustdoc lists methods in the order of their modules, so this is first.
mod address;

#[allow(unsafe_code)]
mod adapted;
mod permit;

use core::fmt;

pub use adapted::{AdaptedAddress, AdaptedPermit};
pub use address::Address;
pub use permit::Permit;

use crate::error::Refused;
use crate::figures::Figures;
use crate::kernel::slots::Block;

/// Static storage for up to `N` messages, waiting for one handler.
///
/// It exists before its handler does, so handlers can be wired in a cycle, and early posts wait
/// in it. `N` is from 1 to 32,767 on bare metal and to 2³¹ − 1 elsewhere; any other does not
/// compile.
///
/// ```
/// # use postlude_core::*;
/// static SAMPLES: Mailbox<u16, 16> = Mailbox::new();
///
/// fn adc_interrupt() {
///     let _ = SAMPLES.post(512); // a refusal is counted
/// }
/// # adc_interrupt();
/// # assert_eq!(SAMPLES.address().figures().depth, 1);
/// ```
#[repr(C)]
pub struct Mailbox<M, const N: usize> {
    pub(crate) block: Block<M, N>,
}

impl<M: Send + 'static, const N: usize> Mailbox<M, N> {
    const_fn! {
        /// An empty mailbox.
        pub const fn new() -> Self {
            Self { block: Block::new() }
        }
    }

    /// Its address, which has no capacity in its type.
    #[inline]
    pub fn address(&'static self) -> Address<M> {
        Address { mailbox: self.block.handle() }
    }

    /// Short for [`address().post(message)`](Address::post).
    ///
    /// # Errors
    ///
    /// As for [`Address::post`].
    #[inline]
    pub fn post(&'static self, message: M) -> Result<(), Refused<M>> {
        self.block.post(message)
    }

    /// Short for [`address().figures()`](Address::figures).
    #[inline]
    pub fn figures(&'static self) -> Figures {
        self.address().figures()
    }
}

impl<M: Send + 'static, const N: usize> Default for Mailbox<M, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Send + 'static, const N: usize> From<&'static Mailbox<M, N>> for Address<M> {
    #[inline]
    fn from(mailbox: &'static Mailbox<M, N>) -> Self {
        mailbox.address()
    }
}

impl<M, const N: usize> fmt::Debug for Mailbox<M, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mailbox").field("capacity", &N).finish_non_exhaustive()
    }
}
