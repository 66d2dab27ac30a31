//! Room for one value of any type that fits, checked at compile time.

use core::cell::UnsafeCell;
use core::mem::{MaybeUninit, needs_drop};

/// Room for `BYTES`, aligned for a `u64`. Its owner remembers what is in it, and drops that.
///
/// A feature can make one of the library's handles larger. So that no value stops fitting when
/// another crate turns one on, there are `SPARE` bytes more for values that may hold a handle.
#[repr(C)]
pub(crate) struct Inline<const BYTES: usize, const SPARE: usize> {
    alignment: [u64; 0],
    room: UnsafeCell<MaybeUninit<([u8; BYTES], [u8; SPARE])>>,
}

impl<const BYTES: usize, const SPARE: usize> Inline<BYTES, SPARE> {
    pub(crate) const fn empty() -> Self {
        Self { alignment: [], room: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    pub(crate) const fn fits<T>() -> bool {
        // Every handle that can grow has a destructor.
        let room = if needs_drop::<T>() { BYTES + SPARE } else { BYTES };
        size_of::<T>() <= room && align_of::<T>() <= align_of::<u64>()
    }

    /// Where a `T` goes. It is in bounds and aligned if a `T` [fits](Self::fits).
    #[inline]
    pub(crate) fn place<T>(&self) -> *mut T {
        self.room.get().cast()
    }
}
