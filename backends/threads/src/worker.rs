//! One worker's loop: work until there is none, and sleep.

use postlude_core::backend::Worker;
use postlude_core::{Instant, Runner, Status};
use postlude_std::backend::give_way;

use crate::sleepers::Sleepers;

/// Runs until shutdown has finished. `rounds` is how long it searches before it sleeps.
pub(crate) fn run(runner: &Runner, rounds: u32, sleepers: &Sleepers, index: usize) {
    let mut worker = Worker::new(runner.clone(), rounds);
    loop {
        let deadline = match worker.work(give_way) {
            Status::Busy => continue,
            Status::Idle => Instant::MAX,
            Status::IdleUntil(deadline) => deadline,
            Status::Stopped => return,
        };
        if !sleepers.sleep(index, deadline) && !runner.cancel_sleep() {
            // A wake-up is on its way. Left unclaimed, it would cut some later sleep short.
            sleepers.sleep(index, Instant::MAX);
        }
    }
}
