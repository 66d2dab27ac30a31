//! Picking the steps of a log that matter, and printing them.
//!
//! Those are the departures; each step that one delayed, with its cause and what it led to; those
//! that overtook it on the way to the same handlers; and a call that panicked, with its causes.

use std::collections::BTreeSet;
use std::fmt::Write;

use postlude_core::Instant;

use super::log::{Actor, Line, Log};

/// How far a chain of posts is followed, and how many steps that overtake are shown.
const REACH: usize = 3;
/// With no departure to go by, the last so many are shown.
const LAST_LINES: usize = 8;
/// Of a schedule that could not be cut down further, only the last so many lines are shown.
const MOST_LINES: usize = 40;

impl Log {
    /// A table, in which each line starts with a line break.
    pub(crate) fn excerpt(&self) -> String {
        let (chosen, mut text, mut next) = (self.lines_that_matter(), String::new(), 0);
        let note_gap = |text: &mut String, steps| match steps {
            0 => {}
            1 => text.push_str("\n             (1 other step)"),
            _ => _ = write!(text, "\n             ({steps} other steps)"),
        };
        for &index in chosen.iter().skip(chosen.len().saturating_sub(MOST_LINES)) {
            let line = &self.lines[index];
            let time = format!("{:?}", line.time.duration_since(Instant::ZERO));
            note_gap(&mut text, index - std::mem::replace(&mut next, index + 1));
            let _ =
                write!(text, "\n{} {time:>9}  {line}", if line.is_departure { '*' } else { ' ' });
        }
        note_gap(&mut text, self.lines.len() - next);
        text
    }

    fn lines_that_matter(&self) -> BTreeSet<usize> {
        let last = self.lines.len().checked_sub(1);
        let panicked = last.filter(|&last| self.lines[last].panics);
        let departures: Vec<_> = self.after(0).filter(|(_, line)| line.is_departure).collect();
        let end = if departures.is_empty() { last } else { panicked };
        let mut chosen: BTreeSet<_> = end.into_iter().flat_map(|end| self.causes(end)).collect();
        if departures.is_empty() {
            chosen.extend(self.lines.len().saturating_sub(LAST_LINES)..self.lines.len());
        }
        for (index, departure) in departures {
            chosen.insert(index);
            let is_delayed = |(_, line): &(_, &Line)| {
                !line.is_departure && (departure.actor.is_none() || line.actor == departure.actor)
            };
            let next = || Some(self.after(index).find(is_delayed)?.0);
            let Some(delayed) = departure.delayed.or_else(next) else {
                // It never ran, so what went before it is the reason.
                chosen.extend(self.before(index, departure.actor.as_ref()));
                continue;
            };
            let affected: Vec<_> = self.consequences(delayed).chain(panicked).collect();
            chosen.extend(self.lines[delayed].cause);
            let overtakers = self.overtakers(index, delayed, &affected);
            chosen.extend(overtakers.first().and_then(|&last| self.consequences(last).nth(1)));
            chosen.extend(overtakers.into_iter().chain(affected));
        }
        // One step takes no more room than saying that it is left out.
        let gaps: Vec<_> =
            chosen.iter().filter(|&it| chosen.contains(&(it + 2))).map(|it| it + 1).collect();
        chosen.extend(gaps);
        chosen
    }

    fn after(&self, index: usize) -> impl Iterator<Item = (usize, &Line)> {
        self.lines.iter().enumerate().skip(index)
    }

    /// The last step before `index` that posted to `actor`.
    fn before(&self, index: usize, actor: Option<&Actor>) -> Option<usize> {
        self.lines[..index].iter().rposition(|line| line.targets().any(|it| Some(it) == actor))
    }

    /// The line itself, the one that posted its message, and so on back.
    fn causes(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.lines[index].cause).take(1 + REACH)
    }

    /// The line itself, the first call that it caused, and so on.
    fn consequences(&self, index: usize) -> impl Iterator<Item = usize> {
        let next = |&index: &usize| self.after(index).find(|(_, it)| it.cause == Some(index));
        std::iter::successors(Some(index), move |index| Some(next(index)?.0)).take(REACH)
    }

    /// The last steps between a departure and the one that it `delayed` which have to do with the
    /// same handlers as the `affected` lines. If none has, it is the last of any.
    fn overtakers(&self, departure: usize, delayed: usize, affected: &[usize]) -> Vec<usize> {
        let parties = |index: usize| {
            let line = &self.lines[index];
            line.actor.iter().chain(line.targets())
        };
        let involved: BTreeSet<_> = affected.iter().flat_map(|&index| parties(index)).collect();
        let between = (departure + 1..delayed).rev();
        let is_involved = |&index: &usize| parties(index).any(|it| involved.contains(it));
        let found: Vec<_> = between.clone().filter(is_involved).take(REACH).collect();
        if found.is_empty() { between.take(1).collect() } else { found }
    }
}
