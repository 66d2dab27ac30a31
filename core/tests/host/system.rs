//! The heap and the clock that the tests lend to the core.

use std::alloc::{self, Layout};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use postlude_core::backend::{Heap, Local, Settings};
use postlude_core::{Instant, Platform, Runner, Status};

pub struct System;

// SAFETY: both go straight to the global allocator.
unsafe impl Heap for System {
    unsafe fn alloc(layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches that the layout is not empty.
        unsafe { alloc::alloc(layout) }
    }

    unsafe fn dealloc(block: *mut u8, layout: Layout) {
        // SAFETY: the caller vouches that `alloc` gave this block, for this layout.
        unsafe { alloc::dealloc(block, layout) }
    }
}

#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn set(&self, nanos: u64) {
        self.0.store(nanos, Relaxed);
    }
}

impl Platform for Clock {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.load(Relaxed))
    }
}

pub fn dispatcher(platform: impl Platform + Send + 'static, sources: usize) -> Runner<Local> {
    let mut settings = Settings::default();
    settings.sources = sources;
    Runner::new_in::<System, _>(platform, settings).unwrap()
}

/// Polls until there is nothing more to do at this time.
pub fn run(runner: &Runner<Local>) -> Status {
    let due = |status| match status {
        Status::IdleUntil(deadline) => deadline <= runner.now(),
        _ => status == Status::Busy,
    };
    (0..10_000).map(|_| runner.poll()).find(|&status| !due(status)).expect("it never rests")
}

pub fn shut_down(runner: &Runner<Local>) {
    runner.request_shutdown(std::time::Duration::ZERO);
    assert_eq!(run(runner), Status::Stopped);
}
