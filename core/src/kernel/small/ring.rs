//! Which slots hold messages: the index of the oldest, and how many there are.
//!
//! Both ends move under the mailbox's lock. The index stays below the capacity, and the length
//! within it, since a post is admitted before it is pushed and only a waiting message is popped.

use crate::features::{FIGURES, Optional, SOURCES, TRACE};
use crate::kernel::admission::Capacity;
use crate::kernel::header::Locked;
use crate::kernel::token::Token;
use crate::sync::Count;

pub(crate) struct Ring {
    head: Count,
    length: Count,
    /// The wrapping position of the oldest message, for the features that name messages by theirs.
    position: Optional<Count, { (SOURCES || FIGURES || TRACE) as usize }>,
}

impl Ring {
    pub(in crate::kernel) const fn new(start: Count) -> Self {
        Self { head: 0, length: 0, position: Optional::new(start) }
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(in crate::kernel) fn depth(&self) -> usize {
        self.ring.length as usize
    }

    #[inline(always)]
    pub(in crate::kernel) fn estimate_depth(&self) -> usize {
        self.depth()
    }

    #[inline(always)]
    pub(in crate::kernel) fn measure_depth(&mut self) -> usize {
        self.depth()
    }

    #[inline(always)]
    pub(in crate::kernel) fn head_position(&self) -> Count {
        self.ring.position.or(0)
    }

    #[inline(always)]
    pub(in crate::kernel) fn tail_position(&self) -> Count {
        self.head_position().wrapping_add(self.ring.length)
    }

    /// The slot for the next message.
    #[inline(always)]
    pub(in crate::kernel) fn tail_index(&self, capacity: Capacity) -> usize {
        debug_assert!(self.depth() < capacity.get());
        match (self.ring.head as usize + self.depth(), capacity) {
            (index, Capacity::Constant(slots)) if slots.is_power_of_two() => index & (slots - 1),
            (index, _) => index.checked_sub(capacity.get()).unwrap_or(index),
        }
    }

    #[inline(always)]
    pub(in crate::kernel) fn advance_tail(&mut self) {
        self.ring.length += 1;
    }

    /// Gives up the oldest message's slot, if there is one, and returns its index.
    #[inline(always)]
    pub(in crate::kernel) fn try_pop(&mut self, token: &mut Token<'_>) -> Option<usize> {
        if self.depth() > 0 { Some(self.pop(token)) } else { None }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self, _: &mut Token<'_>) -> usize {
        debug_assert!(self.depth() > 0);
        let (index, position) = (self.ring.head as usize, self.head_position());
        self.ring.head = if index + 1 == self.header().capacity() { 0 } else { index as Count + 1 };
        self.ring.length -= 1;
        self.ring.position.set(position.wrapping_add(1));
        index
    }
}
