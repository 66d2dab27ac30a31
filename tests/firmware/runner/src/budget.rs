//! What postlude's figures may not exceed: their recorded limits, the fixed ones, and embassy's.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::footprint::Figures;
use crate::programs::Program;

/// The programs in which postlude must match embassy on the Cortex-M3.
const CONTESTS: [&str; 2] = ["one-type", "four-types"];
/// The longest masked stretch on the Cortex-M3, in any program and at any time.
const MOST_MASKED: usize = 100;
/// The same in a wake-up for messages alone.
const MOST_MASKED_FOR_MESSAGES: usize = 80;

/// The budget file's columns, after the program's name.
const COLUMNS: [&str; 8] =
    ["flash", "ram", "single", "burst", "tick", "masked", "masked-at-start", "rearm"];

/// A figure or a limit for each column. The file has `-` where a program has no such figure.
type Row = [Option<usize>; COLUMNS.len()];

fn row(figures: &Figures) -> Row {
    let &Figures { flash, ram, single, burst, tick, masked, masked_at_start, rearm, .. } = figures;
    [Some(flash), Some(ram), single, burst, tick, Some(masked), Some(masked_at_start), rearm]
}

/// The recorded limits of each program.
pub struct Budget(BTreeMap<String, Row>);

impl Budget {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(path)?);
        read().with_context(|| path.display().to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        let heading = lines.next().unwrap_or_default().split_whitespace().skip(1);
        ensure!(heading.eq(COLUMNS), "the columns must be program, {}", COLUMNS.join(", "));
        let parse_line = |line: &str| {
            let mut words = line.split_whitespace();
            let program = words.next()?.to_owned();
            let limit =
                |word: &str| if word == "-" { Some(None) } else { word.parse().ok().map(Some) };
            Some((program, words.map(limit).collect::<Option<Vec<_>>>()?.try_into().ok()?))
        };
        let rows = lines.map(|line| parse_line(line).with_context(|| format!("bad row: {line}")));
        rows.collect::<Result<_>>().map(Self)
    }

    /// Each figure that is over its limit, has none, or is missing.
    pub fn faults(&self, program: &str, ours: &Figures) -> Vec<String> {
        let Some(&limits) = self.0.get(program) else {
            return vec!["it has no budget".into()];
        };
        let fault = |((column, figure), limit)| match (figure, limit) {
            (Some(figure), Some(limit)) => over(column, figure, limit),
            (Some(figure), None) => Some(format!("{column} is {figure}, and has no budget")),
            (None, Some(_)) => Some(format!("{column} has a budget, but could not be measured")),
            (None, None) => None,
        };
        COLUMNS.into_iter().zip(row(ours)).zip(limits).filter_map(fault).collect()
    }
}

/// What no edit of the budget file can allow.
pub fn fixed_faults(program: Program, ours: &Figures) -> Vec<String> {
    let mut faults = Vec::new();
    if ours.panics {
        faults.push("panicking or formatting code is linked".into());
    }
    if program.is_on_m0() {
        return faults;
    }
    let longest = ours.masked.max(ours.masked_at_start);
    faults.extend(over("masked, against the fixed limit,", longest, MOST_MASKED));
    if ours.single.is_some() {
        let what = "masked for messages, against the fixed limit,";
        faults.extend(over(what, ours.masked_for_messages, MOST_MASKED_FOR_MESSAGES));
    }
    faults
}

/// Where postlude must match embassy and does not, and where embassy was not measured in full.
pub fn peer_faults(program: Program, ours: &Figures, embassy: &Figures) -> Vec<String> {
    let mut faults = Vec::new();
    for ((column, ours), theirs) in COLUMNS.into_iter().zip(row(ours)).zip(row(embassy)) {
        if ours.is_some() && theirs.is_none() {
            faults.push(format!("embassy's {column} could not be measured"));
        }
    }
    if program.is_on_m0() || !CONTESTS.contains(&program.name) {
        return faults;
    }
    // Its `RefCell` can panic, so this shows that the search for panics finds them.
    if !embassy.panics {
        faults.push("no panic was found in embassy's version".into());
    }
    let contests = [
        ("flash, against embassy,", Some((ours.flash, embassy.flash))),
        ("ram, against embassy,", Some((ours.ram, embassy.ram))),
        ("single, against embassy,", ours.single.zip(embassy.single)),
        ("burst, against embassy,", ours.burst.zip(embassy.burst)),
    ];
    for (what, pair) in contests {
        faults.extend(pair.and_then(|(figure, limit)| over(what, figure, limit)));
    }
    faults
}

fn over(what: &str, figure: usize, limit: usize) -> Option<String> {
    (figure > limit).then(|| format!("{what} is {figure}, over {limit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(row: &str) -> Result<Budget> {
        Budget::parse(&format!("program {}\n{row}", COLUMNS.join(" ")))
    }

    #[test]
    fn a_figure_must_be_there_have_a_limit_and_keep_to_it() {
        let figures = Figures { flash: 11, ram: 10, tick: Some(5), ..Figures::default() };
        let expected = [
            "flash is 11, over 10",
            "single has a budget, but could not be measured",
            "tick is 5, and has no budget",
        ];
        let budget = budget("known 10 10 10 - - 0 0 -").unwrap();
        assert_eq!(budget.faults("known", &figures), expected);
        assert_eq!(budget.faults("unknown", &figures), ["it has no budget"]);
    }

    #[test]
    fn a_short_or_misspelt_row_is_refused() {
        assert!(budget("short 1 2 3").is_err());
        assert!(budget("misspelt 1,000 1 1 1 1 1 1 1").is_err());
    }
}
