//! Measures the programs of `tests/footprint`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::budget;
use crate::image::Image;
use crate::instruction::Instruction;
use crate::qemu::{Board, Machine};
use crate::trace::{self, Event};

const BURST: u32 = 16;

/// These have many handlers and timers, to show how long interrupts stay masked, and no row.
const CROWD: &str = "crowd";

const PROGRAMS: [(&str, &[&str]); 6] = [
    ("one-type", &["postlude", "embassy", "rtic", "deque"]),
    ("four-types", &["postlude", "embassy"]),
    ("timer", &["postlude", "embassy"]),
    ("everything-on", &["postlude"]),
    ("crowd", &["postlude"]),
    ("crowd-everything-on", &["postlude"]),
];

/// What one program costs.
pub struct Figures {
    /// Bytes more than the empty program has.
    pub flash: u32,
    pub ram: u32,
    /// Instructions from sleep to sleep for one message.
    pub single: u32,
    /// The same for a burst, divided among its messages.
    pub burst: u32,
    /// The same for a timer's tick, if there is a timer.
    pub tick: u32,
    /// The longest run of masked instructions in any wake-up for messages alone.
    pub masked: u32,
    /// The same in any wake-up in which the alarm rang.
    pub masked_tick: u32,
    /// Whether anything in it can panic or format.
    pub panics: bool,
}

/// The figures of each program and contender.
pub type Table = BTreeMap<(&'static str, &'static str), Figures>;

/// Prints the figures of every program, and fails if any of postlude's is over its budget.
pub fn report(directory: &Path, budget: &Path) -> Result<()> {
    let empty = Image::read(&directory.join("empty"))?;
    let mut table = Table::new();
    for (program, contenders) in PROGRAMS {
        for &contender in contenders {
            let path = directory.join(format!("{program}-{contender}"));
            let figures =
                measure(&path, &empty).with_context(|| format!("{program}, {contender}"))?;
            let Figures { flash, ram, single, burst, tick, masked, masked_tick, panics } = figures;
            let row = format!("{program}\t{contender}\t{flash}\t{ram}\t{single}\t{burst}");
            if program.starts_with(CROWD) {
                eprintln!("# {row}");
            } else {
                println!("{row}");
            }
            let can = if panics { "can" } else { "cannot" };
            eprintln!(
                "# {program} {contender}: masked {masked}, tick {tick}, masked-tick {masked_tick}, {can} panic"
            );
            table.insert((program, contender), figures);
        }
    }
    budget::check(&table, budget)
}

/// What happened between two sleeps.
#[derive(Default)]
struct WakeUp {
    instructions: u32,
    messages: u32,
    ticks: u32,
    alarmed: bool,
    longest_masked: u32,
}

fn measure(path: &Path, empty: &Image) -> Result<Figures> {
    // QEMU does not sleep in `wfe`, so embassy would spin. `wfi` has the same size and count.
    let sleeping = path.with_extension("wfi");
    fs::write(&sleeping, Image::read(path)?.with_wfi_for_wfe("embassy_executor::"))?;
    let image = Image::read(&sleeping)?;
    let wake_ups = wake_ups(&image, Machine { shift: 0, ..Machine::new(Board::Mps2, sleeping) })?;

    // The median, as the first wake-up can include the rest of the start-up.
    let typical = |messages, ticks| {
        let alike = wake_ups.iter().filter(|wake| (wake.messages, wake.ticks) == (messages, ticks));
        let mut counts: Vec<_> = alike.map(|wake| wake.instructions).collect();
        counts.sort_unstable();
        counts.get(counts.len() / 2).copied()
    };
    let longest_masked = |with_alarm| {
        let alike = wake_ups.iter().filter(|wake| wake.alarmed == with_alarm);
        alike.map(|wake| wake.longest_masked).max().unwrap_or(0)
    };
    let is_machinery = |name: &str| name == "panicked" || name.contains("core::fmt");
    Ok(Figures {
        flash: image.flash - empty.flash,
        ram: image.ram - empty.ram,
        single: typical(1, 0).context("no message came alone")?,
        burst: typical(BURST, 0).context("no burst came")?.div_ceil(BURST),
        tick: typical(0, 1).unwrap_or(0),
        masked: longest_masked(false),
        masked_tick: longest_masked(true),
        panics: image.functions.iter().any(|function| is_machinery(&function.name)),
    })
}

fn wake_ups(image: &Image, machine: Machine) -> Result<Vec<WakeUp>> {
    let entry = |name| image.function_named(name).map(|function| function.addresses.start);
    let (consume, tick, alarm) = (entry("consume"), entry("tick"), entry("Alarm"));
    let (mut all, mut current, mut stretch) = (Vec::new(), WakeUp::default(), 0);
    trace::follow(&machine, image, |event| {
        let Event::Executed { address, instruction, masked } = event else {
            return;
        };
        current.instructions += 1;
        current.messages += u32::from(Some(address) == consume);
        current.ticks += u32::from(Some(address) == tick);
        current.alarmed |= Some(address) == alarm;
        stretch = if masked { stretch + 1 } else { 0 };
        current.longest_masked = current.longest_masked.max(stretch);
        if instruction == Instruction::Sleep {
            // A pending interrupt ends the sleep, so the stretch before it does not delay that one.
            stretch = 0;
            all.push(std::mem::take(&mut current));
        }
    })?;
    ensure!(!all.is_empty(), "the program never slept");
    // Before the first sleep comes the start-up.
    Ok(all.split_off(1))
}
