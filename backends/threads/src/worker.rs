//! One worker's loop: work until there is none, and sleep.

use postlude_core::backend::Worker;
use postlude_core::{Instant, Runner, Status};
use postlude_std::backend::give_way;

use crate::sleepers::Sleepers;

/// Runs until shutdown has finished. `rounds` is how long it searches before it sleeps.
pub(crate) fn run(runner: &Runner, rounds: u32, sleepers: &Sleepers, index: usize) {
    let mut worker = Worker::new(runner.clone(), rounds);
    loop {
        let deadline = match worker.work(offer_cpu) {
            Status::Busy => continue,
            Status::Idle => Instant::MAX,
            Status::IdleUntil(deadline) => deadline,
            Status::Stopped => return,
        };
        if !sleepers.sleep(index, deadline) && !runner.cancel_sleep() {
            // A wake-up is on its way. Left unclaimed, it would cut some later sleep short.
            sleepers.await_wake_up(index);
        }
    }
}

/// A yield that costs a time slice is no loss if that goes to another worker. To sleep instead
/// would only have that one wake this again, and be pre-empted by it.
fn offer_cpu(others_are_busy: bool) -> bool {
    if others_are_busy {
        std::thread::yield_now();
    }
    others_are_busy || give_way()
}
