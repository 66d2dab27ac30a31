//! Allocations and copies.

use super::{Out, give};
use crate::code;
use crate::machine::{Answer, Handle, Machine};
use crate::memory::Place;
use crate::schedule::Operation;

const PORTABLE: u32 = 1;
const WRITE_COMBINED: u32 = 4;

entry_points! {
    fn cuMemAlloc_v2(machine, address: Out<u64>, len: usize) {
        let place = Place::Device(machine.current()?);
        give(address, allocate(machine, place, len)?)
    }

    fn cuMemHostAlloc(machine, address: Out<u64>, len: usize, flags: u32) {
        machine.current()?;
        if flags & (PORTABLE | WRITE_COMBINED) != PORTABLE {
            return machine.violate(code::INVALID_VALUE, "pinned memory of the wrong kind");
        }
        give(address, allocate(machine, Place::Pinned, len)?)
    }

    // The real ones may synchronise first. These do not, so work still queued is caught.
    fn cuMemFree_v2(machine, address: u64) {
        let place = Place::Device(machine.current()?);
        free(machine, address, place)
    }

    fn cuMemFreeHost(machine, address: u64) {
        machine.current()?;
        free(machine, address, Place::Pinned)
    }

    fn cuMemsetD8Async(machine, to: u64, byte: u8, len: usize, stream: Handle) {
        let stream = machine.stream(stream)?;
        let here = Place::Device(machine.current()?);
        expect(machine, to, len, here)?;
        machine.enqueue(stream, Operation::Fill { to, byte, len });
        Ok(())
    }

    fn cuMemcpyHtoDAsync_v2(machine, to: u64, from: u64, len: usize, stream: Handle) {
        let here = Place::Device(machine.current()?);
        copy(machine, (to, here), (from, Place::Pinned), len, stream)
    }

    fn cuMemcpyDtoHAsync_v2(machine, to: u64, from: u64, len: usize, stream: Handle) {
        let here = Place::Device(machine.current()?);
        copy(machine, (to, Place::Pinned), (from, here), len, stream)
    }

    fn cuMemcpyDtoDAsync_v2(machine, to: u64, from: u64, len: usize, stream: Handle) {
        let here = Place::Device(machine.current()?);
        copy(machine, (to, here), (from, here), len, stream)
    }

    fn cuMemcpyPeerAsync(
        machine, to: u64, to_context: Handle, from: u64, from_context: Handle, len: usize,
        stream: Handle
    ) {
        let device = machine.current()?;
        if !machine.contexts[device].reaches_peer {
            return machine.violate(code::INVALID_VALUE, "a peer copy without peer access");
        }
        let to = (to, Place::Device(machine.context(to_context)?));
        let from = (from, Place::Device(machine.context(from_context)?));
        copy(machine, to, from, len, stream)
    }
}

fn allocate(machine: &mut Machine, place: Place, len: usize) -> Answer<u64> {
    if len == 0 {
        return Err(code::INVALID_VALUE);
    }
    machine.memory.allocate(place, len).ok_or(code::OUT_OF_MEMORY)
}

fn free(machine: &mut Machine, address: u64, place: Place) -> Answer {
    let freed = machine.memory.free(address, place);
    freed.or_else(|rule| machine.violate(code::INVALID_VALUE, rule))
}

fn expect(machine: &mut Machine, address: u64, len: usize, place: Place) -> Answer {
    let rule = match machine.memory.resolve(address, len) {
        Ok((found, _)) if found == place => return Ok(()),
        Ok((found, _)) => format!("memory in {found:?} was passed as {place:?}"),
        Err(rule) => rule,
    };
    machine.violate(code::INVALID_VALUE, rule)
}

fn copy(
    machine: &mut Machine,
    (to, to_place): (u64, Place),
    (from, from_place): (u64, Place),
    len: usize,
    stream: Handle,
) -> Answer {
    let stream = machine.stream(stream)?;
    expect(machine, to, len, to_place)?;
    expect(machine, from, len, from_place)?;
    machine.enqueue(stream, Operation::Copy { to, from, len });
    Ok(())
}
