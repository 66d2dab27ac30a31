//! What a runtime says of itself, while it runs and when it has shut down.

use std::fmt;

use postlude_core::{Figures, HandlerInfo, Scheduler};

use crate::incidents::Incidents;

/// A runtime's handlers and their load at one time. It prints as a table.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// In the order of their registration.
    pub handlers: Vec<HandlerInfo>,
    /// All of them together, with those that have been removed.
    pub totals: Figures,
}

impl Snapshot {
    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        Self { handlers: scheduler.handlers().collect(), totals: scheduler.figures() }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TITLES: [&str; 8] =
            ["handler", "depth", "peak", "handled", "refused", "wait", "oldest", "slowest"];

        let row = |name: &str, figures: &Figures| {
            [
                name.escape_debug().to_string(),
                format!("{}/{}", figures.depth, figures.capacity),
                figures.peak.to_string(),
                figures.handled.to_string(),
                figures.refused.to_string(),
                format!("{:.1?}", figures.last_wait),
                format!("{:.1?}", figures.oldest),
                format!("{:.1?}", figures.slowest_call),
            ]
        };
        let mut rows = vec![TITLES.map(String::from)];
        rows.extend(self.handlers.iter().map(|handler| row(handler.name, &handler.figures)));
        rows.push(row("(all)", &self.totals));

        let widths: [usize; TITLES.len()] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for (index, row) in rows.iter().enumerate() {
            let line_break = if index == 0 { "" } else { "\n" };
            write!(f, "{line_break}{:<1$}", row[0], widths[0])?;
            row.iter()
                .zip(widths)
                .skip(1)
                .try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
        }
        Ok(())
    }
}

/// How a shutdown went. Unless a handler is stuck, `totals.accepted` equals
/// `totals.handled + totals.discarded`.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Everything that the runtime's mailboxes have seen.
    pub totals: Figures,
    /// Completions that were reserved, and neither finished nor dropped.
    pub leaked: usize,
    /// Whether work was left at the deadline.
    pub timed_out: bool,
    /// The handlers that were still running, and were left behind. A shutdown from inside a handler
    /// cannot wait, and so lists them all.
    pub stuck: Vec<&'static str>,
    /// Operations that its streams accepted, and that ended in a fault or at the deadline.
    pub failed: u64,
}

impl Report {
    pub(crate) fn of(scheduler: &Scheduler, incidents: &Incidents) -> Self {
        let totals = scheduler.figures();
        let stuck = scheduler.handlers().map(|handler| handler.name).collect();
        let (timed_out, failed) = (scheduler.timed_out(), incidents.failed());
        Self { totals, leaked: totals.reserved, timed_out, stuck, failed }
    }

    /// Whether all work finished in time, with nothing discarded, failed, leaked or panicked.
    pub fn is_clean(&self) -> bool {
        let Figures { discarded, panicked, .. } = self.totals;
        let losses = (self.leaked, self.failed, discarded, panicked);
        !self.timed_out && self.stuck.is_empty() && losses == (0, 0, 0, 0)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Figures { accepted, handled, discarded, refused, panicked, .. } = self.totals;
        write!(f, "{accepted} accepted, {handled} handled, {discarded} discarded, ")?;
        write!(f, "{refused} refused, {panicked} panicked, {} leaked", self.leaked)?;
        if self.failed > 0 {
            write!(f, ", {} failed", self.failed)?;
        }
        if self.timed_out {
            f.write_str("; the deadline passed")?;
        }
        for (index, name) in self.stuck.iter().enumerate() {
            write!(f, "{} {name:?}", if index == 0 { "; stuck:" } else { "," })?;
        }
        Ok(())
    }
}
