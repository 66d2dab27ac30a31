//! A CUDA stream, and a ring of events that says how far it has got.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Poll;

use cudarc::driver;
use postlude_core::Failure;
use postlude_core::backend::{Engine, Queue, Slot, Work};
use postlude_core::stream::{Location, Stream, StreamError};
use postlude_std::backend::slots;

use crate::driver::{Code, Event, RawStream, is_capturing, record};
use crate::retired::{Retires, Retiring, lock};
use crate::watcher::{Losses, Watcher};
use crate::{CudaError, Kernel};

/// A [`Stream`] on a GPU. Its kernels are PTX, or whatever [`enqueue`](Self::enqueue) queues, and
/// its host packets are pinned.
///
/// A call makes the device's context the calling thread's, as cudarc's calls do. A closure of
/// [`then`](Stream::then) runs in that context too.
///
/// # Blocking
///
/// The driver holds only about 1,000 launches, copies and events for a stream. Beyond that a call
/// waits for the GPU, and other calls on that stream sleep behind it.
///
/// ```no_run
/// # mod postlude { pub use postlude_cuda as cuda; }
/// # use postlude_core::{Address, Task, stream::Stream};
/// # fn example(tasks: Address<Task>) -> Result<(), Box<dyn std::error::Error>> {
/// let device = postlude::cuda::Device::open(0)?;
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
    /// Held for each submission, which may block in the driver.
    submitting: Mutex<()>,
    /// It is in the watcher's round.
    watched: AtomicBool,
    /// How many operations it has accepted, with one that is being submitted.
    offered: AtomicU64,
    /// Those that the watcher has added to its own.
    counted: Mutex<Losses>,
}

pub(crate) struct Objects {
    pub stream: RawStream,
    /// The application has a way to the stream, and may queue work on it at any time.
    pub is_shared: AtomicBool,
    /// One for each of the queue's slots.
    marks: Box<[Mark]>,
}

impl Retires for Objects {
    fn is_unused(&mut self) -> bool {
        self.stream.is_unused()
    }
}

/// Where an operation ends.
pub(crate) struct Mark {
    pub event: Event,
    /// One of the two below, or why the event could not be recorded. The queue's lock orders its
    /// uses.
    state: AtomicU32,
}

const RECORDED: u32 = 0;
/// The operation is over as soon as those before it are.
const NOT_NEEDED: u32 = u32::MAX;

impl Mark {
    /// Work may be running by now, so a failure here is the stream's and not the call's.
    pub fn set(&self, recorded: Result<(), Code>) {
        self.state.store(recorded.err().map_or(RECORDED, |code| code.0), Relaxed);
    }
}

thread_local!(static IS_SUBMITTING: Cell<bool> = const { Cell::new(false) });

/// A thread has one at a time, so the closures of two streams cannot wait for each other.
struct Submission<'a>(#[expect(dead_code, reason = "it is only held")] MutexGuard<'a, ()>);

impl Drop for Submission<'_> {
    fn drop(&mut self) {
        IS_SUBMITTING.set(false);
    }
}

