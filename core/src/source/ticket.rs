//! Flags as a backend's own sources need them: named by a number that an OS can carry.

use super::flags::Flags;
use crate::kernel::scheduler::Scheduler;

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
}

impl Scheduler {
    /// The ticket of `flags`, if they are this dispatcher's.
    pub fn ticket(&self, flags: &Flags) -> Option<Ticket> {
        flags.0.number(self).map(Ticket)
    }
}
