//! Host functions that stand in for this project's PTX kernels, found by name.
//!
//! Each takes an address and a length for every input, then the same for its output.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::memory::{Memory, Place};

pub(crate) enum Ending {
    Finished,
    StillRunning,
    /// The kernel faulted on purpose, which is no violation.
    Faulted,
}

type Body = fn(&Memory, &[Vec<u8>], &mut [u8]) -> Result<Ending, String>;

pub(crate) struct StandIn {
    name: &'static str,
    inputs: usize,
    body: Body,
}

#[rustfmt::skip]
static STAND_INS: [StandIn; 5] = [
    StandIn { name: "count_bytes", inputs: 1, body: count_bytes },
    StandIn { name: "add_bytes", inputs: 2, body: add_bytes },
    StandIn { name: "wait_at_gate", inputs: 1, body: wait_at_gate },
    StandIn { name: "do_nothing", inputs: 0, body: |_, _, _| Ok(Ending::Finished) },
    StandIn { name: "store_to_null", inputs: 0, body: |_, _, _| Ok(Ending::Faulted) },
];

impl StandIn {
    pub fn named(name: &str) -> Option<&'static Self> {
        STAND_INS.iter().find(|stand_in| stand_in.name == name)
    }

    pub fn parameters(&self) -> usize {
        2 * (self.inputs + 1)
    }

    pub fn launch(
        &self,
        memory: &mut Memory,
        device: usize,
        arguments: &[u64],
    ) -> Result<Ending, String> {
        let mut operands = Vec::new();
        for pair in arguments.chunks(2) {
            let (address, len) = (pair[0], pair[1] as usize);
            if memory.resolve(address, len)?.0 != Place::Device(device) {
                return Err(format!("{} was given memory of another place", self.name));
            }
            operands.push(memory.read(address, len)?);
        }
        let (inputs, output) = operands.split_at_mut(self.inputs);
        let ending = (self.body)(memory, inputs, &mut output[0])?;
        memory.write(arguments[2 * self.inputs], &output[0])?;
        Ok(ending)
    }
}

/// One table of 256 little-endian `u32` counts for each KiB of output, over equal shares of input.
fn count_bytes(_: &Memory, inputs: &[Vec<u8>], output: &mut [u8]) -> Result<Ending, String> {
    let tables = output.len() / 1024;
    if tables == 0 {
        return Err("count_bytes has no room for a table".into());
    }
    let mut shares = inputs[0].chunks(inputs[0].len().div_ceil(tables).max(1));
    for table in output.chunks_exact_mut(1024) {
        let mut counts = [0u32; 256];
        for &byte in shares.next().unwrap_or_default() {
            counts[usize::from(byte)] += 1;
        }
        table.copy_from_slice(counts.map(u32::to_le_bytes).as_flattened());
    }
    Ok(Ending::Finished)
}

fn add_bytes(_: &Memory, inputs: &[Vec<u8>], output: &mut [u8]) -> Result<Ending, String> {
    if inputs.iter().any(|input| input.len() < output.len()) {
        return Err("add_bytes read past the end of an input".into());
    }
    for (sum, (a, b)) in output.iter_mut().zip(inputs[0].iter().zip(&inputs[1])) {
        *sum = a.wrapping_add(*b);
    }
    Ok(Ending::Finished)
}

/// Runs until the pinned byte whose address is its input becomes non-zero.
fn wait_at_gate(memory: &Memory, inputs: &[Vec<u8>], _: &mut [u8]) -> Result<Ending, String> {
    let address = inputs[0].first_chunk().ok_or("wait_at_gate has no address")?;
    let (_, gate) = memory.resolve(u64::from_le_bytes(*address), 1)?;
    // SAFETY: `resolve` found the byte live, and the host writes to it atomically.
    let gate = unsafe { AtomicU8::from_ptr(gate.cast()) };
    Ok(match gate.load(Ordering::Acquire) {
        0 => Ending::StillRunning,
        _ => Ending::Finished,
    })
}
