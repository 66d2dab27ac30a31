//! How much of each path the storm interrupted.
//!
//! A short traced run finds the instructions that each path executes with interrupts unmasked. A
//! path is a function of the module `paths`, with all that it calls. A long run, too long to trace,
//! then prints the addresses that it interrupted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use crate::image::Image;
use crate::instruction::Instruction;
use crate::qemu::Machine;
use crate::trace::{self, Event};

const TRACED_ROUNDS: u32 = 450;
const LEAST_PERCENT: usize = 90;

pub fn report(mut machine: Machine) -> Result<()> {
    let image = Image::read(&machine.program)?;

    let mut interrupted = BTreeSet::new();
    machine.run(|line| match line.strip_prefix("interrupted 0x") {
        Some(hex) => interrupted.extend(u32::from_str_radix(hex, 16)),
        None => println!("{line}"),
    })?;

    machine.argument = TRACED_ROUNDS;
    let mut survey = Survey::new(&image);
    trace::follow(&machine, &image, |event| survey.note(event))?;

    for name in image.functions.iter().filter_map(|function| path_name(&function.name)) {
        ensure!(survey.unmasked.contains_key(name), "the storm never took the path {name}");
    }
    for (name, addresses) in &survey.unmasked {
        let (hit, all) = (addresses.intersection(&interrupted).count(), addresses.len());
        let percent = 100 * hit / all;
        println!("{name}: {hit} of {all} unmasked instructions interrupted ({percent}%)");
        let missed: Vec<_> = addresses.difference(&interrupted).collect();
        ensure!(percent >= LEAST_PERCENT, "{name} was never interrupted at {missed:x?}");
    }
    ensure!(!survey.unmasked.is_empty(), "the program has no module `paths`");
    Ok(())
}

fn path_name(function: &str) -> Option<&str> {
    function.split_once("::paths::").map(|(_, name)| name).filter(|name| !name.contains([':', '>']))
}

/// Thread mode or an interrupt handler.
#[derive(Default)]
struct Level<'a> {
    path: Option<&'a str>,
    /// Where each open call returns to, and the path that it was made on.
    calls: Vec<(u32, Option<&'a str>)>,
}

struct Survey<'a> {
    image: &'a Image,
    running: Level<'a>,
    preempted: Vec<Level<'a>>,
    unmasked: BTreeMap<&'a str, BTreeSet<u32>>,
}

impl<'a> Survey<'a> {
    fn new(image: &'a Image) -> Self {
        Self { image, running: Level::default(), preempted: Vec::new(), unmasked: BTreeMap::new() }
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::Interrupted => self.preempted.push(std::mem::take(&mut self.running)),
            Event::Resumed => self.running = self.preempted.pop().unwrap_or_default(),
            Event::Executed { address, instruction, masked } => {
                let level = &mut self.running;
                if let Some((_, path)) = level.calls.pop_if(|(back, _)| *back == address) {
                    level.path = path;
                }
                let function = self.image.function_at(address);
                level.path = function.and_then(|function| path_name(&function.name)).or(level.path);
                if let Instruction::Call(length) = instruction {
                    level.calls.push((address + length, level.path));
                }
                if let Some(path) = level.path.filter(|_| !masked) {
                    self.unmasked.entry(path).or_default().insert(address);
                }
            }
        }
    }
}
