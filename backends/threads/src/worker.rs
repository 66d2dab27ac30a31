//! One worker's loop: poll, spin briefly, sleep.

use std::sync::Arc;

use postlude_core::{Instant, Runner, Status};

use crate::dormitory::Dormitory;

pub(crate) struct Worker {
    pub(crate) runner: Runner,
    pub(crate) dormitory: Arc<Dormitory>,
    pub(crate) index: usize,
    pub(crate) spins: u32,
}

impl Worker {
    pub(crate) fn run(self) {
        loop {
            if self.runner.poll() == Status::Busy || self.runner.spin(self.spins) {
                continue;
            }
            match self.runner.prepare_to_sleep() {
                Status::Busy => {}
                Status::Idle => self.sleep(Instant::MAX),
                Status::IdleUntil(deadline) => self.sleep(deadline),
                Status::Stopped => return,
            }
        }
    }

    fn sleep(&self, deadline: Instant) {
        if !self.dormitory.sleep(self.index, deadline) && !self.runner.cancel_sleep() {
            // A wake-up is on its way. Left unclaimed, it would cut some later sleep short.
            self.dormitory.sleep(self.index, Instant::MAX);
        }
    }
}
