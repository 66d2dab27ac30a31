//! A device's thread, which asks each busy stream in turn whether its oldest operation is over.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use postlude_core::backend::{Progress, Queue};
use postlude_core::stream::{Location, Stream, StreamError};
use postlude_core::{Failure, Instant, SetupError};
use postlude_std::backend::{inside_handler, now, spins_in};

use crate::driver::{Code, Context};
use crate::retired::{Retiring, lock};
use crate::stream::WeakStream;
use crate::{CudaStream, DeviceReport};

const DEFAULT_SPIN: Duration = Duration::from_micros(100);
/// A nap is this fraction of the time waited so far, which bounds the delay that it adds.
const NAP_DIVISOR: u32 = 8;
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// How many operations of one stream are finished before the next has its turn.
const TURN: usize = 32;

pub(crate) struct Watcher {
    pub context: Arc<Context>,
    /// Releasing a context calls the driver, so the last reference must be a retired one.
    _context: Retiring<()>,
    /// The contexts whose memory this one can copy directly.
    peers: Mutex<Vec<(Location, Retiring<()>)>>,
    streams: Mutex<Vec<WeakStream>>,
    /// The streams that may have work. It has room for them all.
    round: Mutex<VecDeque<CudaStream>>,
    /// Something has happened that the thread has not looked at.
    news: AtomicBool,
    pub thread: OnceLock<Thread>,
    spin_nanos: AtomicU64,
    /// The code that ruined the context, or zero.
    fault: AtomicU32,
    /// When shutdown gives up, once it has been asked for.
    deadline: Mutex<Instant>,
    closing: AtomicBool,
    stopped: AtomicBool,
}

impl Watcher {
    pub fn new(context: Arc<Context>) -> Self {
        let watcher = Self {
            context: context.clone(),
            _context: Retiring::new((), &context),
            peers: Mutex::default(),
            streams: Mutex::default(),
            round: Mutex::default(),
            news: AtomicBool::new(false),
            thread: OnceLock::new(),
            spin_nanos: AtomicU64::new(0),
            fault: AtomicU32::new(0),
            deadline: Mutex::new(Instant::MAX),
            closing: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
        };
        watcher.set_spin(DEFAULT_SPIN);
        watcher
    }

    pub fn set_spin(&self, spin: Duration) {
        let nanos = spin.as_nanos().try_into().unwrap_or(u64::MAX);
        self.spin_nanos.store(if spins_in(spin) == 0 { 0 } else { nanos }, Relaxed);
    }

    pub fn add_peer(&self, peer: &Arc<Context>) {
        if !self.reaches(peer.location()) {
            // Keeping the context keeps its address from naming another.
            lock(&self.peers).push((peer.location(), Retiring::new((), peer)));
        }
    }

    pub fn reaches(&self, location: Location) -> bool {
        lock(&self.peers).iter().any(|(peer, _)| *peer == location)
    }

    pub fn enrol(&self, stream: WeakStream) -> Result<(), SetupError> {
        if self.closing.load(Relaxed) {
            return Err(SetupError::ShuttingDown);
        }
        let mut streams = lock(&self.streams);
        streams.retain(WeakStream::is_alive);
        streams.push(stream);
        lock(&self.round).reserve(streams.len());
        Ok(())
    }

    /// Whether the caller may queue work. During shutdown handlers may, so that pipelines finish.
    pub fn admit(&self) -> Result<(), StreamError> {
        if let Some(failure) = self.fault() {
            return Err(StreamError::Faulted(failure));
        }
        let closed =
            self.closing.load(Relaxed) && (!inside_handler() || self.stopped.load(Relaxed));
        if closed { Err(StreamError::Closed) } else { Ok(()) }
    }

    /// Says what a failed call means, and faults the whole device if it means that.
    pub fn refusal(&self, code: Code) -> StreamError {
        if !code.is_sticky() {
            return StreamError::Driver(code.0);
        }
        let _ = self.fault.compare_exchange(0, code.0, Relaxed, Relaxed);
        self.rouse();
        StreamError::Faulted(Failure::Device(code.0))
    }

    pub fn watch(&self, stream: &CudaStream) {
        self.join_round(stream);
        // Either this sees that the thread has stopped, or its last look finds the stream.
        if self.stopped.load(SeqCst) {
            self.abort_round();
        } else {
            self.rouse();
        }
    }

    pub fn request_shutdown(&self, limit: Duration) {
        let mut deadline = lock(&self.deadline);
        *deadline = deadline.min(now() + limit);
        self.closing.store(true, Relaxed);
        self.rouse();
    }

