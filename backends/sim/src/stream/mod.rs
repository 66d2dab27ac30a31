//! A stream on a pretended device, which a test can stop, step and break.

mod device;

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use postlude_core::backend::{Engine, Progress, Queue, Slot, Work};
use postlude_core::stream::{DeviceId, HostStream, Location, Packets, Stream, StreamError};
use postlude_core::{Failure, Scheduler, SetupError};
use postlude_std::backend::{Pump, heap_packets, perform, slots};
use postlude_std::stream::{Allocate, HostKernel};

use self::device::{Device, Pace};
use crate::Sim;

/// That of every stream's handler and device, by which faults are aimed at it.
const NAME: &str = "stream";
/// The allowance of a stream that is not paused.
const UNLIMITED: usize = usize::MAX;

/// A [`Stream`] that runs when its [`Sim`] does, unless it is paused.
///
/// As on a GPU, the CPU cannot read its device's packets, and it cannot copy from another device.
///
/// ```
/// # use postlude_core::{Failure, Task, stream::Stream};
/// # use postlude_sim::Sim;
/// let sim = Sim::new();
/// let (stream, tasks) = (sim.stream(8)?, sim.register(8, Task::run)?);
/// stream.pause();
/// stream.then(&tasks, |status| assert_eq!(status, Ok(())))?;
/// stream.then(&tasks, |status| assert_eq!(status, Err(Failure::Device(700))))?;
///
/// assert!(stream.step());
/// stream.fault(Failure::Device(700));
/// sim.run_until_idle();
/// assert_eq!(tasks.figures().handled, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SimStream(Arc<Inner>);

struct Inner {
    queue: Arc<Queue<SimStream>>,
    pump: Pump<SimStream>,
    /// Tells simulators apart: the address of a scheduler that the pump keeps alive.
    sim: usize,
    location: Location,
    /// How many more operations may finish.
    allowance: AtomicUsize,
    /// Only under an explorer.
    pace: Option<Pace>,
}

impl Sim {
    /// Makes a stream that holds up to `depth` operations, on pretended device 0.
    ///
    /// # Errors
    ///
    /// `depth` is not from 1 to 65,536, there is no memory, or the simulator is shutting down.
    pub fn stream(&self, depth: usize) -> Result<SimStream, SetupError> {
        self.stream_on(0, depth)
    }

    /// Like [`stream`](Self::stream), on the pretended device of this number.
    ///
    /// # Errors
    ///
    /// As for `stream`.
    pub fn stream_on(&self, device: usize, depth: usize) -> Result<SimStream, SetupError> {
        let explored = self.world().filter(|world| world.exploration.is_some());
        let queue = Arc::new(Queue::new(slots(depth)?));
        let pump = Pump::new(self, NAME.into())?.listed(queue.clone());
        let stream = SimStream(Arc::new(Inner {
            queue,
            pump: pump.stalled_when(SimStream::is_stalled),
            sim: std::ptr::from_ref::<Scheduler>(self).addr(),
            location: Location::Device(DeviceId::new("sim", device, 0)),
            allowance: AtomicUsize::new(UNLIMITED),
            pace: explored.map(|_| Pace::new(self.runner().remote())),
        }));
        if let Some(world) = explored {
            let pump = stream.0.pump.address();
            world.pumps.borrow_mut().insert(pump.id(), Box::new(pump));
            world.add(Rc::new(Device::new(world, &stream)));
        }
        // A queue belongs to the process that first uses it.
        stream.figures();
        Ok(stream)
    }
}

impl SimStream {
    /// Lets no operation finish, but by [`step`](Self::step). Its simulator can be idle meanwhile,
    /// and a shutdown fails its work without waiting for it.
    pub fn pause(&self) {
        self.0.allowance.store(0, Relaxed);
    }

    /// Lets it run with its simulator again.
    pub fn resume(&self) {
        self.0.allowance.store(UNLIMITED, Relaxed);
        self.wake();
    }

    /// Pauses it, finishes its oldest operation now, and returns whether it could. No handler runs.
    pub fn step(&self) -> bool {
        self.0.allowance.store(1, Relaxed);
        let progress = Queue::advance(self);
        self.pause();
        progress == Progress::Advanced
    }

    /// Breaks it now, as a device fault would: all that is unfinished fails with `failure`.
    pub fn fault(&self, failure: Failure) {
        Queue::abort(self, failure);
    }

    /// Only the test can end a pause. A stream of the same simulator keeps that busy by itself, or
    /// else is stalled too.
    fn is_stalled(&self, awaited: Option<&Self>) -> bool {
        self.is_paused() || awaited.is_some_and(|other| other.0.sim == self.0.sim)
    }

    fn is_paused(&self) -> bool {
        self.0.allowance.load(Relaxed) != UNLIMITED
    }
}

// SAFETY: clones share one queue. Spans are touched only within `check`, by `perform`, which
// contains a kernel's panic.
unsafe impl Engine for SimStream {
    type Kernel = HostKernel;
    type Slots = Box<[Slot<Self>]>;

    fn queue(&self) -> &Queue<Self> {
        &self.0.queue
    }

    fn location(&self) -> Location {
        self.0.location
    }

    fn can_copy(&self, from: Location, to: Location) -> bool {
        [from, to].iter().all(|&end| end.is_host() || end == self.0.location)
    }

    fn prepare(
        &self,
        kernel: &HostKernel,
        lens: &[usize],
    ) -> Result<(HostKernel, usize), StreamError> {
        kernel.prepare(lens)
    }

    unsafe fn submit(&self, _: u64, _: &Work<Self>) -> Result<(), StreamError> {
        self.0.pump.admit()
    }

    unsafe fn check(&self, _: u64, work: &Work<Self>) -> Poll<Result<(), Failure>> {
        let spend = |left: usize| left.checked_sub(usize::from(left != UNLIMITED));
        let is_held_back = |pace: &Pace| !pace.lets_finish(matches!(work, Work::Enqueued(_)));
        if !self.is_paused() && self.0.pace.as_ref().is_some_and(is_held_back)
            || self.0.allowance.fetch_update(Relaxed, Relaxed, spend).is_err()
        {
            return Poll::Pending;
        }
        // SAFETY: this is `check`, and a pretended device's memory is ordinary memory.
        Poll::Ready(unsafe { perform(work) })
    }

    fn wake(&self) {
        self.0.pace.as_ref().inspect(|pace| pace.wake());
        Pump::wake(self, |stream| &stream.0.pump);
    }

    fn can_fill(&self) -> bool {
        true
    }
}

// SAFETY: its work starts in `check`, and a pretended device's memory is ordinary memory.
unsafe impl HostStream for SimStream {}

impl Allocate for SimStream {
    fn device_packets(&self, count: usize, capacity: usize) -> Result<Packets, StreamError> {
        heap_packets(count, capacity, self.0.location)
    }
}

impl fmt::Debug for SimStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimStream").field(&self.0.location).field(&self.figures()).finish()
    }
}
