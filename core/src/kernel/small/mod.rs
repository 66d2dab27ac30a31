//! The parts for a microcontroller, which has no cache and wants the least code.

#[allow(unsafe_code)]
mod deadlines;
mod ring;
#[allow(unsafe_code)]
mod turn;

pub(super) use deadlines::TimerStore;
pub(super) use ring::Ring;
pub(super) use turn::{Calls, Lent, Taken, run};

use super::header::Locked;
use super::scheduler::Scheduler;
use super::token::Token;
use crate::options::Priority;
use crate::sync::Count;

// Everything is read under the mailbox's lock, so these have nothing to hold.

pub(super) struct Tail;
pub(super) struct Cursor;
pub(super) struct Attention;
pub(super) struct Pace;
pub(super) struct Rank;
pub(crate) struct StoreSlot;

impl Tail {
    pub(super) const fn new(_: Count) -> Self {
        Self
    }
}

impl Cursor {
    pub(super) const fn new(_: Count) -> Self {
        Self
    }
}

impl Attention {
    pub(super) const fn new() -> Self {
        Self
    }
}

impl Pace {
    #[inline(always)]
    pub(super) fn new(_: &Scheduler, _: &Token<'_>, _: Priority, _: usize) -> Self {
        Self
    }
}

impl Rank {
    pub(super) const fn new() -> Self {
        Self
    }
}

impl StoreSlot {
    #[cfg_attr(not(feature = "sources"), allow(dead_code, reason = "only a table has slots"))]
    pub(crate) const fn new() -> Self {
        Self
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn publish_attention(&self) {}

    #[inline(always)]
    pub(super) fn publish_next_mark(&self) {}

    #[inline(always)]
    pub(super) fn rewind(&mut self, _: &mut Token<'_>) {}
}
