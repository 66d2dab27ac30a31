//! What the harness runs: one contender in one scenario.

use std::time::Duration;

use crate::Result;

/// A job that several contenders do.
pub struct Scenario {
    pub name: &'static str,
    pub length: Length,
}

/// How many operations make a sample.
#[derive(Clone, Copy)]
pub enum Length {
    /// As many as fill this multiple of the plan's sample time.
    Timed(u32),
    /// This many, whatever they take.
    Fixed(u64),
}

impl Scenario {
    pub const fn new(name: &'static str) -> Self {
        Self::lasting(name, Length::Timed(1))
    }

    pub const fn lasting(name: &'static str, length: Length) -> Self {
        Self { name, length }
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

/// Sets up, times and checks the given number of operations, and tears down.
pub type Run = fn(u64) -> Result<Sample>;

pub struct Case {
    pub scenario: &'static Scenario,
    pub contender: &'static str,
    pub run: Run,
}

/// One contender's entries, each a scenario and the way it does it.
pub type Entries = Vec<(&'static Scenario, Run)>;
