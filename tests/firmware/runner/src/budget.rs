//! What postlude's figures may not exceed: embassy's, the fixed limits, and their recorded values.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::footprint::{Figures, Table};

/// The programs in which postlude must match embassy.
const CONTESTS: [&str; 2] = ["one-type", "four-types"];
const MOST_MASKED: u32 = 80;

/// Fails with every figure that is over its limit.
pub fn check(table: &Table, recorded: &Path) -> Result<()> {
    let recorded = fs::read_to_string(recorded).with_context(|| recorded.display().to_string())?;
    let mut faults = Vec::new();
    for (&(program, _), ours) in table.iter().filter(|((_, who), _)| *who == "postlude") {
        let mut limits = recorded_limits(&recorded, program, ours)?;
        limits.push(("masked, against the fixed limit,", ours.masked, MOST_MASKED));
        if CONTESTS.contains(&program) {
            let embassy = &table[&(program, "embassy")];
            // Its `RefCell` can panic, so this shows that the search for panics finds them.
            ensure!(embassy.panics, "no panic was found in embassy's {program}");
            limits.extend([
                ("flash, against embassy,", ours.flash, embassy.flash),
                ("ram, against 1.25 times embassy,", ours.ram, embassy.ram * 5 / 4),
                ("single, against embassy,", ours.single, embassy.single),
                ("burst, against embassy,", ours.burst, embassy.burst),
            ]);
        }
        for (what, figure, limit) in limits.into_iter().filter(|(_, figure, limit)| figure > limit)
        {
            faults.push(format!("{program}: {what} is {figure}, over {limit}"));
        }
        if ours.panics {
            faults.push(format!("{program}: panicking or formatting code is linked"));
        }
    }
    ensure!(faults.is_empty(), "over budget\n{}", faults.join("\n"));
    Ok(())
}

/// The name, value and limit of each figure. The file has a column for each, in this order.
fn recorded_limits(
    text: &str,
    program: &str,
    ours: &Figures,
) -> Result<Vec<(&'static str, u32, u32)>> {
    let mut rows = text.lines().map(str::split_whitespace);
    let row = rows.find_map(|mut row| (row.next() == Some(program)).then_some(row));
    let mut row = row.with_context(|| format!("{program} has no budget"))?;
    let figures = [
        ("flash", ours.flash),
        ("ram", ours.ram),
        ("single", ours.single),
        ("burst", ours.burst),
        ("masked", ours.masked),
        ("tick", ours.tick),
        ("masked-tick", ours.masked_tick),
    ];
    let with_limit = |(name, figure)| {
        let limit = row.next().and_then(|word| word.parse().ok());
        Ok((name, figure, limit.with_context(|| format!("{program} has no budget for {name}"))?))
    };
    figures.into_iter().map(with_limit).collect()
}
