//! Storage for the multicore build.

use std::alloc::Layout;

use postlude_core::backend::{Heap, Settings};
use postlude_core::*;

use super::{Frozen, Rig, SOURCES};

/// Reports leaks, and spoils what is freed, so that loom rejects any later use of it.
struct Watched;

// SAFETY: both go to the global allocator, by way of loom.
unsafe impl Heap for Watched {
    unsafe fn alloc(layout: Layout) -> *mut u8 {
        // SAFETY: the caller vouches that the layout is not empty.
        unsafe { loom::alloc::alloc(layout) }
    }

    unsafe fn dealloc(block: *mut u8, layout: Layout) {
        // SAFETY: the caller vouches that the block is ours, of this layout, and done with.
        unsafe {
            block.write_bytes(0xA5, layout.size());
            loom::alloc::dealloc(std::hint::black_box(block), layout);
        }
    }
}

pub fn mailbox<M: Send + 'static>(capacity: usize) -> Address<M> {
    Address::new_in::<Watched>(capacity).unwrap()
}

pub fn pool<T: 'static>(capacity: usize) -> PoolHandle<T> {
    PoolHandle::new_in::<Watched>(capacity).unwrap()
}

pub(super) fn dispatcher(platform: Frozen, runners: usize, linger: u32) -> Runner {
    let mut settings = Settings::default();
    (settings.runners, settings.sources, settings.linger) = (runners, SOURCES, linger);
    Runner::new_in::<Watched, _>(platform, settings).unwrap()
}

pub(super) fn register<M>(
    runner: &Runner,
    mailbox: Address<M>,
    handler: impl Handler<M> + Send + 'static,
) -> Result<Registration<M>, SetupError> {
    let registered = runner.register_in::<Watched, _, _>(mailbox, Options::new(), handler);
    registered.map_err(|refused| refused.reason)
}

pub(super) fn register_concurrent<M>(
    runner: &Runner,
    mailbox: Address<M>,
    handler: impl ConcurrentHandler<M> + Send + 'static,
) -> Registration<M> {
    runner.register_concurrent_in::<Watched, _, _>(mailbox, Options::new(), handler).unwrap()
}

pub(super) fn spawner(runner: &Runner) -> Spawner {
    runner.spawner_in::<Watched, _>(1, Options::new()).unwrap()
}

impl Rig {
    /// Like [`serial`](Self::serial), with a priority.
    pub fn ranked<M: Send + 'static>(
        &self,
        priority: Priority,
        capacity: usize,
        handler: impl Handler<M> + Send + 'static,
    ) -> Registration<M> {
        self.register_in::<Watched, _, _>(mailbox(capacity), priority.into(), handler).unwrap()
    }
}
