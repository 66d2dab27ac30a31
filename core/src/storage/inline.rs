//! Room for one value of any type that fits, checked at compile time.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

/// As large and as aligned as `Room`. Its owner remembers what is in it, and drops that.
pub(crate) struct Inline<Room>(UnsafeCell<MaybeUninit<Room>>);

impl<Room> Inline<Room> {
    pub(crate) const fn empty() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    pub(crate) const fn fits<T>() -> bool {
        size_of::<T>() <= size_of::<Room>() && align_of::<T>() <= align_of::<Room>()
    }

    /// Where a `T` goes. It is in bounds and aligned if a `T` [fits](Self::fits).
    #[inline]
    pub(crate) fn place<T>(&self) -> *mut T {
        self.0.get().cast()
    }
}
