//! Fixed slots for payloads that are too large to copy, or that several handlers share.
//!
//! All is written once but the free list, whose two versions have one interface. `small` keeps it
//! under the pool's lock. `multicore` lets releasers go by the lock, which takes a 64-bit atomic.

#[cfg_attr(not(all(feature = "host", target_has_atomic = "64")), path = "small.rs")]
#[cfg_attr(all(feature = "host", target_has_atomic = "64"), path = "multicore.rs")]
mod free_list;
mod handle;
mod header;
#[cfg(feature = "host")]
mod heap;
mod packet;
mod slot;

use core::fmt;

pub use handle::PoolHandle;
use header::Header;
pub(crate) use packet::has_other_handles;
pub use packet::{Owned, Shared, Vacancy};
use slot::Slot;

use crate::error::Refused;
use crate::figures::PoolFigures;
use crate::storage::counted::{Lifetime, Ref};
use crate::sync::{Count, MAX_CAPACITY};

/// Static storage for `N` values, each of which is [`Owned`] or [`Shared`] until its last handle
/// is dropped.
///
/// `N` is from 1 to 32,767 on bare metal and to 2³¹ − 1 elsewhere; any other does not compile.
///
/// # Interrupts
///
/// Slots may be taken and released in one, in constant time.
///
/// ```
/// # use postlude_core::*;
/// static PACKETS: Pool<[u8; 64], 2> = Pool::new();
///
/// let mut packet = PACKETS.take([0; 64])?;
/// packet[0] = 0xAB;
/// let for_the_log = packet.share();
/// let for_the_radio = for_the_log.clone();
/// drop((for_the_log, for_the_radio));
/// assert_eq!(PACKETS.handle().figures().depth, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[repr(C)]
pub struct Pool<T, const N: usize> {
    header: Header,
    slots: [Slot<T>; N],
}

// SAFETY: a slot's value passes from one holder to the next through the free list. Only `Shared`
// gives several threads a reference to it, and that has bounds of its own.
unsafe impl<T: Send, const N: usize> Sync for Pool<T, N> {}
// SAFETY: a pool that can still be moved has never had a slot taken.
unsafe impl<T: Send, const N: usize> Send for Pool<T, N> {}

impl<T: 'static, const N: usize> Pool<T, N> {
    const_fn! {
        /// A pool with every slot free.
        pub const fn new() -> Self {
            const { assert!(N >= 1 && N <= MAX_CAPACITY, "a Pool's capacity is zero or too large") };
            Self { header: Header::new(Lifetime::forever(), false), slots: array![Slot::new(); N] }
        }
    }

    /// A handle to it, which has no capacity in its type.
    #[inline]
    pub fn handle(&'static self) -> PoolHandle<T> {
        // Set here and not in `new`, so that the static is all zeros and takes no flash.
        self.header.set_capacity(N as Count);
        // SAFETY: this is a static `repr(C)` block of a header and its `N` slots for `T`.
        unsafe { PoolHandle::from_header(Ref::from_static(self)) }
    }

    /// Short for [`handle().take(value)`](PoolHandle::take).
    ///
    /// # Errors
    ///
    /// As for [`PoolHandle::take`].
    #[inline]
    pub fn take(&'static self, value: T) -> Result<Owned<T>, Refused<T>> {
        self.handle().take(value)
    }

    /// Short for [`handle().figures()`](PoolHandle::figures).
    #[inline]
    pub fn figures(&'static self) -> PoolFigures {
        self.handle().figures()
    }
}

impl<T: 'static, const N: usize> Default for Pool<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for Pool<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("capacity", &N).finish_non_exhaustive()
    }
}
