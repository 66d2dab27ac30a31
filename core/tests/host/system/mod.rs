//! The storage and the clock that the tests lend to the core, alike for every set of features.
//!
//! The multicore build gets its storage from the heap. The small one has no such calls, so it gets
//! what firmware would declare as a `static`, leaked.

#[cfg_attr(feature = "host", path = "heap.rs")]
#[cfg_attr(not(feature = "host"), path = "leaked.rs")]
mod storage;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use postlude_core::backend::Local;
use postlude_core::{Instant, Runner, Status};
pub use storage::*;

/// Moves only when it is told to.
#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn set(&self, nanos: u64) {
        self.0.store(nanos, Relaxed);
    }

    #[cfg(feature = "platform")]
    pub fn nanos(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[cfg(feature = "platform")]
impl postlude_core::Platform for Clock {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.nanos())
    }

    // As on firmware. The conformance suite covers a platform that wraps them.
    fn wraps_calls(&self) -> bool {
        false
    }
}

/// Static storage that one test has to itself.
pub fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Polls until there is nothing more to do at this time.
pub fn run(runner: &Runner<Local>) -> Status {
    let due = |status| match status {
        Status::IdleUntil(deadline) => deadline <= now(runner),
        _ => status == Status::Busy,
    };
    (0..10_000).map(|_| runner.poll()).find(|&status| !due(status)).expect("it never rests")
}

#[cfg(feature = "platform")]
fn now(runner: &Runner<Local>) -> Instant {
    runner.now()
}

#[cfg(not(feature = "platform"))]
fn now(_: &Runner<Local>) -> Instant {
    unreachable!("there are no deadlines without a clock")
}

#[cfg(feature = "lifecycle")]
pub fn shut_down(runner: &Runner<Local>) {
    runner.request_shutdown(std::time::Duration::ZERO);
    assert_eq!(run(runner), Status::Stopped);
}
