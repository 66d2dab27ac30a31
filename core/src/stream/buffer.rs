//! The bytes that streams work on.

use core::{fmt, ptr, slice};

use bytemuck::{AnyBitPattern, Pod};

use super::span::misaligned;
use super::{Location, Span, StreamError};
use crate::pool::Owned;
use crate::unwind::shield;

/// Bytes that know their length and their location. A packet is an `Owned<Buffer>` or a
/// `Shared<Buffer>` from a pool of [`Packets`](super::Packets).
///
/// An operation sets the length of the packet that it writes.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::Buffer;
///
/// let mut buffer = Buffer::from_static(Box::leak(Box::new([0; 16])));
/// buffer.write(b"hello")?;
/// assert_eq!(buffer.bytes(), Some(&b"hello"[..]));
/// assert_eq!(buffer.capacity(), 16);
/// # Ok::<(), postlude_core::stream::StreamError>(())
/// ```
pub struct Buffer {
    span: Span,
    capacity: usize,
    owner: *const (),
    release: unsafe fn(*const ()),
    /// Links a pool's slots while it is being stocked, which needs them all taken at once.
    pub(super) stocked_before: Option<Owned<Buffer>>,
}

// SAFETY: a buffer is the only way to its bytes, like a `Box<[u8]>`, and `from_raw` demands a
// `release` that any thread may call.
unsafe impl Send for Buffer {}
// SAFETY: `&Buffer` only reads the bytes, and never touches `owner`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// An empty buffer over static host memory.
    pub fn from_static(bytes: &'static mut [u8]) -> Self {
        let (address, capacity) = (bytes.as_mut_ptr().expose_provenance(), bytes.len());
        // SAFETY: the bytes are initialised, live for ever, and were given up by their only user.
        unsafe { Self::from_raw(address, capacity, Location::Host, ptr::null(), |_| ()) }
    }

    /// An empty buffer over foreign memory. Dropping it calls `release(owner)`, and with `std`
    /// catches a panic in that.
    ///
    /// # Safety
    ///
    /// Until `release` is called, the `capacity` bytes at `address` must be initialised memory in
    /// `location` that nothing else reads or writes. A host address must have had its provenance
    /// exposed. It must be sound to call `release(owner)` once, on any thread.
    pub const unsafe fn from_raw(
        address: usize,
        capacity: usize,
        location: Location,
        owner: *const (),
        release: unsafe fn(*const ()),
    ) -> Self {
        let span = Span { address, len: 0, location };
        Self { span, capacity, owner, release, stocked_before: None }
    }

    /// How many bytes it holds.
    pub const fn len(&self) -> usize {
        self.span.len
    }

    /// Whether it holds no bytes.
    pub const fn is_empty(&self) -> bool {
        self.span.len == 0
    }

    /// How many bytes it can hold.
    pub const fn capacity(&self) -> usize {
        self.capacity
    }

    /// Where its bytes are.
    pub const fn location(&self) -> Location {
        self.span.location
    }

    /// Its address, length and location, for foreign code.
    pub const fn span(&self) -> Span {
        self.span
    }

    /// Sets the length. Bytes that this uncovers hold whatever they held last.
    ///
    /// # Errors
    ///
    /// [`StreamError::TooSmall`] if `len` is above the capacity.
    pub fn set_len(&mut self, len: usize) -> Result<(), StreamError> {
        self.span = self.span_of(len)?;
        Ok(())
    }

    /// Sets the length to zero.
    pub fn clear(&mut self) {
        self.span.len = 0;
    }

    /// Its bytes, unless they are on a device.
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: these are host bytes that only this buffer leads to. A stream writes to them only
        // while nobody can borrow the buffer.
        self.location()
            .is_host()
            .then(|| unsafe { slice::from_raw_parts(self.span.as_ptr(), self.len()) })
    }

    /// Its bytes, unless they are on a device.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: these are host bytes that only this buffer leads to. A stream uses them only
        // while nobody can borrow the buffer mutably.
        self.location()
            .is_host()
            .then(|| unsafe { slice::from_raw_parts_mut(self.span.as_ptr(), self.len()) })
    }

    /// Its bytes as values of a plain type.
    ///
    /// ```
    /// # use postlude_core::stream::{Buffer, StreamError, bytemuck};
    /// let memory: &'static mut [f32] = Box::leak(Box::new([0.0; 4]));
    /// let mut buffer = Buffer::from_static(bytemuck::cast_slice_mut(memory));
    /// buffer.set_len(8)?;
    /// buffer.view_mut::<f32>()?.fill(0.5);
    /// assert_eq!(buffer.view::<f32>()?, [0.5, 0.5]);
    /// assert!(buffer.view::<[f32; 3]>().is_err());
    /// # Ok::<(), StreamError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`StreamError::Unreachable`] if it is on a device, or [`StreamError::Misaligned`].
    pub fn view<T: AnyBitPattern>(&self) -> Result<&[T], StreamError> {
        let bytes = self.bytes().ok_or(StreamError::Unreachable(self.location()))?;
        bytemuck::try_cast_slice(bytes).map_err(|_| misaligned::<T>())
    }

    /// Its bytes as values of a plain type.
    ///
    /// # Errors
    ///
    /// As for [`view`](Self::view).
    pub fn view_mut<T: Pod>(&mut self) -> Result<&mut [T], StreamError> {
        let unreachable = StreamError::Unreachable(self.location());
        let bytes = self.bytes_mut().ok_or(unreachable)?;
        bytemuck::try_cast_slice_mut(bytes).map_err(|_| misaligned::<T>())
    }

    /// Replaces its contents with `bytes`.
    ///
    /// # Errors
    ///
    /// [`StreamError::Unreachable`] if it is on a device, and [`StreamError::TooSmall`] if the
    /// bytes do not fit.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), StreamError> {
        if !self.location().is_host() {
            return Err(StreamError::Unreachable(self.location()));
        }
        self.set_len(bytes.len())?;
        if let Some(own) = self.bytes_mut() {
            own.copy_from_slice(bytes);
        }
        Ok(())
    }

    /// The first `len` bytes of its capacity.
    pub(super) fn span_of(&self, len: usize) -> Result<Span, StreamError> {
        if len > self.capacity {
            return Err(StreamError::TooSmall { needed: len, capacity: self.capacity });
        }
        Ok(Span { len, ..self.span })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // A pool drops all its buffers in a row, and a panic must not cost it the rest.
        // SAFETY: this is the one call that `from_raw` allows.
        shield(|| unsafe { (self.release)(self.owner) });
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len())
            .field("capacity", &self.capacity)
            .field("location", &self.location())
            .finish_non_exhaustive()
    }
}
