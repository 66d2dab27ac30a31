//! Telling which handlers have work and are not getting on with it, with no clock on a turn's way.
//!
//! Whoever asks puts a *mark*, with the time, on each mailbox that has work. Its runner takes that
//! off when it next begins or ends a call. So a mark that is still there is as old as the stall.
//!
//! On a host the mark raises the mailbox's attention, which runners read between calls anyway. A
//! concurrent handler's other calls must not hide one that is stuck, so there the mark stays until
//! every batch that it found has ended. Each mark begins a new *epoch*, to tell those from later ones.

#[cfg(feature = "liveness")]
pub(crate) mod stall;

use core::cell::Cell;

use super::header::Locked;
use super::token::Place;
use crate::features::{HOST, IfHost, LIVENESS, Optional};
use crate::storage::Packed;
use crate::time::Instant;

const IS_SET: u8 = 1;
const EPOCH: u8 = 2;

/// The part that runners read, under the mailbox's lock.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    bits: u8,
}

impl Mark {
    pub(super) const NONE: Self = Self { bits: 0 };
}

/// The parts that only matter while there is a mark. The mailbox's lock guards them too.
pub(super) type MarkedAt = Cell<Packed<Instant>>;
pub(super) type OldBatches = Cell<u8>;

/// That in which a batch began.
pub(super) type Epoch = IfHost<bool>;

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn has_mark(&self) -> bool {
        self.mark.or(Mark::NONE).bits & IS_SET != 0
    }

    /// Whether it has work, or a call that is under way.
    #[inline]
    pub(super) fn has_anything_to_do(&self) -> bool {
        self.token == Place::Out || self.life.has_batches() || self.has_work()
    }

    #[inline(always)]
    pub(super) fn epoch(&self) -> Epoch {
        Optional::new(self.mark.or(Mark::NONE).bits & EPOCH != 0)
    }

    /// For a runner that is between two calls. The caller then publishes the attention.
    #[inline(always)]
    pub(super) fn note_progress(&mut self) {
        if !HOST {
            self.mark.set(Mark::NONE);
        } else if self.has_mark() && Cell::get(&self.header().old_batches) == 0 {
            self.mark.bits &= !IS_SET;
        }
    }

    #[inline(always)]
    pub(super) fn note_end_of_batch(&mut self, epoch: Epoch) {
        if LIVENESS && epoch != self.epoch() {
            self.header().old_batches.update(|batches| batches - 1);
        }
    }
}
