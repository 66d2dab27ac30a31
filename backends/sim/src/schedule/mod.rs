//! One schedule: where it departs from the plain order, and the record of what came of that.
//!
//! The plain order is that of [`Sim::new`](crate::Sim::new). A schedule is that order with some
//! *departures*, each a delay or a fault. With fewer departures it is still a schedule, which is
//! what lets a failure be cut down.

mod excerpt;
mod fault;
mod labels;
mod log;
mod plan;

use std::collections::BTreeMap;
use std::time::Duration;

pub use fault::Fault;
pub(crate) use log::{Actor, Call, Log, Thread};
pub(crate) use plan::{Delay, Departure, LONGEST, Plan, Script, Site, Subject};

/// What a schedule may do.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) lateness: Duration,
    /// Of outside threads, by name, in place of that.
    pub(crate) own_lateness: BTreeMap<&'static str, Duration>,
    /// Each with the only name that it strikes at, if any.
    pub(crate) faults: Vec<(Fault, Option<&'static str>)>,
    pub(crate) splits_calls: bool,
}

/// Whether a name that a rule gives is `name`, as it is or as a report shortens it.
fn is_called(given: &str, name: &str) -> bool {
    given == name || name.contains("::") && given == labels::shorten(name)
}

impl Rules {
    /// Those that its faults and latenesses are for.
    pub(crate) fn names(&self) -> Vec<&'static str> {
        let struck = self.faults.iter().filter_map(|&(_, name)| name);
        struck.chain(self.own_lateness.keys().copied()).collect()
    }

    pub(crate) fn lateness_of(&self, name: &str) -> Duration {
        self.own_lateness.get(name).copied().unwrap_or(self.lateness)
    }
}
