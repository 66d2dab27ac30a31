//! Records, and what became of each.
//!
//! The fates are static so that a record needs no reference to them, whose count would order the
//! threads and hide races.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use postlude::{Owned, PoolHandle};

use crate::plan::{MOST_PRODUCERS, MOST_RECORDS};

static FATES: [AtomicU8; MOST_PRODUCERS * MOST_RECORDS] =
    [const { AtomicU8::new(0) }; MOST_PRODUCERS * MOST_RECORDS];

/// They are added up, and so lie far enough apart that two ends never look like one.
#[derive(Clone, Copy)]
pub enum Fate {
    Delivered = 1,
    /// The pipeline never accepted it.
    HandedBack = 5,
    Lost = 25,
}

/// It is lost if it is dropped before it has been given another fate.
pub struct Record {
    id: usize,
    /// Some have a pool's slot, which holds the id again.
    slot: Option<Owned<usize>>,
    fate: Fate,
}

impl Record {
    pub fn new(id: usize, slots: &PoolHandle<usize>) -> Self {
        let slot = id.is_multiple_of(4).then(|| slots.take(id).ok()).flatten();
        Self { id, slot, fate: Fate::Lost }
    }

    pub fn end(mut self, fate: Fate) {
        assert!(self.slot.as_ref().is_none_or(|slot| **slot == self.id), "a slot had two owners");
        self.fate = fate;
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        FATES[self.id].fetch_add(self.fate as u8, Relaxed);
    }
}

/// The one end that a record has met. It frees the id for the next round.
pub fn take_fate(id: usize) -> Fate {
    let sum = FATES[id].swap(0, Relaxed);
    let fates = [Fate::Delivered, Fate::HandedBack, Fate::Lost];
    let fate = fates.into_iter().find(|&fate| fate as u8 == sum);
    fate.unwrap_or_else(|| {
        panic!("record {id} did not end exactly once: its fates add up to {sum}")
    })
}
