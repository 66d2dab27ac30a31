//! What a runtime says of itself while it runs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use postlude_core::stream::StreamFigures;
use postlude_core::{Figures, HandlerInfo, PoolFigures, Scheduler};

use crate::directory::{Directory, Load};

/// A runtime's handlers and their load at one time. It prints as a table, and one more if it has
/// pools.
///
/// See [`Runtime`](crate::Runtime) for an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// In the order of their registration.
    pub handlers: Vec<HandlerInfo>,
    /// All of them together, with those that have been removed.
    pub totals: Figures,
    /// Those that are [named](crate::Runtime::name_pool), in the order in which they were.
    pub pools: Vec<(Arc<str>, PoolFigures)>,
    /// Its own, and those that are [named](crate::Runtime::name_stream).
    pub streams: Vec<(Arc<str>, StreamFigures)>,
    /// Those that handlers were given at run time, by mailbox.
    names: BTreeMap<usize, Arc<str>>,
}

impl Snapshot {
    pub(crate) fn of(scheduler: &Scheduler, directory: &Directory) -> Self {
        let (mut pools, mut streams) = (Vec::new(), Vec::new());
        for listed in directory.listed() {
            match (listed.read)() {
                Load::Pool(figures) => pools.push((listed.name.clone(), figures)),
                Load::Stream(figures) => streams.push((listed.name.clone(), figures)),
            }
        }
        let (handlers, totals): (Vec<_>, _) = (scheduler.handlers().collect(), scheduler.figures());
        let named =
            |handler: &HandlerInfo| Some((handler.mailbox, directory.handler_name(handler)?));
        let names = handlers.iter().filter_map(named).collect();
        Self { handlers, totals, pools, streams, names }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles =
            ["handler", "depth", "peak", "handled", "refused", "wait", "oldest", "slowest"];
        let handlers = self.handlers.iter().map(|handler| {
            (self.names.get(&handler.mailbox).map_or(handler.name, |name| name), &handler.figures)
        });
        let rows = handlers.chain([("(all)", &self.totals)]).map(|(name, figures)| {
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
        });
        write_table(f, titles, rows)?;
        if self.pools.is_empty() {
            return Ok(());
        }
        let rows = self.pools.iter().map(|(name, figures)| {
            [
                name.escape_debug().to_string(),
                format!("{}/{}", figures.depth, figures.capacity),
                figures.peak.to_string(),
                figures.accepted.to_string(),
                figures.refused.to_string(),
            ]
        });
        f.write_str("\n\n")?;
        write_table(f, ["pool", "depth", "peak", "taken", "refused"], rows)
    }
}

/// The first column is set to the left, and the rest to the right.
fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = [titles.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    for (index, row) in rows.iter().enumerate() {
        let line_break = if index == 0 { "" } else { "\n" };
        // A width in a format may not be over 65,535, and a name may.
        let padding = " ".repeat(widths[0] - row[0].chars().count());
        write!(f, "{line_break}{}{padding}", row[0])?;
        row.iter()
            .zip(widths)
            .skip(1)
            .try_for_each(|(cell, width)| write!(f, "  {cell:>width$}"))?;
    }
    Ok(())
}
