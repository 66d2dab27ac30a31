//! Every instruction that a program of `tests/footprint` executed, cut at its sleeps.

use std::fs;
use std::mem;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::image::Image;
use crate::instruction::Instruction;
use crate::programs::Program;
use crate::qemu::Machine;
use crate::trace::{self, Event};

/// 64 ns an instruction, which keeps the trace of a program that never sleeps to a million lines.
const SPINNING_SHIFT: u32 = 6;

/// One instruction that was executed.
#[derive(Clone, Copy)]
pub struct Step {
    pub address: u32,
    instruction: Instruction,
    masked: bool,
    in_interrupt: bool,
}

pub struct Recording {
    pub image: Image,
    /// What came before the first sleep.
    pub start_up: Vec<Step>,
    /// What came after each sleep, up to the next or the end.
    pub wake_ups: Vec<Vec<Step>>,
}

impl Recording {
    /// Runs `contender`'s version of `program`.
    ///
    /// QEMU does not sleep in `wfe`, so embassy spins. `wfi` has the same size and count, and takes
    /// its place, unless a task wakes another: `wfi` would sleep through the `sev`. Then the
    /// program does spin, and the polls that a real CPU would have slept through are left out.
    pub fn make(directory: &Path, program: Program, contender: &str) -> Result<Self> {
        let path = program.path(directory, contender);
        let (image, mut wake_ups);
        if program.tasks_wake_each_other(contender) {
            image = Image::read(&path)?;
            let machine = Machine { shift: SPINNING_SHIFT, ..Machine::new(program.board, path) };
            wake_ups = cut_at_empty_polls(&steps(&machine, &image)?);
        } else {
            let sleeping = path.with_extension("wfi");
            fs::write(&sleeping, Image::read(&path)?.with_wfi_for_wfe("embassy_executor::"))?;
            image = Image::read(&sleeping)?;
            let machine = Machine { shift: 0, ..Machine::new(program.board, sleeping) };
            wake_ups = cut_at_sleeps(&steps(&machine, &image)?);
        }
        ensure!(wake_ups.len() > 1, "the program never slept");
        Ok(Self { image, start_up: wake_ups.remove(0), wake_ups })
    }

    /// How often `steps` enter the function called `name`.
    pub fn entries(&self, name: &str, steps: &[Step]) -> usize {
        let entry = self.entry(name);
        steps.iter().filter(|step| Some(step.address) == entry).count()
    }

    /// Of the wake-ups that handled so many messages and ticks, the one of median length. The first
    /// can include the rest of the start-up.
    pub fn typical(&self, messages: usize, ticks: usize) -> Option<&[Step]> {
        let mut alike: Vec<_> = self.wake_ups.iter().map(Vec::as_slice).collect();
        alike.retain(|steps| {
            (self.entries("consume", steps), self.entries("tick", steps)) == (messages, ticks)
        });
        alike.sort_by_key(|steps| steps.len());
        alike.get(alike.len() / 2).copied()
    }

    /// The longest call of the function `rearm`, from its first instruction to its return.
    pub fn longest_rearm(&self) -> Option<&[Step]> {
        let entry = self.entry("rearm")?;
        self.wake_ups.iter().flat_map(|steps| calls(entry, steps)).max_by_key(|call| call.len())
    }

    fn entry(&self, name: &str) -> Option<u32> {
        self.image.function_named(name).map(|function| function.addresses.start)
    }
}

/// The longest run of masked instructions within any one of `wake_ups`. A pending interrupt ends a
/// sleep, so what was masked before the sleep does not delay it.
pub fn longest_masked<'a>(wake_ups: impl IntoIterator<Item = &'a Vec<Step>>) -> &'a [Step] {
    let stretches = wake_ups.into_iter().flat_map(|steps| steps.split(|step| !step.masked));
    stretches.max_by_key(|stretch| stretch.len()).unwrap_or_default()
}

fn steps(machine: &Machine, image: &Image) -> Result<Vec<Step>> {
    let (mut steps, mut nesting) = (Vec::new(), 0);
    trace::follow(machine, image, |event| match event {
        Event::Interrupted => nesting += 1,
        Event::Resumed => nesting -= 1,
        Event::Executed { address, instruction, masked } => {
            steps.push(Step { address, instruction, masked, in_interrupt: nesting > 0 });
        }
    })?;
    Ok(steps)
}

fn cut_at_sleeps(steps: &[Step]) -> Vec<Vec<Step>> {
    steps.split_inclusive(|step| step.instruction == Instruction::Sleep).map(Vec::from).collect()
}

/// Cuts the trace of a loop that polls between `wfe`s that do not sleep. Its shortest poll is one
/// that finds no work. Such polls are dropped, but not the interrupts that arrived during them.
fn cut_at_empty_polls(steps: &[Step]) -> Vec<Vec<Step>> {
    let is_wfe = |step: &Step| step.instruction == Instruction::WaitForEvent;
    let polls = || steps.split_inclusive(is_wfe).filter(|poll| poll.last().is_some_and(is_wfe));
    let own_length = |poll: &[Step]| poll.iter().filter(|step| !step.in_interrupt).count();
    let empty = polls().map(own_length).min().unwrap_or(0);

    let (mut all, mut current) = (Vec::new(), Vec::new());
    for poll in polls() {
        if own_length(poll) > empty {
            current.extend(poll);
        } else if poll.len() > empty {
            current.extend(poll.iter().filter(|step| step.in_interrupt));
        } else if !current.is_empty() {
            all.push(mem::take(&mut current));
        }
    }
    all
}

/// Each call of the function at `entry` that returned within `steps`.
fn calls(entry: u32, steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    (1..steps.len()).filter(move |&index| steps[index].address == entry).filter_map(|index| {
        let (caller, rest) = (steps[index - 1], &steps[index..]);
        let Instruction::Call(length) = caller.instruction else { return None };
        Some(&rest[..rest.iter().position(|step| step.address == caller.address + length)?])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A step for each letter: `e` is `wfe`, `i` is in an interrupt, `m` is masked, `c` is a call.
    fn parse(letters: &str) -> Vec<Step> {
        let step = |letter| Step {
            address: u32::from(letter),
            instruction: match letter {
                'e' => Instruction::WaitForEvent,
                'c' => Instruction::Call(1),
                _ => Instruction::Other,
            },
            masked: letter == 'm',
            in_interrupt: letter == 'i',
        };
        letters.chars().filter(|&letter| letter != ' ').map(step).collect()
    }

    fn letters(steps: &[Step]) -> String {
        steps.iter().filter_map(|step| char::from_u32(step.address)).collect()
    }

    #[test]
    fn a_spinning_wake_up_is_as_long_wherever_its_interrupt_falls() {
        let steps = parse("ppe piipwwe ppwe ppe ppe ppiie ppwwe ppwe ppe p");
        let wake_ups: Vec<_> = cut_at_empty_polls(&steps).iter().map(|all| letters(all)).collect();
        assert_eq!(wake_ups, ["piipwweppwe", "iippwweppwe"]);
    }

    #[test]
    fn a_sleep_ends_a_masked_stretch() {
        assert_eq!(longest_masked(&[parse("mmm x mm"), parse("mm x m")]).len(), 3);
    }

    #[test]
    fn a_call_lasts_until_the_instruction_after_it() {
        let steps = parse("a c rst d c rt d");
        assert_eq!(calls('r'.into(), &steps).map(letters).collect::<Vec<_>>(), ["rst", "rt"]);
    }
}
