//! A mailbox's sources, in circular lists through the table.

use super::table::{Id, Table};

/// Changed only with both the table and the mailbox locked.
pub(crate) struct Chains {
    /// Those that wait to be delivered, oldest first.
    pub(super) due: Chain,
    pub(super) quiet: Chain,
}

impl Chains {
    pub(crate) const EMPTY: Self = Self { due: Chain(0), quiet: Chain(0) };

    #[inline]
    pub(crate) fn any_due(&self) -> bool {
        self.due.first().is_some()
    }

    pub(crate) fn any(&self) -> bool {
        self.first().is_some()
    }

    pub(super) fn first(&self) -> Option<Id> {
        self.due.first().or(self.quiet.first())
    }

    #[inline]
    pub(super) fn of(&mut self, due: bool) -> &mut Chain {
        if due { &mut self.due } else { &mut self.quiet }
    }
}

pub(super) struct Chain(Id);

impl Chain {
    #[inline]
    pub(super) fn first(&self) -> Option<Id> {
        (self.0 != 0).then_some(self.0)
    }

    #[inline]
    pub(super) fn push_back(&mut self, table: &mut Table, id: Id) {
        let last = table.entry(self.0).map_or(id, |first| first.previous);
        self.0 = self.first().unwrap_or(id);
        join(table, last, id);
        join(table, id, self.0);
    }

    #[inline]
    pub(super) fn remove(&mut self, table: &mut Table, id: Id) {
        let Some(&mut super::table::Entry { previous, next, .. }) = table.entry(id) else { return };
        join(table, previous, next);
        if self.0 == id {
            self.0 = if next == id { 0 } else { next };
        }
    }
}

#[inline]
fn join(table: &mut Table, earlier: Id, later: Id) {
    if let Some(entry) = table.entry(earlier) {
        entry.next = later;
    }
    if let Some(entry) = table.entry(later) {
        entry.previous = earlier;
    }
}
