//! Pools that are sized at start-up.

use super::PoolHandle;
use super::header::Header;
use super::slot::{Aligned, Slot};
use crate::error::SetupError;
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::heap::{Heap, Shape, allocate, checked_capacity};
use crate::sync::CacheLine;
use crate::unwind::shield;

// SAFETY: the header is the shared part.
unsafe impl<A, T> Shape for Aligned<A, T> {
    type Shared = Header;
    type Header = Header;
    type Element = Self;

    unsafe fn empty(header: Borrowed<'_, Header>) {
        for index in 0..header.capacity() as usize {
            // SAFETY: the index is in bounds, no slot is in use, and a kept value is there.
            unsafe {
                let Self(_, slot) = header.element::<Self>(index).as_ref();
                if slot.tag.kept.get() {
                    shield(|| slot.value.with_mut(|value| (*value).assume_init_drop()));
                }
            }
        }
    }
}

impl<A, T> Aligned<A, T> {
    fn allocate<H: Heap>(capacity: usize) -> Result<Ref<Header>, SetupError> {
        let header = |lifetime| Header::new(lifetime, true);
        allocate::<Self, H>(capacity, header, || Self([], Slot::new()))
    }
}

/// # For backends
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
impl<T: 'static> PoolHandle<T> {
    /// Allocates a pool from `A`. It is freed with its last handle or slot. Applications call
    /// `postlude::pool`.
    ///
    /// # Errors
    ///
    /// [`SetupError::BadCapacity`] or [`SetupError::OutOfMemory`].
    pub fn new_in<A: Heap>(capacity: usize) -> Result<Self, SetupError> {
        let count = checked_capacity(capacity)?;
        let header = match Slot::<T>::IS_WORTH_PADDING {
            true => Aligned::<CacheLine, T>::allocate::<A>(capacity)?,
            false => Aligned::<(), T>::allocate::<A>(capacity)?,
        };
        header.set_capacity(count);
        // SAFETY: it was just made with that many slots for `T`, padded if that is worth it.
        Ok(unsafe { Self::from_header(header) })
    }
}
