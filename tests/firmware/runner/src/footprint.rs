//! Measures the programs of `tests/footprint`.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::budget::{self, Budget};
use crate::image::Image;
use crate::programs::{EMBASSY, POSTLUDE, Program};
use crate::recording::{Recording, longest_masked};

const BURST: usize = 16;

/// What one program costs. A figure is `None` if the program never did what it measures.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// Bytes more than the empty program has.
    pub flash: usize,
    pub ram: usize,
    /// Instructions from sleep to sleep for one message.
    pub single: Option<usize>,
    /// The same for a burst, divided among its messages.
    pub burst: Option<usize>,
    /// The same for a timer's tick.
    pub tick: Option<usize>,
    /// The longest run of masked instructions in any wake-up.
    pub masked: usize,
    /// The same in the wake-ups in which the alarm did not ring.
    pub masked_for_messages: usize,
    /// The same before the first sleep.
    pub masked_at_start: usize,
    /// The most instructions that re-arming a timer took.
    pub rearm: Option<usize>,
    /// Whether anything in it can panic or format.
    pub panics: bool,
}

/// Prints the figures of `programs`, and then fails if any of postlude's is over its budget.
pub fn report(directory: &Path, budget: &Path, programs: &[Program]) -> Result<()> {
    let budget = Budget::read(budget)?;
    let mut faults = Vec::new();
    for &program in programs {
        let (mut ours, mut embassy) = (None, None);
        for contender in program.contenders() {
            match measure(directory, program, contender) {
                Ok(figures) => {
                    print(program, contender, &figures);
                    match contender {
                        POSTLUDE => ours = Some(figures),
                        EMBASSY => embassy = Some(figures),
                        _ => {}
                    }
                }
                Err(error) => faults.push(format!("{program}, {contender}: {error:#}")),
            }
        }
        if let Some(ours) = ours {
            let mut found = budget.faults(&program.to_string(), &ours);
            found.extend(budget::fixed_faults(program, &ours));
            found.extend(embassy.iter().flat_map(|peer| budget::peer_faults(program, &ours, peer)));
            faults.extend(found.iter().map(|fault| format!("{program}: {fault}")));
        }
    }
    ensure!(faults.is_empty(), "over budget\n{}", faults.join("\n"));
    Ok(())
}

fn print(program: Program, contender: &str, figures: &Figures) {
    let Figures { flash, ram, masked, masked_for_messages, masked_at_start, .. } = figures;
    let [single, burst, tick] = [figures.single, figures.burst, figures.tick]
        .map(|figure| figure.map_or_else(|| "-".into(), |figure| figure.to_string()));
    let row =
        format!("{program}\t{contender}\t{flash}\t{ram}\t{single}\t{burst}\t{tick}\t{masked}");
    // The table is of programs that do the common work.
    if figures.single.is_some() {
        println!("{row}")
    } else {
        eprintln!("# {row}")
    }

    let rearm = figures.rearm.map(|rearm| format!("rearm {rearm}, ")).unwrap_or_default();
    let can = if figures.panics { "can" } else { "cannot" };
    eprintln!(
        "# {program} {contender}: {rearm}masked {masked_for_messages} with no alarm and \
         {masked_at_start} at start-up, {can} panic"
    );
}

fn measure(directory: &Path, program: Program, contender: &str) -> Result<Figures> {
    let empty = Image::read(&program.path(directory, contender).with_file_name("empty"))?;
    let recording = Recording::make(directory, program, contender)?;
    let Recording { image, start_up, wake_ups } = &recording;
    let typical = |messages, ticks| recording.typical(messages, ticks).map(<[_]>::len);
    let with_no_alarm = wake_ups.iter().filter(|steps| recording.entries("Alarm", steps) == 0);
    let is_machinery = |name: &str| name == "panicked" || name.contains("core::fmt");
    Ok(Figures {
        flash: (image.flash - empty.flash) as usize,
        ram: (image.ram - empty.ram) as usize,
        single: typical(1, 0),
        burst: typical(BURST, 0).map(|instructions| instructions.div_ceil(BURST)),
        tick: typical(0, 1),
        masked: longest_masked(wake_ups).len(),
        masked_for_messages: longest_masked(with_no_alarm).len(),
        masked_at_start: longest_masked([start_up]).len(),
        rearm: recording.longest_rearm().map(<[_]>::len),
        panics: image.functions.iter().any(|function| is_machinery(&function.name)),
    })
}
