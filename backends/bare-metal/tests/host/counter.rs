//! A model of a board's timer.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use postlude_bare_metal::{Alarm, Clock, Counter};

use crate::keep;

/// A counter whose comparator, like most, matches on equality alone.
#[derive(Default)]
pub struct Model {
    pub counts: AtomicU64,
    /// Counts that go by during each access.
    pub drift: AtomicU64,
    pub rings_at: AtomicU64,
}

pub struct Timer<const HERTZ: u32, const BITS: u32>(&'static Model);

impl<const HERTZ: u32, const BITS: u32> Counter for Timer<HERTZ, BITS> {
    const HERTZ: u32 = HERTZ;
    const BITS: u32 = BITS;

    fn count(&self) -> u32 {
        (self.0.counts.fetch_add(self.0.drift.load(Relaxed), Relaxed) % (1 << BITS)) as u32
    }
}

impl<const HERTZ: u32, const BITS: u32> Alarm for Timer<HERTZ, BITS> {
    fn set(&self, count: u32) {
        let now = self.0.counts.load(Relaxed);
        let ahead = u64::from(count).wrapping_sub(now + 1) % (1 << BITS) + 1;
        self.0.rings_at.store(now + ahead, Relaxed);
    }
}

pub fn new<const HERTZ: u32, const BITS: u32>()
-> (&'static Model, &'static Clock<Timer<HERTZ, BITS>>) {
    let model = keep(Model::default());
    (model, keep(Clock::new(Timer(model))))
}

impl Model {
    pub fn sleep(&self) {
        self.counts.fetch_max(self.rings_at.load(Relaxed), Relaxed);
    }
}
