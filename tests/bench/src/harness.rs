//! Takes samples in shuffled rounds, so that a slow spell of the machine falls on all alike.

use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use crate::budget::Budget;
use crate::case::{Case, Sample};
use crate::{Result, tally};

pub struct Plan {
    pub samples: usize,
    pub budget: Budget,
}

impl Plan {
    pub const FULL: Self = Self { samples: 11, budget: Budget::Time(Duration::from_millis(25)) };
    pub const QUICK: Self = Self { samples: 5, budget: Budget::Time(Duration::from_millis(10)) };
}

/// A case's samples, summed up in nanoseconds.
pub struct Row {
    pub scenario: String,
    pub contender: &'static str,
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Row {
    fn new(scenario: String, contender: &'static str, mut nanos: Vec<f64>) -> Option<Self> {
        nanos.sort_by(f64::total_cmp);
        Some(Self {
            scenario,
            contender,
            min: *nanos.first()?,
            max: *nanos.last()?,
            median: percentile(&nanos, 50),
        })
    }
}

/// The nearest-rank percentile of a sorted slice that is not empty.
pub fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

/// Returns the rows of each scenario together, in the order of `cases`.
pub fn measure(cases: &[Case], plan: &Plan) -> Result<Vec<Row>> {
    let mut samples: Vec<Vec<Sample>> = cases.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<_> = (0..cases.len()).collect();
    for round in 1..=plan.samples {
        show_progress(&format!("round {round} of {}", plan.samples));
        fastrand::shuffle(&mut order);
        for &index in &order {
            samples[index].push(sample(&cases[index], plan.budget)?);
        }
    }
    show_progress("");

    let mut rows = Vec::new();
    for (case, samples) in cases.iter().zip(&samples) {
        let name = case.scenario.name;
        let usual = samples.iter().map(|sample| sample.nanos).collect();
        let tail = samples.iter().filter_map(|sample| sample.p99).collect();
        rows.extend(Row::new(name.to_owned(), case.contender, usual));
        rows.extend(Row::new(format!("{name}-p99"), case.contender, tail));
    }
    let names: Vec<_> = rows.iter().map(|row| row.scenario.clone()).collect();
    rows.sort_by_key(|row| names.iter().position(|name| *name == row.scenario));
    Ok(rows)
}

/// Runs on a new thread, which inherits no scheduling history and no thread-local cache.
fn sample(case: &Case, budget: Budget) -> Result<Sample> {
    tally::reset();
    let outcome = thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, || (case.run)(budget));
        thread.map(|thread| thread.join())
    })?;
    outcome
        .unwrap_or_else(|_| Err("panicked".into()))
        .map_err(|error| format!("{} in {}: {error}", case.contender, case.scenario.name).into())
}

fn show_progress(text: &str) {
    if io::stderr().is_terminal() {
        eprint!("\r\x1b[K{text}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_take_the_nearest_rank() {
        let values: Vec<_> = (1..=100).map(f64::from).collect();
        assert_eq!(percentile(&values, 50), 50.0);
        assert_eq!(percentile(&values, 99), 99.0);
        assert_eq!(percentile(&values[..5], 50), 3.0);
        assert_eq!(percentile(&values[..1], 99), 1.0);
    }
}