    /// The thread's whole life.
    pub fn run(&self) -> DeviceReport {
        let (mut last_news, mut faulted) = (now(), false);
        loop {
            let news = self.news.load(Relaxed) && self.news.swap(false, SeqCst);
            let progress = self.go_round();
            if let Some(failure) = self.fault().filter(|_| !faulted) {
                faulted = true;
                self.live_streams().iter().for_each(|stream| abort(stream, failure));
            }
            let (time, closing) = (now(), self.closing.load(Relaxed));
            if closing {
                let idle = self.is_idle();
                if idle || time >= *lock(&self.deadline) {
                    return self.stop(!idle);
                }
            }
            if news || progress == Progress::Advanced {
                last_news = time;
                continue;
            }
            let waited = time.duration_since(last_news);
            if waited < Duration::from_nanos(self.spin_nanos.load(Relaxed)) {
                self.spin(progress);
            } else if progress == Progress::Waiting || closing {
                thread::park_timeout((waited / NAP_DIVISOR).min(LONGEST_NAP));
            } else if !self.news.load(SeqCst) {
                thread::park();
            }
        }
    }

    pub fn report(&self, timed_out: bool) -> DeviceReport {
        let figures: Vec<_> = self.live_streams().iter().map(Stream::figures).collect();
        DeviceReport {
            timed_out,
            failed: figures.iter().map(|figures| figures.failed).sum(),
            quarantined: figures.iter().map(|figures| figures.quarantined).sum(),
            fault: self.fault(),
        }
    }

    fn fault(&self) -> Option<Failure> {
        Some(self.fault.load(Relaxed)).filter(|&code| code != 0).map(Failure::Device)
    }

    fn rouse(&self) {
        self.news.store(true, SeqCst);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    /// With nothing to query, it stays off the lock that the next submission needs.
    fn spin(&self, progress: Progress) {
        let spins = if progress == Progress::Idle { 64 } else { 1 };
        (0..spins).take_while(|_| !self.news.load(Relaxed)).for_each(|_| std::hint::spin_loop());
    }

    fn join_round(&self, stream: &CudaStream) {
        if !stream.set_watched(true) {
            lock(&self.round).push_back(stream.clone());
        }
    }

    fn next_in_round(&self) -> Option<CudaStream> {
        lock(&self.round).pop_front()
    }

    /// Gives each stream a turn, and returns the most that any did.
    fn go_round(&self) -> Progress {
        let (streams, mut most) = (lock(&self.round).len(), Progress::Idle);
        for stream in (0..streams).map_while(|_| self.next_in_round()) {
            stream.set_watched(false);
            // A completion's constructor, a waker or a destructor may panic.
            let advance = || catch_unwind(AssertUnwindSafe(|| Queue::advance(&stream)));
            let mut progress = Progress::Advanced;
            for _ in 0..TURN {
                progress = advance().unwrap_or(Progress::Advanced);
                if progress != Progress::Advanced {
                    break;
                }
                most = progress;
            }
            if progress != Progress::Idle {
                self.join_round(&stream);
                most = if most == Progress::Idle { progress } else { most };
            }
        }
        most
    }

    fn live_streams(&self) -> Vec<CudaStream> {
        lock(&self.streams).iter().filter_map(WeakStream::upgrade).collect()
    }

    /// A closure may pass work to a stream that has been looked at, so this looks twice.
    fn is_idle(&self) -> bool {
        let streams = self.live_streams();
        let look = || {
            let figures = streams.iter().map(Stream::figures);
            figures
                .map(|figures| (figures.pending == 0).then_some(figures.accepted))
                .sum::<Option<u64>>()
        };
        look().is_some_and(|accepted| look() == Some(accepted))
    }

    fn stop(&self, timed_out: bool) -> DeviceReport {
        let streams = self.live_streams();
        self.stopped.store(true, SeqCst);
        self.abort_round();
        let report = self.report(timed_out);
        drop(streams);
        report
    }

    fn abort_round(&self) {
        while let Some(stream) = self.next_in_round() {
            stream.set_watched(false);
            let before = stream.figures();
            if before.pending > 0 {
                abort(&stream, Failure::ShuttingDown);
            }
            if stream.figures().failed > before.failed {
                self.context.overrun.store(true, Relaxed);
            }
        }
    }
}

fn abort(stream: &CudaStream, failure: Failure) {
    while catch_unwind(AssertUnwindSafe(|| Queue::abort(stream, failure))).is_err() {}
}
