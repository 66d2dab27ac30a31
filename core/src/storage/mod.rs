//! Where things live without an allocator: inline, in intrusive lists, and behind one pointer
//! that serves statics and heap blocks alike.

#[allow(unsafe_code)]
pub(crate) mod closure;
#[allow(unsafe_code)]
pub(crate) mod counted;
#[cfg(feature = "host")]
#[allow(unsafe_code)]
pub(crate) mod heap;
#[allow(unsafe_code)]
pub(crate) mod hook;
pub(crate) mod inline;
#[allow(unsafe_code)]
pub(crate) mod list;

/// A 64-bit value that is aligned for 32 bits, so that it leaves no gaps on a microcontroller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub(crate) struct Packed<T: Copy>(pub(crate) T);

impl<T: Copy> Packed<T> {
    #[inline(always)]
    pub(crate) const fn get(self) -> T {
        self.0
    }
}
