//! Host functions that stand in for this project's PTX kernels, found by name.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::memory::{Memory, Place};

pub(crate) enum Ending {
    Finished,
    StillRunning,
    /// The kernel faulted on purpose, which is no violation.
    Faulted,
}

type Outcome = Result<Ending, String>;

pub(crate) struct StandIn {
    name: &'static str,
    form: Form,
}

enum Form {
    /// It takes an address and a length for this many inputs, and then the same for its output.
    Packets(usize, fn(&Memory, &[Vec<u8>], &mut [u8]) -> Outcome),
    /// It takes parameters of these sizes, and minds how many threads it has in each dimension.
    Free(&'static [usize], fn(&mut Reach<'_>, &[u64], [u64; 3]) -> Outcome),
}

#[rustfmt::skip]
static STAND_INS: [StandIn; 7] = [
    StandIn { name: "count_bytes", form: Form::Packets(1, count_bytes) },
    StandIn { name: "add_bytes", form: Form::Packets(2, add_bytes) },
    StandIn { name: "wait_at_gate", form: Form::Packets(1, wait_at_gate) },
    StandIn { name: "do_nothing", form: Form::Packets(0, |_, _, _| Ok(Ending::Finished)) },
    StandIn { name: "store_to_null", form: Form::Packets(0, |_, _, _| Ok(Ending::Faulted)) },
    StandIn { name: "sum_and_difference", form: Form::Free(&[8, 8, 8, 8, 4], sum_and_difference) },
    StandIn { name: "dense", form: Form::Free(&[8, 8, 8, 4, 4, 4, 4], dense) },
];

/// The memory that one device's kernels can use.
struct Reach<'a> {
    memory: &'a mut Memory,
    device: usize,
}

impl Reach<'_> {
    fn read<const N: usize>(&self, address: u64) -> Result<[u8; N], String> {
        self.check(address, N)?;
        Ok(self.memory.read(address, N)?.try_into().expect("as many as were asked for"))
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), String> {
        self.check(address, bytes.len())?;
        self.memory.write(address, bytes)
    }

    fn check(&self, address: u64, len: usize) -> Result<(), String> {
        match self.memory.resolve(address, len)?.0 {
            Place::Device(other) if other != self.device => Err("another device's memory".into()),
            _ if !address.is_multiple_of(len as u64) => Err("a misaligned address".into()),
            _ => Ok(()),
        }
    }
}

impl StandIn {
    pub fn named(name: &str) -> Option<&'static Self> {
        STAND_INS.iter().find(|stand_in| stand_in.name == name)
    }

    /// The size of each.
    pub fn parameters(&self) -> Vec<usize> {
        match self.form {
            Form::Packets(inputs, _) => vec![8; 2 * (inputs + 1)],
            Form::Free(sizes, _) => sizes.to_vec(),
        }
    }

    pub fn launch(
        &self,
        memory: &mut Memory,
        device: usize,
        arguments: &[u64],
        threads: [u64; 3],
    ) -> Outcome {
        let (inputs, body) = match self.form {
            Form::Packets(inputs, body) => (inputs, body),
            Form::Free(_, body) => return body(&mut Reach { memory, device }, arguments, threads),
        };
        let mut operands = Vec::new();
        for pair in arguments.chunks(2) {
            let (address, len) = (pair[0], pair[1] as usize);
            if memory.resolve(address, len)?.0 != Place::Device(device) {
                return Err(format!("{} was given memory of another place", self.name));
            }
            operands.push(memory.read(address, len)?);
        }
        let (read, output) = operands.split_at_mut(inputs);
        let ending = body(memory, read, &mut output[0])?;
        memory.write(arguments[2 * inputs], &output[0])?;
        Ok(ending)
    }
}

/// One table of 256 little-endian `u32` counts for each KiB of output, over equal shares of input.
fn count_bytes(_: &Memory, inputs: &[Vec<u8>], output: &mut [u8]) -> Outcome {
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

fn add_bytes(_: &Memory, inputs: &[Vec<u8>], output: &mut [u8]) -> Outcome {
    if inputs.iter().any(|input| input.len() < output.len()) {
        return Err("add_bytes read past the end of an input".into());
    }
    for (sum, (a, b)) in output.iter_mut().zip(inputs[0].iter().zip(&inputs[1])) {
        *sum = a.wrapping_add(*b);
    }
    Ok(Ending::Finished)
}

/// Runs until the pinned byte whose address is its input becomes non-zero.
fn wait_at_gate(memory: &Memory, inputs: &[Vec<u8>], _: &mut [u8]) -> Outcome {
    let address = inputs[0].first_chunk().ok_or("wait_at_gate has no address")?;
    let (_, gate) = memory.resolve(u64::from_le_bytes(*address), 1)?;
    // SAFETY: `resolve` found the byte live, and the host writes to it atomically.
    let gate = unsafe { AtomicU8::from_ptr(gate.cast()) };
    Ok(match gate.load(Ordering::Acquire) {
        0 => Ending::StillRunning,
        _ => Ending::Finished,
    })
}

/// A thread for each byte.
fn sum_and_difference(
    reach: &mut Reach<'_>,
    arguments: &[u64],
    [threads, ..]: [u64; 3],
) -> Outcome {
    let &[a, b, sum, difference, len] = arguments else { unreachable!("it has five parameters") };
    for index in 0..len.min(threads) {
        let ([a], [b]) = (reach.read(a + index)?, reach.read(b + index)?);
        reach.write(sum + index, &[a.wrapping_add(b)])?;
        reach.write(difference + index, &[a.wrapping_sub(b)])?;
    }
    Ok(Ending::Finished)
}

/// A thread for each output, with columns along x and rows along y.
fn dense(reach: &mut Reach<'_>, arguments: &[u64], [across, down, _]: [u64; 3]) -> Outcome {
    let &[inputs, weights, outputs, rows, depth, columns, bias] = arguments else {
        unreachable!("it has seven parameters")
    };
    for row in 0..rows.min(down) {
        for column in 0..columns.min(across) {
            let mut sum = f32::from_bits(bias as u32);
            for step in 0..depth {
                let input = f32::from_le_bytes(reach.read(inputs + 4 * (row * depth + step))?);
                let weight = f32::from_le_bytes(reach.read(weights + 4 * (column * depth + step))?);
                sum += input * weight;
            }
            reach.write(outputs + 4 * (row * columns + column), &sum.max(0.0).to_le_bytes())?;
        }
    }
    Ok(Ending::Finished)
}
