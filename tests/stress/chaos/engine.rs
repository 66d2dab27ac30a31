//! A stream whose every method now and then panics.

use std::sync::Arc;
use std::task::Poll;

use postlude::Failure;
use postlude::backend::{Engine, Pump, Queue, Slot, Work, perform, slots};
use postlude::stream::{Allocate, HostKernel, Location, Packets, StreamError};

use crate::faults::Site;

pub struct Fickle(Arc<(Queue<Self>, Pump<Self>)>);

impl Fickle {
    pub fn new(depth: usize, pump: Pump<Self>) -> Self {
        Self(Arc::new((Queue::new(slots(depth).unwrap()), pump)))
    }
}

/// Does `work` with a rare panic before or after it, which faults the stream for the round.
fn riskily<T>(site: Site, work: impl FnOnce() -> T) -> T {
    site.maybe_panic_uncounted(64);
    let outcome = work();
    site.maybe_panic_uncounted(64);
    outcome
}

impl Clone for Fickle {
    fn clone(&self) -> Self {
        Site::EngineClone.stumble(8);
        Self(self.0.clone())
    }
}

// SAFETY: clones share one queue. Spans are touched only within `check`, by `perform`.
unsafe impl Engine for Fickle {
    type Kernel = HostKernel;
    type Slots = Box<[Slot<Self>]>;

    fn queue(&self) -> &Queue<Self> {
        Site::EngineQueue.stumble(32);
        &self.0.0
    }

    fn location(&self) -> Location {
        Site::EngineLocation.stumble(4);
        Location::Host
    }

    fn can_copy(&self, from: Location, to: Location) -> bool {
        Site::EngineCanCopy.stumble(4);
        from.is_host() && to.is_host()
    }

    fn prepare(
        &self,
        kernel: &HostKernel,
        lens: &[usize],
    ) -> Result<(HostKernel, usize), StreamError> {
        Site::EnginePrepare.maybe_panic_uncounted(8);
        kernel.prepare(lens)
    }

    unsafe fn submit(&self, _: u64, _: &Work<Self>) -> Result<(), StreamError> {
        riskily(Site::EngineSubmit, || self.0.1.admit())
    }

    unsafe fn check(&self, _: u64, work: &Work<Self>) -> Poll<Result<(), Failure>> {
        // SAFETY: this is `check`, and `can_copy` and `location` let only host memory in.
        Poll::Ready(riskily(Site::EngineCheck, || unsafe { perform(work) }))
    }

    fn wake(&self) {
        Site::EngineWake.stumble(8);
        Pump::wake(self, |stream| &stream.0.1);
    }
}

impl Allocate for Fickle {
    fn device_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError> {
        self.host_packets(count, capacity)
    }
}