impl CudaStream {
    pub(crate) fn new(
        watcher: &Arc<Watcher>,
        stream: RawStream,
        depth: usize,
    ) -> Result<Self, CudaError> {
        let (queue, context) = (Queue::new(slots(depth)?), &watcher.context);
        let mark = |_| Ok(Mark { event: Event::create(context)?, state: NOT_NEEDED.into() });
        let marks = (0..depth).map(mark).collect::<Result<_, Code>>()?;
        let is_shared = stream.is_adopted().into();
        let objects = Retiring::new(Objects { stream, is_shared, marks }, context);
        let (watcher, (submitting, watched, offered, counted)) =
            (watcher.clone(), Default::default());
        let inner = Inner { queue, objects, watcher, submitting, watched, offered, counted };
        let stream = Self(Arc::new(inner));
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

    pub(crate) fn objects(&self) -> &Objects {
        &self.0.objects
    }

    /// Does all of a submission but `start`, which sets the operation's mark if it succeeds.
    pub(crate) fn admit(
        &self,
        ticket: u64,
        start: impl FnOnce(&Mark) -> Result<(), StreamError>,
    ) -> Result<(), StreamError> {
        // Asked twice, so that calls which are sure to be refused cannot keep a shutdown waiting.
        self.watcher().admit()?;
        // Either a shutdown sees this, or the next line sees the shutdown.
        self.0.offered.store(ticket + 1, SeqCst);
        let started = self.watcher().admit().and_then(|()| start(self.mark(ticket)));
        started.inspect_err(|_| self.0.offered.store(ticket, SeqCst))
    }

    /// Comes before any call that queues work.
    pub(crate) fn make_ready(&self) -> Result<(), StreamError> {
        self.watcher().context.bind().map_err(|code| self.watcher().refusal(code))?;
        match self.objects().is_shared.load(Relaxed) {
            true => self.refuse_capture(&self.objects().stream.cudarc),
            false => Ok(()),
        }
    }

    pub(crate) fn refuse_capture(&self, stream: &driver::CudaStream) -> Result<(), StreamError> {
        match is_capturing(stream).map_err(|code| self.watcher().refusal(code))? {
            true => Err(StreamError::Capturing),
            false => Ok(()),
        }
    }

    /// # Safety
    ///
    /// The caller is the [`Engine::submit`] that was given `work`.
    unsafe fn start(&self, work: &Work<Self>, mark: &Mark) -> Result<(), StreamError> {
        let Objects { stream, is_shared, .. } = self.objects();
        // All the work on a stream that is ours alone has events already.
        if matches!(work, Work::Report) && !is_shared.load(Relaxed) {
            mark.state.store(NOT_NEEDED, Relaxed);
            return Ok(());
        }
        self.make_ready()?;
        let refusal = |code| self.watcher().refusal(code);
        let started = match work {
            // SAFETY: the queue has checked the spans with `can_copy`, and keeps them.
            Work::Copy { from, to } if to.len > 0 => unsafe { stream.copy(from, to) },
            // SAFETY: the queue has checked that the span is on this device, and keeps it.
            Work::Fill { to, byte } if to.len > 0 => unsafe { stream.fill(to, *byte) },
            // SAFETY: the queue has prepared the kernel for these spans, and keeps them.
            Work::Launch { kernel, inputs, output } => unsafe {
                kernel.launch(stream, inputs, output)
            },
            // If that event has been recorded again meanwhile, this waits a little too long. The
            // queue asks the other stream when it is over, so it needs no mark.
            Work::Wait { stream: other, ticket } => {
                return stream.wait(&other.mark(*ticket).event).map_err(refusal);
            }
            _ => Ok(()),
        };
        started.map_err(refusal)?;
        mark.set(record(&mark.event, &stream.cudarc));
        Ok(())
    }

    fn mark(&self, ticket: u64) -> &Mark {
        let marks = &self.0.objects.marks;
        &marks[(ticket % marks.len() as u64) as usize]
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
// kernel, whoever loaded or launched it vouched for that), and `check` says that it is over only
// when an event that was recorded after it is.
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
        // SAFETY: this is `submit`.
        self.admit(ticket, |mark| unsafe { self.start(work, mark) })
    }

    unsafe fn check(&self, ticket: u64, _: &Work<Self>) -> Poll<Result<(), Failure>> {
        let mark = self.mark(ticket);
        let complete = match mark.state.load(Relaxed) {
            NOT_NEEDED => Ok(true),
            RECORDED => mark.event.is_complete(),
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

    fn can_fill(&self) -> bool {
        true
    }

    fn before_submit(&self) -> Result<impl Sized, StreamError> {
        if IS_SUBMITTING.replace(true) {
            return Err(StreamError::Nested);
        }
        Ok(Submission(lock(&self.0.submitting)))
    }

    fn before_closure(&self) -> impl Sized {
        let context = &self.watcher().context;
        (!context.is_inherited()).then(|| context.visit())
    }

    fn note_listener(&self, platform: Option<usize>) {
        self.watcher().note_listener(platform);
    }
}

impl fmt::Debug for CudaStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudaStream").field(&self.location()).field(&self.figures()).finish()
    }
}
