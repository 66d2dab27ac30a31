//! Pools of pinned and of device memory.

use postlude_core::stream::{Location, Packets, StreamError};
use postlude_std::backend::Slab;
use postlude_std::stream::Allocate;

use crate::CudaStream;
use crate::driver::{Code, DeviceMemory, PinnedMemory, code};
use crate::retired::{Retires, Retiring, free_retired};

struct Block<M: Retires> {
    address: usize,
    location: Location,
    _memory: Retiring<M>,
}

// SAFETY: each is made below, of a zeroed allocation that it keeps.
unsafe impl<M: Retires + Sync> Slab for Block<M> {
    fn address(&self) -> usize {
        self.address
    }

    fn location(&self) -> Location {
        self.location
    }
}

/// # Blocking
///
/// Both calls first free the pools, streams and kernels that were dropped, and the driver may wait
/// for the device to do that.
impl Allocate for CudaStream {
    fn host_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError> {
        let context = &self.watcher().context;
        let allocate = |size| {
            let memory = self.allocate(|| PinnedMemory::zeroed(context, size))?;
            let (address, location) = (memory.address(), Location::Pinned);
            Ok(Block { address, location, _memory: Retiring::new(memory, context) })
        };
        // SAFETY: it allocates the size that it is passed.
        unsafe { Block::packets(count, capacity, allocate) }
    }

    fn device_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError> {
        let context = &self.watcher().context;
        let allocate = |size| {
            let memory = self.allocate(|| DeviceMemory::zeroed(context, size))?;
            let (address, location) = (memory.address(), context.location());
            Ok(Block { address, location, _memory: Retiring::new(memory, context) })
        };
        // SAFETY: it allocates the size that it is passed.
        unsafe { Block::packets(count, capacity, allocate) }
    }
}

impl CudaStream {
    fn allocate<M>(&self, memory: impl FnOnce() -> Result<M, Code>) -> Result<M, StreamError> {
        self.watcher().admit()?;
        free_retired();
        memory().map_err(|refusal| match refusal {
            Code(code::OUT_OF_MEMORY) => StreamError::OutOfMemory,
            // Here it may be only a refusal by another device, such as a network card. If it has
            // ruined the context, the next operation hears it too.
            Code(code::EXTERNAL_DEVICE) => StreamError::Driver(code::EXTERNAL_DEVICE),
            other => self.watcher().refusal(other),
        })
    }
}
