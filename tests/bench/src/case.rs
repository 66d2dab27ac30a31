//! What the harness runs: one contender in one scenario.

use std::time::Duration;

use crate::Result;
use crate::budget::Budget;

/// A job that several contenders do.
pub struct Scenario {
    pub name: &'static str,
}

impl Scenario {
    pub const fn new(name: &'static str) -> Self {
        Self { name }
    }
}

/// One measurement, in nanoseconds.
pub struct Sample {
    pub nanos: f64,
    /// The 99th percentile, where the scenario has one. It gets a row of its own.
    pub p99: Option<f64>,
}

impl Sample {
    pub fn new(nanos: f64) -> Self {
        Self { nanos, p99: None }
    }

    pub fn per_operation(elapsed: Duration, operations: u64) -> Self {
        Self::new(elapsed.as_nanos() as f64 / operations as f64)
    }
}

/// Sets up, times and checks one sample, and tears down.
pub type Run = fn(Budget) -> Result<Sample>;

pub struct Case {
    pub scenario: &'static Scenario,
    pub contender: &'static str,
    pub run: Box<dyn Fn(Budget) -> Result<Sample> + Sync>,
}

/// One contender's entries, each a scenario and the way it does it.
pub type Entries = Vec<(&'static Scenario, Run)>;
