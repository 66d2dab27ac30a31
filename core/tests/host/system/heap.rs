//! Storage for the multicore build.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};

use postlude_core::backend::{Heap, Local, Settings};
use postlude_core::*;

struct System;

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

pub fn mailbox<M: Send + 'static, const N: usize>() -> Address<M> {
    Address::new_in::<System>(N).unwrap()
}

pub fn pool<T: 'static, const N: usize>() -> PoolHandle<T> {
    PoolHandle::new_in::<System>(N).unwrap()
}

pub fn dispatcher<const SOURCES: usize>(platform: impl Platform + Send + 'static) -> Runner<Local> {
    let mut settings = Settings::default();
    settings.sources = SOURCES;
    Runner::new_in::<System, _>(platform, settings).unwrap()
}

pub fn spawner<const N: usize>(runner: &Runner<Local>, priority: Priority) -> Spawner<256, Local> {
    runner.spawner_in::<System, 256>(N, priority.into()).unwrap()
}

/// Registers a handler of any size.
pub fn register<M>(
    runner: &Runner<Local>,
    mailbox: Address<M>,
    options: impl Into<Options>,
    handler: impl Handler<M> + 'static,
) -> Result<Registration<M>, SetupError> {
    let registered = runner.register_in::<System, _, _>(mailbox, options.into(), handler);
    registered.map_err(|refused| refused.reason)
}
