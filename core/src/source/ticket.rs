//! Flags as a backend's own sources need them: named by a number that an OS can carry, and raised
//! with no queueing when nothing else is waiting.

use core::ptr::{self, NonNull};

use super::Flags;
use super::delivery::{Delivery, Recipe};
use super::table::{Id, Table};
use crate::mailbox::Header;
use crate::{Instant, Scheduler};

/// Names some [`Flags`] in 64 bits, for [`Runner::deliver`](crate::Runner::deliver).
///
/// It is for the moment between an event and its delivery: it would be taken for later flags in the
/// same place once exactly 2³² had ended there.
///
/// See `Runner::deliver` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

impl Ticket {
    /// Its bits, which are never all zeros or all ones.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The ticket with these bits, which may name nothing.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The flags' place, below the dispatcher's number of sources. No live source shares it.
    #[inline]
    pub const fn index(self) -> usize {
        (self.0 as u32).wrapping_sub(1) as usize
    }

    #[inline]
    pub(crate) fn id(self) -> Id {
        self.0 as Id
    }
}

impl Scheduler {
    /// The ticket of `flags`, if they are this dispatcher's.
    pub fn ticket(&self, flags: &Flags) -> Option<Ticket> {
        let handle = &flags.0;
        ptr::eq(self, &*handle.scheduler)
            .then(|| Ticket(handle.generation << 32 | u64::from(handle.id)))
    }
}

impl Delivery {
    pub(crate) const NONE: Self = Self { recipe: Recipe::NONE, deadline: Instant::ZERO, value: 0 };
}

impl Table {
    /// Fills in what raising `bits` would deliver if none were waiting, and returns where to.
    #[inline]
    pub(crate) fn foresee(
        &mut self,
        ticket: Ticket,
        bits: u32,
        delivery: &mut Delivery,
    ) -> Option<NonNull<Header>> {
        let entry = self.entry(ticket.id())?;
        if entry.generation as u32 != (ticket.0 >> 32) as u32 || bits & !entry.muted == 0 {
            return None;
        }
        (delivery.recipe, delivery.value) = (entry.recipe, bits & !entry.muted);
        entry.mailbox
    }
}
