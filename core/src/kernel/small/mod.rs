//! The parts for a microcontroller, which has no cache and wants the least code.

mod credits;
#[allow(unsafe_code)]
mod deadlines;
mod pass;
mod ready;
mod ring;
mod samples;
#[allow(unsafe_code)]
mod turn;

pub(super) use credits::Credits;
pub(super) use deadlines::TimerStore;
pub(super) use ready::{Queued, Shards, SleeperCount, Sleepers};
pub(super) use ring::Ring;
pub(super) use samples::{LastSample, keep};
pub(super) use turn::{Calls, Lent, Taken};

use core::marker::PhantomData;

use super::expiry::Deadlines;
use super::header::{Header, Locked, MailboxGuard};
use super::token::Token;
use crate::storage::counted::Borrowed;
use crate::sync::Count;
use crate::time::Instant;

// Everything is read under a lock, so these have nothing to hold.

pub(super) struct Tail;
pub(super) struct Cursor;
pub(super) struct Attention;
pub(super) struct RightOfWay;
pub(super) struct Pace<'a>(PhantomData<&'a ()>);
pub(super) struct Outlook;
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

impl RightOfWay {
    pub(super) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(super) fn is_claimed(&self) -> bool {
        false
    }

    #[inline(always)]
    pub(super) fn give(&self) {}
}

impl<'a> Borrowed<'a, Header> {
    #[inline(always)]
    pub(super) fn lock_to_run(self) -> MailboxGuard<'a> {
        self.lock()
    }
}

impl Pace<'_> {
    const NONE: Self = Self(PhantomData);

    #[inline(always)]
    pub(super) fn put_down(&self, _: &mut Locked<'_>, _: &mut Token<'_>) {}
}

impl Outlook {
    pub(super) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(super) fn add_rank(&self, _: u8) {}

    #[inline(always)]
    pub(super) fn publish(&self, _: &Deadlines) {}

    #[inline(always)]
    pub(super) fn covers(&self, _: Instant) -> bool {
        false
    }

    #[inline(always)]
    pub(super) fn may_have_deadline(&self) -> bool {
        true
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
}

#[cfg(feature = "platform")]
impl super::scheduler::Scheduler {
    #[inline(always)]
    pub(super) fn lock_deadlines_to_sleep(&self) -> super::expiry::DeadlinesGuard<'_> {
        crate::sync::lock::Guard::new(self)
    }
}
