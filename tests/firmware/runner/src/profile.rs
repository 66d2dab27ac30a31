//! Where the instructions of one program of `tests/footprint` go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::image::Image;
use crate::programs::Program;
use crate::recording::{Recording, Step, longest_masked};

/// Prints each function's share of what the figures count, and with `addresses` each instruction.
pub fn report(directory: &Path, program: Program, contender: &str, addresses: bool) -> Result<()> {
    ensure!(program.contenders().any(|known| known == contender), "{contender} has no {program}");
    let recording = Recording::make(directory, program, contender)?;
    println!("{}", program.path(directory, contender).display());
    let parts = [
        ("a single message", recording.typical(1, 0)),
        ("a tick", recording.typical(0, 1)),
        ("the longest masked stretch", Some(longest_masked(&recording.wake_ups))),
        ("the longest masked stretch at start-up", Some(longest_masked([&recording.start_up]))),
        ("the longest re-arming", recording.longest_rearm()),
    ];
    for (title, steps) in parts {
        let Some(steps) = steps else { continue };
        println!("\n{title}: {} instructions", steps.len());
        print_shares(&recording.image, steps);
        if addresses {
            print_addresses(&recording.image, steps);
        }
    }
    Ok(())
}

fn function<'a>(image: &'a Image, step: &Step) -> &'a str {
    image.function_at(step.address).map_or("?", |function| &function.name)
}

fn print_shares(image: &Image, steps: &[Step]) {
    let mut counts = BTreeMap::<_, usize>::new();
    for step in steps {
        *counts.entry(function(image, step)).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    for (name, count) in counts {
        println!("{count:6}  {name}");
    }
}

fn print_addresses(image: &Image, steps: &[Step]) {
    println!("  in order:");
    for run in steps.chunk_by(|one, next| function(image, one) == function(image, next)) {
        let addresses: Vec<_> = run.iter().map(|step| format!("{:x}", step.address)).collect();
        println!("    {}: {}", function(image, &run[0]), addresses.join(" "));
    }
}
