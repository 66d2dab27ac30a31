//! Asks each of a device's busy streams in turn whether its oldest operation is over.
//!
//! The device's thread does that, and so may one idle worker at a time; [`Pace`] says when.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use postlude_core::backend::{Progress, Queue};
use postlude_core::stream::{Location, Stream, StreamError, StreamFigures};
use postlude_core::{Failure, Instant, SetupError};
use postlude_std::backend::{Polled, Polling, inside_handler, now};

use crate::driver::{Code, Context, Relaxation};
use crate::pace::Pace;
use crate::retired::{Retiring, lock};
use crate::stream::WeakStream;
use crate::{CudaStream, DeviceReport};

/// How many operations of one stream are finished before the next has its turn.
const TURN: usize = 32;

pub(crate) struct Watcher {
    pub context: Arc<Context>,
    /// Releasing a context calls the driver, so the last reference must be a retired one.
    _context: Retiring<()>,
    /// The contexts whose memory this one can copy directly.
    peers: Mutex<Vec<(Location, Retiring<()>)>>,
    /// Held while shutdown decides to stop, so that nothing is enrolled or admitted meanwhile.
    streams: Mutex<Vec<WeakStream>>,
    round: Round,
    pub pace: Pace,
    /// Its place among the devices that workers ask, for as long as its thread runs.
    polling: OnceLock<Polling>,
    /// The code that ruined the context, or zero.
    fault: AtomicU32,
    /// When shutdown gives up, once it has been asked for.
    deadline: Mutex<Instant>,
    closing: AtomicBool,
    stopped: AtomicBool,
    /// Work was left when it stopped.
    timed_out: AtomicBool,
    /// Those of all its streams, whether or not they are still there.
    losses: Mutex<Losses>,
}

