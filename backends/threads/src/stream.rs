//! A stream whose copies and kernels run on the pool's workers.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use postlude_core::backend::{Engine, Queue, Slot, Work};
use postlude_core::stream::{HostStream, Location, Packets, Stream, StreamError};
use postlude_core::{Failure, Options, SetupError};
use postlude_std::backend::{Pump, perform, slots};
use postlude_std::stream::{Allocate, HostKernel};

use crate::ThreadPool;

/// A [`Stream`] on a [`ThreadPool`]. It is one of the pool's handlers, so it runs one operation at
/// a time, and several streams run side by side while there are free workers.
///
/// ```
/// # use postlude_core::{Task, stream::Stream};
/// # use postlude_threads::ThreadPool;
/// let pool = ThreadPool::builder().build()?;
/// let tasks = pool.register(16, Task::run)?;
/// let stream = pool.stream(16)?;
/// stream.then(&tasks, |status| println!("the stream got here: {status:?}"))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ThreadStream(Arc<(Arc<Queue<Self>>, Pump<Self>)>);

impl ThreadPool {
    /// Makes a stream that holds up to `depth` operations.
    ///
    /// # Errors
    ///
    /// `depth` is not from 1 to 65,536, there is no memory, or the pool is shutting down.
    pub fn stream(&self, depth: usize) -> Result<ThreadStream, SetupError> {
        self.stream_with(depth, "stream")
    }

    /// Like [`stream`](Self::stream), with a name or a priority for its handler.
    ///
    /// # Errors
    ///
    /// As for `stream`.
    pub fn stream_with(
        &self,
        depth: usize,
        options: impl Into<Options>,
    ) -> Result<ThreadStream, SetupError> {
        let queue = Arc::new(Queue::new(slots(depth)?));
        let pump = Pump::new(self, options.into())?.listed(queue.clone());
        let stream = ThreadStream(Arc::new((queue, pump)));
        // A queue belongs to the process that first uses it.
        stream.figures();
        Ok(stream)
    }
}

// SAFETY: clones share one queue. Spans are touched only within `check`, by `perform`, which
// contains a kernel's panic.
unsafe impl Engine for ThreadStream {
    type Kernel = HostKernel;
    type Slots = Box<[Slot<Self>]>;

    fn queue(&self) -> &Queue<Self> {
        &self.0.0
    }

    fn location(&self) -> Location {
        Location::Host
    }

    fn can_copy(&self, from: Location, to: Location) -> bool {
        from.is_host() && to.is_host()
    }

    fn prepare(
        &self,
        kernel: &HostKernel,
        lens: &[usize],
    ) -> Result<(HostKernel, usize), StreamError> {
        kernel.prepare(lens)
    }

    unsafe fn submit(&self, _: u64, _: &Work<Self>) -> Result<(), StreamError> {
        self.0.1.admit()
    }

    unsafe fn check(&self, _: u64, work: &Work<Self>) -> Poll<Result<(), Failure>> {
        // SAFETY: this is `check`, and `can_copy` and `location` let only host memory in.
        Poll::Ready(unsafe { perform(work) })
    }

    fn wake(&self) {
        Pump::wake(self, |stream| &stream.0.1);
    }

    fn can_fill(&self) -> bool {
        true
    }
}

// SAFETY: its work starts in `check`, and it copies only host memory.
unsafe impl HostStream for ThreadStream {}

impl Allocate for ThreadStream {
    fn device_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError> {
        self.host_packets(count, capacity)
    }
}

impl fmt::Debug for ThreadStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ThreadStream").field(&self.figures()).finish()
    }
}
