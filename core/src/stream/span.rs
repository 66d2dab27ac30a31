//! Where some of a packet's bytes are.

use core::ops::{Bound, Range, RangeBounds};
use core::ptr;

use bytemuck::AnyBitPattern;

use super::{Location, StreamError};

/// A buffer's bytes as an [`Engine`](crate::backend::Engine) or foreign code sees them. It owns
/// nothing.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::{Buffer, Location};
///
/// let span = Buffer::from_static(Box::leak(Box::new([0; 16]))).span();
/// assert_eq!((span.len, span.location), (0, Location::Host));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The first byte, in the address space of `location`.
    pub address: usize,
    /// How many bytes there are.
    pub len: usize,
    /// Where they are.
    pub location: Location,
}

impl Span {
    /// The address as a pointer, for memory that the CPU can reach.
    pub fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// A range of its bytes.
    ///
    /// ```
    /// # use postlude_core::stream::{Span, StreamError};
    /// /// The address of a matrix's second row, and how many numbers are in it.
    /// fn second_row(matrix: Span, row_bytes: usize) -> Result<(usize, usize), StreamError> {
    ///     let row = matrix.slice(row_bytes..2 * row_bytes)?;
    ///     Ok((row.address, row.count::<f32>()?))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`StreamError::OutOfRange`].
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self, StreamError> {
        let Range { start, end } = ends_of(range, self.len);
        if start > end || end > self.len {
            return Err(StreamError::OutOfRange { start, end, len: self.len });
        }
        Ok(Self { address: self.address.wrapping_add(start), len: end - start, ..*self })
    }

    /// How many values of a plain type it holds. Ask before giving its address to a kernel: on a
    /// GPU, one misaligned load ruins the whole device.
    ///
    /// # Errors
    ///
    /// [`StreamError::Misaligned`].
    pub fn count<T: AnyBitPattern>(&self) -> Result<usize, StreamError> {
        let fits =
            self.address.is_multiple_of(align_of::<T>()) && self.len.is_multiple_of(size_of::<T>());
        fits.then(|| self.len.checked_div(size_of::<T>()).unwrap_or(0)).ok_or(misaligned::<T>())
    }
}

pub(super) const fn misaligned<T>() -> StreamError {
    StreamError::Misaligned { size: size_of::<T>(), align: align_of::<T>() }
}

/// An open end is `len`. An end beyond all addresses stays beyond any packet.
pub(super) fn ends_of(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(&after) => after,
        Bound::Unbounded => len,
    };
    start..end
}