/// The streams that may have work. Whoever is asking writes this all the time.
#[derive(Default)]
#[repr(align(128))]
struct Round {
    /// It has room for them all.
    waiting: Mutex<VecDeque<CudaStream>>,
    /// How many are waiting, or are having their turn.
    len: AtomicUsize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Losses {
    failed: u64,
    quarantined: u64,
}

impl Watcher {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            _context: Retiring::new((), &context),
            peers: Mutex::default(),
            streams: Mutex::default(),
            round: Round::default(),
            pace: Pace::new(),
            polling: OnceLock::new(),
            fault: AtomicU32::new(0),
            deadline: Mutex::new(Instant::MAX),
            closing: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            timed_out: AtomicBool::new(false),
            losses: Mutex::default(),
        }
    }

    /// The thread calls it before anything else can use the device.
    pub fn let_workers_ask(self: &Arc<Self>) {
        Polling::begin(self.clone()).into_iter().for_each(|place| _ = self.polling.set(place));
    }

    pub fn note_listener(&self, platform: Option<usize>) {
        if let Some(polling) = self.polling.get() {
            self.pace.note_listener(now());
            polling.note_listener(platform);
        }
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
        let mut streams = lock(&self.streams);
        if self.closing.load(SeqCst) {
            return Err(SetupError::ShuttingDown);
        }
        streams.retain(WeakStream::is_alive);
        streams.push(stream);
        lock(&self.round.waiting).reserve(streams.len());
        Ok(())
    }

    /// Whether the caller may queue work. During shutdown handlers may, so that pipelines finish.
    pub fn admit(&self) -> Result<(), StreamError> {
        if self.context.is_inherited() {
            return Err(StreamError::Closed);
        }
        if let Some(failure) = self.fault() {
            return Err(StreamError::Faulted(failure));
        }
        let has_stopped = || {
            let _deciding = lock(&self.streams);
            self.stopped.load(Relaxed)
        };
        let closed = self.closing.load(SeqCst) && (!inside_handler() || has_stopped());
        if closed { Err(StreamError::Closed) } else { Ok(()) }
    }

    /// Says what a failed call means, and faults the whole device if it means that.
    pub fn refusal(&self, code: Code) -> StreamError {
        if !code.is_sticky() {
            return StreamError::Driver(code.0);
        }
        let _ = self.fault.compare_exchange(0, code.0, Relaxed, Relaxed);
        self.pace.rouse();
        StreamError::Faulted(Failure::Device(code.0))
    }

    pub fn watch(&self, stream: &CudaStream) {
        if !self.context.is_inherited() {
            self.join_round(stream);
            self.pace.rouse();
        }
    }

    pub fn request_shutdown(&self, limit: Duration) {
        let mut deadline = lock(&self.deadline);
        *deadline = deadline.min(now() + limit);
        self.closing.store(true, SeqCst);
        self.pace.rouse();
    }

    /// The thread's whole life.
    pub fn run(&self) -> DeviceReport {
        let (mut time, mut faulted) = (now(), false);
        loop {
            let news = self.pace.take_news();
            let progress =
                if self.pace.is_leased(time) { Progress::Waiting } else { self.go_round() };
            if let Some(failure) = self.fault().filter(|_| !faulted) {
                faulted = true;
                self.live_streams().iter().for_each(|stream| Queue::abort(stream, failure));
            }
            time = now();
            let closing = self.closing.load(SeqCst);
            let is_late = || time >= *lock(&self.deadline);
            if closing && self.stop_if(|is_idle| is_idle || is_late()) {
                self.fail_what_is_left();
                // A worker may be in the middle of telling someone.
                self.polling.get().into_iter().for_each(Polling::end);
                return self.report(self.timed_out.load(Relaxed));
            }
            if news || progress == Progress::Advanced {
                self.pace.note_news(time);
            } else {
                self.pace.wait(time, progress == Progress::Waiting || closing);
            }
        }
    }

    /// Refuses all work from now on if `is_time`, which is told whether nothing is pending. Returns
    /// whether it has stopped.
    pub fn stop_if(&self, is_time: impl FnOnce(bool) -> bool) -> bool {
        // No stream is enrolled during shutdown, so the list stays complete.
        let streams = self.live_streams();
        let _deciding = lock(&self.streams);
        if !self.stopped.load(Relaxed) {
            // A closure may pass work to a stream that has been looked at, so this looks twice.
            let look = || streams.iter().map(CudaStream::accepted_if_idle).sum::<Option<u64>>();
            let is_idle = look().is_some_and(|accepted| look() == Some(accepted));
            if is_time(is_idle) {
                self.timed_out.store(!is_idle, Relaxed);
                self.stopped.store(true, Relaxed);
            }
        }
        self.stopped.load(Relaxed)
    }

    /// For a device that has stopped. Several threads may do this at once.
    pub fn fail_what_is_left(&self) {
        while let Some(stream) = self.next_in_round() {
            stream.set_watched(false);
            self.round.len.fetch_sub(1, SeqCst);
            self.fail_if_busy(&stream);
        }
        // One is out of the round while it has its turn, and may be stuck there.
        self.live_streams().iter().for_each(|stream| self.fail_if_busy(stream));
    }

    pub fn report(&self, timed_out: bool) -> DeviceReport {
        self.live_streams().iter().for_each(|stream| self.count_losses(stream));
        let Losses { failed, quarantined } = *lock(&self.losses);
        DeviceReport { timed_out, failed, quarantined, fault: self.fault() }
    }

    fn fault(&self) -> Option<Failure> {
        Some(self.fault.load(Relaxed)).filter(|&code| code != 0).map(Failure::Device)
    }

    fn join_round(&self, stream: &CudaStream) {
        if stream.set_watched(true) {
            return;
        }
        // Either this sees that the device has stopped, or its last look finds the stream.
        let mut round = lock(&self.round.waiting);
        if !self.stopped.load(Relaxed) {
            self.round.len.fetch_add(1, SeqCst);
            return round.push_back(stream.clone());
        }
        drop(round);
        stream.set_watched(false);
        self.fail_if_busy(stream);
    }

    fn next_in_round(&self) -> Option<CudaStream> {
        lock(&self.round.waiting).pop_front()
    }

    /// Gives each stream a turn. It says `Idle` only if no other thread has one either.
    fn go_round(&self) -> Progress {
        let mut has_advanced = false;
        for stream in (0..self.round.len.load(SeqCst)).map_while(|_| self.next_in_round()) {
            stream.set_watched(false);
            let mut progress = Progress::Advanced;
            for _ in 0..TURN {
                progress = advance(&stream);
                if progress != Progress::Advanced {
                    break;
                }
                has_advanced = true;
            }
            if progress == Progress::Idle {
                self.count_losses(&stream);
            } else {
                self.join_round(&stream);
            }
            self.round.len.fetch_sub(1, SeqCst);
        }
        match self.round.len.load(SeqCst) {
            _ if has_advanced => Progress::Advanced,
            0 => Progress::Idle,
            _ => Progress::Waiting,
        }
    }

    fn live_streams(&self) -> Vec<CudaStream> {
        lock(&self.streams).iter().filter_map(WeakStream::upgrade).collect()
    }

    fn fail_if_busy(&self, stream: &CudaStream) {
        if stream.figures().pending > 0 {
            Queue::abort(stream, Failure::ShuttingDown);
        }
        self.count_losses(stream);
    }

    /// Called whenever a stream runs out of work, since it may then be dropped.
    fn count_losses(&self, stream: &CudaStream) {
        let StreamFigures { fault: Some(fault), failed, quarantined, .. } = stream.figures() else {
            return;
        };
        // The GPU still has that work, even if it was another device's deadline that failed it.
        if fault == Failure::ShuttingDown && failed > 0 {
            self.context.overrun.store(true, Relaxed);
        }
        let (mut total, mut counted) = (lock(&self.losses), lock(stream.counted()));
        total.failed += failed.saturating_sub(counted.failed);
        total.quarantined += quarantined.saturating_sub(counted.quarantined);
        counted.failed = counted.failed.max(failed);
        counted.quarantined = counted.quarantined.max(quarantined);
    }
}

impl Polled for Watcher {
    fn poll(&self) -> bool {
        let is_busy = self.round.len.load(Relaxed) > 0 && !self.context.is_inherited();
        if !is_busy || self.closing.load(Relaxed) {
            return false;
        }
        let time = now();
        if !self.pace.take_lease(time) {
            return false;
        }
        // The worker's handlers may have a context and a capture of their own.
        let Ok(_relaxed) = Relaxation::begin() else { return false };
        let _visit = self.context.visit();
        let (progress, is_busy) = (self.go_round(), self.round.len.load(Relaxed) > 0);
        if is_busy && progress == Progress::Advanced {
            self.pace.note_news(time);
        }
        is_busy
    }
}

/// A completion's constructor, a waker or a destructor may panic, and so may that panic's payload.
fn advance(stream: &CudaStream) -> Progress {
    catch_unwind(AssertUnwindSafe(|| Queue::advance(stream))).unwrap_or_else(|payload| {
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
        Progress::Advanced
    })
}
