//! Device and pinned allocations, with every access checked.

use std::collections::BTreeMap;
use std::ptr;

/// What each device has, and what can be pinned.
const LIMIT: usize = 256 << 20;
/// Not a valid host address, so a host access to device memory crashes at once.
const FIRST_DEVICE_ADDRESS: u64 = 0x0d00_0000_0000_0000;
/// What new memory holds, so that nobody relies on zeroes.
const JUNK: u8 = 0xa5;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Place {
    Pinned,
    Device(usize),
}

struct Allocation {
    place: Place,
    /// Raw, since the host writes to pinned memory behind our back.
    bytes: *mut [u8],
    freed: bool,
}

// SAFETY: an allocation owns its bytes, which belong to no thread.
unsafe impl Send for Allocation {}

pub(crate) struct Memory {
    allocations: BTreeMap<u64, Allocation>,
    next_device_address: u64,
}

impl Memory {
    pub fn new() -> Self {
        Self { allocations: BTreeMap::new(), next_device_address: FIRST_DEVICE_ADDRESS }
    }

    /// Forgets every allocation. Pinned memory that was never freed may still be in use, and stays.
    pub fn restarted(self) -> Self {
        for allocation in self.allocations.into_values() {
            if allocation.freed || allocation.place != Place::Pinned {
                // SAFETY: it came from `Box::into_raw`, and the only record of it is going.
                drop(unsafe { Box::from_raw(allocation.bytes) });
            }
        }
        Self { allocations: BTreeMap::new(), next_device_address: self.next_device_address }
    }

    pub fn allocate(&mut self, place: Place, len: usize) -> Option<u64> {
        let here = self.allocations.values();
        let here = here.filter(|other| other.place == place && !other.freed);
        if len > LIMIT - here.map(|other| other.bytes.len()).sum::<usize>() {
            return None;
        }
        let bytes = Box::into_raw(vec![JUNK; len].into_boxed_slice());
        let address = match place {
            Place::Pinned => bytes.expose_provenance() as u64,
            Place::Device(_) => self.next_device_address,
        };
        // The gap keeps an overrun from landing in a neighbour.
        self.next_device_address += len.next_multiple_of(512) as u64 + 4096;
        let freed = false;
        self.allocations.insert(address, Allocation { place, bytes, freed });
        Some(address)
    }

    /// Keeps the bytes, so that the address is not issued again and a later use is recognised.
    pub fn free(&mut self, address: u64, place: Place) -> Result<(), String> {
        match self.allocations.get_mut(&address) {
            Some(allocation) if allocation.place == place && !allocation.freed => {
                allocation.freed = true;
                Ok(())
            }
            _ => Err(format!("a free of {address:#x}, which is not live in {place:?}")),
        }
    }

    pub fn live(&self) -> usize {
        self.allocations.values().filter(|a| !a.freed).count()
    }

    /// Where `len` bytes at `address` are, if they lie within one live allocation.
    pub fn resolve(&self, address: u64, len: usize) -> Result<(Place, *mut [u8]), String> {
        let before = self.allocations.range(..=address).next_back();
        let within = before.filter(|(start, a)| address - **start < a.bytes.len() as u64);
        let Some((start, allocation)) = within else {
            return Err(format!("{address:#x} is pageable or unallocated memory"));
        };
        let offset = (address - start) as usize;
        if allocation.freed {
            return Err(format!("use after free at {address:#x}"));
        }
        if len > allocation.bytes.len() - offset {
            return Err(format!("{len} bytes at {address:#x} are out of bounds"));
        }
        let first = allocation.bytes.cast::<u8>().wrapping_add(offset);
        Ok((allocation.place, ptr::slice_from_raw_parts_mut(first, len)))
    }

    pub fn read(&self, address: u64, len: usize) -> Result<Vec<u8>, String> {
        let (_, bytes) = self.resolve(address, len)?;
        // SAFETY: `resolve` checked the range against a live allocation.
        Ok(unsafe { &*bytes }.to_vec())
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Result<(), String> {
        let (_, bytes) = self.resolve(address, data.len())?;
        // SAFETY: `resolve` checked the range against a live allocation.
        unsafe { &mut *bytes }.copy_from_slice(data);
        Ok(())
    }
}
