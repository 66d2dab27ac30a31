//! Pools of packets, each cut from one block at start-up.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Arc;

use postlude_core::SetupError;
use postlude_core::stream::{Buffer, Location, Packets, Stream, StreamError};

use crate::fork::Process;

/// Every packet starts on such a boundary, as a GPU's own allocations do.
const ALIGNMENT: usize = 256;

/// A stream that can make the pools that its work needs. Both calls belong to start-up.
///
/// ```
/// # mod postlude { pub mod stream { pub use {postlude_core::stream::*, postlude_std::stream::*}; } }
/// use postlude::stream::{Packets, StreamError};
/// use postlude::stream::Allocate;
///
/// fn double_buffers(stream: &impl Allocate) -> Result<[Packets; 2], StreamError> {
///     Ok([stream.host_packets(2, 1 << 20)?, stream.device_packets(2, 1 << 20)?])
/// }
/// ```
pub trait Allocate: Stream {
    /// `count` packets of `capacity` bytes, which the CPU can use and this stream can copy.
    ///
    /// # Errors
    ///
    /// [`StreamError::BadCapacity`], [`StreamError::OutOfMemory`], or what the driver says.
    fn host_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError> {
        heap_packets(count, capacity, Location::Host)
    }

    /// `count` packets of `capacity` bytes, where this stream's kernels work.
    ///
    /// # Errors
    ///
    /// As for [`host_packets`](Self::host_packets).
    fn device_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError>;
}

/// A block of memory that is freed when this is dropped, which may be on any thread.
///
/// # Safety
///
/// `address` is of as many initialised bytes as were asked for, in `location`, which nothing else
/// uses while this lives. A host address has had its provenance exposed.
pub unsafe trait Slab: Send + Sync + Sized + 'static {
    /// Its first byte.
    fn address(&self) -> usize;

    /// Where it is.
    fn location(&self) -> Location;

    /// Makes a pool from one slab, which goes when the pool and all its packets have.
    ///
    /// # Errors
    ///
    /// [`StreamError::BadCapacity`], [`StreamError::OutOfMemory`], or what `allocate` says.
    ///
    /// # Safety
    ///
    /// `allocate` gives a slab of the size that it is passed, which is never zero.
    unsafe fn packets(
        count: usize,
        capacity: usize,
        allocate: impl FnOnce(usize) -> Result<Self, StreamError>,
    ) -> Result<Packets, StreamError> {
        // From here on a fork is noticed, which makes the child's copy of the pool inert.
        Process::current();
        let stride = capacity.checked_next_multiple_of(ALIGNMENT).unwrap_or(0);
        let size = stride.checked_mul(count).filter(|&size| size > 0);
        let slab = Arc::new(allocate(size.ok_or(StreamError::BadCapacity)?)?);
        let pool = crate::pool(count).map_err(|error| match error {
            SetupError::OutOfMemory => StreamError::OutOfMemory,
            _ => StreamError::BadCapacity,
        })?;
        let cut = |index| {
            let (address, owner) = (slab.address() + index * stride, Arc::into_raw(slab.clone()));
            // SAFETY: the pieces lie apart within the slab, which each keeps alive with a count of
            // its own, given back once.
            unsafe {
                Buffer::from_raw(address, capacity, slab.location(), owner.cast(), |owner| {
                    drop(Arc::from_raw(owner.cast::<Self>()));
                })
            }
        };
        Packets::new(pool, (0..count).map(cut))
    }
}

struct HeapSlab {
    address: usize,
    layout: Layout,
    location: Location,
}

// SAFETY: `heap_packets` makes one only of a zeroed block of its own.
unsafe impl Slab for HeapSlab {
    fn address(&self) -> usize {
        self.address.next_multiple_of(ALIGNMENT)
    }

    fn location(&self) -> Location {
        self.location
    }
}

impl Drop for HeapSlab {
    fn drop(&mut self) {
        // SAFETY: the block came from `alloc_zeroed` with this layout.
        unsafe { alloc::dealloc(std::ptr::with_exposed_provenance_mut(self.address), self.layout) }
    }
}

/// `count` packets of `capacity` bytes of ordinary memory. They say that they are on the host or,
/// if `location` is a device of the family `"sim"`, there.
///
/// # Errors
///
/// [`StreamError::BadCapacity`] or [`StreamError::OutOfMemory`], and [`StreamError::Unreachable`]
/// for any other location.
pub fn heap_packets(
    count: usize,
    capacity: usize,
    location: Location,
) -> Result<Packets, StreamError> {
    let pretended = matches!(location, Location::Device(device) if device.family == "sim");
    if location != Location::Host && !pretended {
        return Err(StreamError::Unreachable(location));
    }
    let allocate = |size: usize| {
        // Aligned by hand: only an ordinary alignment gets pages that cost nothing until used.
        let layout = Layout::array::<u8>(size.saturating_add(ALIGNMENT));
        let layout = layout.map_err(|_| StreamError::BadCapacity)?;
        // SAFETY: the layout is not empty.
        let block = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let address = block.ok_or(StreamError::OutOfMemory)?.as_ptr().expose_provenance();
        Ok(HeapSlab { address, layout, location })
    };
    // SAFETY: the block has `size` bytes after its first aligned address.
    unsafe { HeapSlab::packets(count, capacity, allocate) }
}
