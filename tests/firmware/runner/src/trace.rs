//! Turns QEMU's log into what the CPU did.

use anyhow::Result;

use crate::image::Image;
use crate::instruction::Instruction;
use crate::qemu::Machine;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Executed { address: u32, instruction: Instruction, masked: bool },
    Interrupted,
    Resumed,
}

/// Runs the program, and hands over each event in order.
pub fn follow(machine: &Machine, image: &Image, on_event: impl FnMut(Event) + Send) -> Result<()> {
    let mut reader = Reader::new(|address| image.instruction_at(address), on_event);
    machine.trace(|line| reader.read(line))
}

struct Reader<D, E> {
    decode: D,
    on_event: E,
    /// QEMU logs an instruction before it runs it, and says afterwards if it did not.
    announced: Option<u32>,
    /// How many critical sections the CPU is inside.
    depth: u32,
}

impl<D: Fn(u32) -> Instruction, E: FnMut(Event)> Reader<D, E> {
    fn new(decode: D, on_event: E) -> Self {
        Self { decode, on_event, announced: None, depth: 0 }
    }

    fn read(&mut self, line: &str) {
        if line.starts_with("Stopped execution") || line.starts_with("cpu_io_recompile") {
            self.announced = None;
            return;
        }
        if let Some(address) = self.announced.take() {
            self.execute(address);
        }
        if line.starts_with("Trace") {
            let address = line.split('/').nth(1);
            self.announced = address.and_then(|hex| u32::from_str_radix(hex, 16).ok());
        } else if line.starts_with("...taking pending") {
            (self.on_event)(Event::Interrupted);
        } else if line.starts_with("Exception return") {
            (self.on_event)(Event::Resumed);
        } else if line.starts_with("riscv_cpu_do_interrupt") && line.contains("async:1") {
            self.depth = 1;
            (self.on_event)(Event::Interrupted);
        }
    }

    fn execute(&mut self, address: u32) {
        let instruction = (self.decode)(address);
        (self.on_event)(Event::Executed { address, instruction, masked: self.depth > 0 });
        match instruction {
            Instruction::Mask => self.depth += 1,
            Instruction::Restore => self.depth = self.depth.saturating_sub(1),
            Instruction::Unmask => self.depth = 0,
            Instruction::TrapReturn => {
                self.depth = 0;
                (self.on_event)(Event::Resumed);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Instruction::*;
    use super::*;

    /// The address of each instruction executed, and whether it was masked.
    fn steps(program: &[Instruction], log: &[&str]) -> Vec<(u32, bool)> {
        let mut steps = Vec::new();
        let mut reader = Reader::new(
            |address| program[address as usize],
            |event| {
                if let Event::Executed { address, masked, .. } = event {
                    steps.push((address, masked));
                }
            },
        );
        for line in log.iter().chain(&[""]) {
            match line.parse::<u32>() {
                Ok(address) => reader.read(&format!("Trace 0: 0x7f00 [0/{address:08x}/0/0] f")),
                Err(_) => reader.read(line),
            }
        }
        steps
    }

    #[test]
    fn an_instruction_that_was_taken_back_counts_once() {
        let log =
            ["0", "Stopped execution of TB chain", "0", "1", "cpu_io_recompile: rewound", "1"];
        assert_eq!(steps(&[Other; 2], &log), [(0, false), (1, false)]);
    }

    #[test]
    fn only_the_outer_critical_section_unmasks() {
        let steps = steps(&[Mask, Mask, Restore, Restore, Other], &["0", "1", "2", "3", "4"]);
        assert_eq!(steps, [(0, false), (1, true), (2, true), (3, true), (4, false)]);
    }
}
