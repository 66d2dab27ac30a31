//! One worker's loop: poll, spin briefly, sleep.

use std::sync::Arc;

use postlude_core::{Instant, Runner, Status};
use postlude_std::backend::give_way;

use crate::sleepers::Sleepers;

pub(crate) struct Worker {
    pub(crate) runner: Runner,
    pub(crate) sleepers: Arc<Sleepers>,
    pub(crate) index: usize,
    /// How often it spins before it sleeps.
    pub(crate) rounds: u32,
    /// The length of each round.
    pub(crate) spins: u32,
}

impl Worker {
    pub(crate) fn run(self) {
        loop {
            if self.runner.poll() == Status::Busy || self.finds_work() {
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

    /// Spinning is no use if the poster is waiting for this very CPU, so it is offered between
    /// spins.
    fn finds_work(&self) -> bool {
        for _ in 0..self.rounds {
            if self.runner.spin(self.spins) {
                return true;
            }
            if !give_way() {
                break;
            }
            if self.runner.has_work() {
                return true;
            }
        }
        false
    }

    fn sleep(&self, deadline: Instant) {
        if !self.sleepers.sleep(self.index, deadline) && !self.runner.cancel_sleep() {
            // A wake-up is on its way. Left unclaimed, it would cut some later sleep short.
            self.sleepers.sleep(self.index, Instant::MAX);
        }
    }
}
