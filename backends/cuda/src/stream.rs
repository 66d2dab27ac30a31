//! A CUDA stream, and a ring of events that says how far it has got.

use std::fmt;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, Weak};
use std::task::Poll;

use postlude_core::Failure;
use postlude_core::backend::{Engine, Queue, Slot, Work};
use postlude_core::stream::{Location, Stream, StreamError};
use postlude_std::backend::slots;

use crate::driver::{Code, Event, RawStream};
use crate::retired::Retiring;
use crate::watcher::{Losses, Watcher};
use crate::{CudaError, Kernel};

/// A [`Stream`] on a GPU. Its kernels are PTX, and its host packets are pinned.
///
/// A call makes the device's context the calling thread's, as cudarc's calls do.
///
/// ```no_run
/// # use postlude_core::{Address, Task, stream::Stream};
/// # fn example(tasks: Address<Task>) -> Result<(), Box<dyn std::error::Error>> {
/// let device = postlude_cuda::Device::open(0)?;
/// let stream = device.stream(64)?;
/// stream.then(&tasks, |status| println!("the GPU got here: {status:?}"))?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct CudaStream(Arc<Inner>);

pub(crate) struct WeakStream(Weak<Inner>);

struct Inner {
    queue: Queue<CudaStream>,
    objects: Retiring<Objects>,
    watcher: Arc<Watcher>,
    /// It is in the watcher's round.
    watched: AtomicBool,
    /// How many operations it has accepted, with one that is being submitted.
    offered: AtomicU64,
    /// Those that the watcher has added to its own.
    counted: Mutex<Losses>,
}

struct Objects {
    stream: RawStream,
    /// One for each of the queue's slots.
    marks: Box<[Mark]>,
}

/// Where an operation ends.
struct Mark {
    event: Event,
    /// Why the event could not be recorded, or zero. The queue's lock orders its uses.
    failure: AtomicU32,
}

impl CudaStream {
    pub(crate) fn new(
        watcher: &Arc<Watcher>,
        stream: RawStream,
        depth: usize,
    ) -> Result<Self, CudaError> {
        let (queue, context) = (Queue::new(slots(depth)?), &watcher.context);
        let mark = |_| Ok(Mark { event: Event::create(context)?, failure: AtomicU32::new(0) });
        let marks = (0..depth).map(mark).collect::<Result<_, Code>>()?;
        let objects = Retiring::new(Objects { stream, marks }, context);
        let (watcher, watched) = (watcher.clone(), AtomicBool::new(false));
        let (offered, counted) = Default::default();
        let stream = Self(Arc::new(Inner { queue, objects, watcher, watched, offered, counted }));
        // A queue belongs to the process that first uses it.
        stream.figures();
        stream.watcher().enrol(WeakStream(Arc::downgrade(&stream.0)))?;
        Ok(stream)
    }

    pub(crate) fn watcher(&self) -> &Watcher {
        &self.0.watcher
    }

    /// Returns what it was before.
    pub(crate) fn set_watched(&self, watched: bool) -> bool {
        self.0.watched.swap(watched, AcqRel)
    }

    /// How many operations it has accepted, if all are over and none is being submitted.
    pub(crate) fn accepted_if_idle(&self) -> Option<u64> {
        let (offered, figures) = (self.0.offered.load(SeqCst), self.figures());
        (figures.pending == 0 && offered <= figures.accepted).then_some(figures.accepted)
    }

    pub(crate) fn counted(&self) -> &Mutex<Losses> {
        &self.0.counted
    }

