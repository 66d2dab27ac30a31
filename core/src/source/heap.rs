//! The armed timers: a four-way min-heap whose entries know their place in it.

use super::table::{Entry, Id, Table};
use crate::Instant;
use crate::sync::Count;

const WAYS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Node {
    deadline: Instant,
    arming: Count,
    id: Id,
}

impl Node {
    pub(super) const NONE: Self = Self { deadline: Instant::ZERO, arming: 0, id: 0 };

    #[inline]
    fn precedes(&self, other: &Self) -> bool {
        let armed_first = self.arming.wrapping_sub(other.arming) > Count::MAX / 2;
        self.deadline < other.deadline || self.deadline == other.deadline && armed_first
    }
}

impl Table {
    /// The timer that is due first.
    #[inline]
    pub(super) fn earliest(&mut self) -> Option<(Instant, Id)> {
        self.heap().nodes.first().map(|node| (node.deadline, node.id))
    }

    #[inline]
    pub(super) fn next_deadline(&mut self) -> Option<Instant> {
        self.earliest().map(|(deadline, _)| deadline)
    }

    /// Arms the timer, or moves it if it is armed.
    pub(super) fn arm(&mut self, id: Id, deadline: Instant) {
        let Some(entry) = self.entry(id) else { return };
        entry.deadline = deadline;
        let mut position = entry.position;
        if position == 0 {
            self.armed += 1;
            position = self.armed;
        }
        self.armings = self.armings.wrapping_add(1);
        let node = Node { deadline, arming: self.armings, id };
        self.heap().settle(position as usize - 1, node);
    }

    pub(super) fn disarm(&mut self, id: Id) {
        let position = self.entry(id).map_or(0, |entry| core::mem::take(&mut entry.position));
        if position != 0
            && let Some(&last) = self.heap().nodes.last()
        {
            self.armed -= 1;
            if last.id != id {
                self.heap().settle(position as usize - 1, last);
            }
        }
    }

    #[inline]
    fn heap(&mut self) -> Heap<'_> {
        let armed = self.armed as usize;
        let (entries, nodes) = self.parts();
        Heap { entries, nodes: nodes.get_mut(..armed).unwrap_or_default() }
    }
}

struct Heap<'a> {
    entries: &'a mut [Entry],
    nodes: &'a mut [Node],
}

impl Heap<'_> {
    /// Finds `node` its place, starting from the hole at `hole`.
    fn settle(&mut self, start: usize, node: Node) {
        let mut hole = start;
        while let Some((index, parent)) =
            self.parent(hole).filter(|(_, parent)| node.precedes(parent))
        {
            self.put(hole, parent);
            hole = index;
        }
        if hole == start {
            while let Some((index, child)) =
                self.least_child(hole).filter(|(_, child)| child.precedes(&node))
            {
                self.put(hole, child);
                hole = index;
            }
        }
        self.put(hole, node);
    }

    #[inline]
    fn parent(&self, index: usize) -> Option<(usize, Node)> {
        let parent = index.checked_sub(1)? / WAYS;
        Some((parent, *self.nodes.get(parent)?))
    }

    #[inline]
    fn least_child(&self, index: usize) -> Option<(usize, Node)> {
        let first = index.checked_mul(WAYS)? + 1;
        let children = self.nodes.get(first..)?.iter().copied().take(WAYS);
        (first..)
            .zip(children)
            .reduce(|least, next| if next.1.precedes(&least.1) { next } else { least })
    }

    #[inline]
    fn put(&mut self, index: usize, node: Node) {
        if let Some(place) = self.nodes.get_mut(index) {
            *place = node;
        }
        if let Some(entry) = self.entries.get_mut((node.id as usize).wrapping_sub(1)) {
            entry.position = index as Count + 1;
        }
    }
}
