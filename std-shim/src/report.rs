//! What a runtime says of itself when it has shut down.

use std::fmt;

use postlude_core::{Figures, Scheduler};

use crate::incidents::Incidents;

/// How a shutdown went. Unless a handler is stuck, `totals.accepted` equals
/// `totals.handled + totals.discarded`.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Everything that the runtime's mailboxes have seen.
    pub totals: Figures,
    /// Completions that were reserved, and neither finished nor dropped.
    pub leaked: usize,
    /// Whether work was left at the deadline.
    pub timed_out: bool,
    /// The handlers that were left behind: still running, or not yet dropped with their backlogs. A
    /// shutdown from inside a handler cannot wait, and so lists them all.
    pub stuck: Vec<&'static str>,
    /// Operations that its streams accepted, and that ended in a fault or at the deadline.
    pub failed: u64,
    /// The handlers that were still [kept alive](postlude_core::KeepAlive), or had yet to be told to
    /// stop, at the deadline or at that of a drain; and those discarded while they held a guard. Each
    /// name stands once, in order.
    pub overdue: Vec<&'static str>,
    /// One-shot timers that were still pending at the end. Most are timeouts, which are meant never
    /// to fire, so they do not count against [`is_clean`](Self::is_clean).
    pub unfired_timers: usize,
}

impl Report {
    pub(crate) fn of(scheduler: &Scheduler, incidents: &Incidents) -> Self {
        if !incidents.process.is_current() {
            return Self::default();
        }
        // In this order, so that the totals are final if no handler is left.
        let stuck = scheduler.handlers().map(|handler| handler.name).collect();
        let totals = scheduler.figures();
        let (timed_out, failed) = (scheduler.timed_out(), incidents.failed());
        let (overdue, unfired_timers) = (incidents.overdue(), scheduler.unfired_timers());
        Self { totals, leaked: totals.reserved, timed_out, stuck, failed, overdue, unfired_timers }
    }

    /// Adds that of another member of a group.
    pub(crate) fn absorb(&mut self, other: Self) {
        let (sum, figures) = (&mut self.totals, other.totals);
        sum.capacity += figures.capacity;
        sum.depth += figures.depth;
        sum.reserved += figures.reserved;
        sum.accepted += figures.accepted;
        sum.handled += figures.handled;
        sum.refused += figures.refused;
        sum.discarded += figures.discarded;
        sum.panicked += figures.panicked;
        sum.peak = sum.peak.max(figures.peak);
        sum.last_wait = sum.last_wait.max(figures.last_wait);
        sum.oldest = sum.oldest.max(figures.oldest);
        sum.slowest_call = sum.slowest_call.max(figures.slowest_call);

        self.leaked += other.leaked;
        self.failed += other.failed;
        self.unfired_timers += other.unfired_timers;
        self.timed_out |= other.timed_out;
        self.stuck.extend(other.stuck);
        self.overdue.extend(other.overdue);
        self.overdue.sort_unstable();
        self.overdue.dedup();
    }

    /// Whether all work finished in time, with nothing discarded, failed, leaked or panicked.
    pub fn is_clean(&self) -> bool {
        let Figures { discarded, panicked, .. } = self.totals;
        let losses = (self.leaked, self.failed, discarded, panicked);
        let all_left = self.stuck.is_empty() && self.overdue.is_empty();
        !self.timed_out && all_left && losses == (0, 0, 0, 0)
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
        if self.unfired_timers > 0 {
            write!(f, "; timers that never fired: {}", self.unfired_timers)?;
        }
        if self.timed_out {
            f.write_str("; the deadline passed")?;
        }
        for (title, names) in [("; stuck:", &self.stuck), ("; still kept alive:", &self.overdue)] {
            for (index, name) in names.iter().enumerate() {
                write!(f, "{} {name:?}", if index == 0 { title } else { "," })?;
            }
        }
        Ok(())
    }
}