    /// # Safety
    ///
    /// The caller is the [`Engine::submit`] that was given `work`.
    unsafe fn start(&self, ticket: u64, work: &Work<Self>) -> Result<(), StreamError> {
        let (watcher, stream) = (self.watcher(), &self.0.objects.stream);
        watcher.admit()?;
        let needs_event = self.needs_event(work);
        if !needs_event && matches!(work, Work::Report) {
            return Ok(());
        }
        let refusal = |code| watcher.refusal(code);
        if watcher.context.bind().and_then(|()| stream.is_capturing()).map_err(refusal)? {
            return Err(StreamError::Capturing);
        }
        let started = match work {
            // SAFETY: the queue has checked the spans with `can_copy`, and keeps them.
            Work::Copy { from, to } if to.len > 0 => unsafe { stream.copy(from, to) },
            // SAFETY: the queue has prepared the kernel for these spans, and keeps them.
            Work::Launch { kernel, inputs, output } => unsafe {
                kernel.launch(stream, inputs, output)
            },
            // If that event has been recorded again meanwhile, this waits a little too long.
            Work::Wait { stream: other, ticket } => stream.wait(&other.mark(*ticket).event),
            _ => Ok(()),
        };
        started.map_err(refusal)?;
        if needs_event {
            // The work may be running, so from here a failure is the stream's and not the call's.
            let mark = self.mark(ticket);
            mark.failure.store(stream.record(&mark.event).err().map_or(0, |code| code.0), Relaxed);
        }
        Ok(())
    }

    fn mark(&self, ticket: u64) -> &Mark {
        let marks = &self.0.objects.marks;
        &marks[(ticket % marks.len() as u64) as usize]
    }

    /// All the work on a stream of our own has events already, and a report only follows those.
    fn needs_event(&self, work: &Work<Self>) -> bool {
        match work {
            Work::Copy { .. } | Work::Launch { .. } | Work::Fence => true,
            Work::Report => matches!(self.0.objects.stream, RawStream::Adopted(_)),
            _ => false,
        }
    }
}

impl WeakStream {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn upgrade(&self) -> Option<CudaStream> {
        self.0.upgrade().map(CudaStream)
    }
}

// SAFETY: clones share one queue. The driver runs work in order and touches only its spans (for a
// kernel, its loader vouched for that), and `check` says that it is over only when an event that
// was recorded after it is.
unsafe impl Engine for CudaStream {
    type Kernel = Kernel;
    type Slots = Box<[Slot<Self>]>;

    fn queue(&self) -> &Queue<Self> {
        &self.0.queue
    }

    fn location(&self) -> Location {
        self.watcher().context.location()
    }

    fn can_copy(&self, from: Location, to: Location) -> bool {
        let near = |other| {
            other == self.location() || other == Location::Pinned || self.watcher().reaches(other)
        };
        from == self.location() && near(to) || to == self.location() && near(from)
    }

    fn prepare(&self, kernel: &Kernel, lens: &[usize]) -> Result<(Kernel, usize), StreamError> {
        kernel.prepare(self.location(), lens)
    }

    unsafe fn submit(&self, ticket: u64, work: &Work<Self>) -> Result<(), StreamError> {
        // Asked twice, so that calls which are sure to be refused cannot keep a shutdown waiting.
        self.watcher().admit()?;
        // Either a shutdown sees this, or `start` sees the shutdown.
        self.0.offered.store(ticket + 1, SeqCst);
        // SAFETY: this is `submit`.
        unsafe { self.start(ticket, work) }.inspect_err(|_| self.0.offered.store(ticket, SeqCst))
    }

    unsafe fn check(&self, ticket: u64, work: &Work<Self>) -> Poll<Result<(), Failure>> {
        let mark = self.mark(ticket);
        let complete = match mark.failure.load(Relaxed) {
            _ if !self.needs_event(work) => Ok(true),
            0 => mark.event.is_complete(),
            code => Err(Code(code)),
        };
        match complete {
            Ok(true) => Poll::Ready(Ok(())),
            Ok(false) => Poll::Pending,
            Err(code) => {
                self.watcher().refusal(code);
                Poll::Ready(Err(Failure::Device(code.0)))
            }
        }
    }

    fn wake(&self) {
        self.watcher().watch(self);
    }
}

impl fmt::Debug for CudaStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudaStream").field(&self.location()).field(&self.figures()).finish()
    }
}
