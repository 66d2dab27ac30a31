//! Driving a stream from a handler, one operation a call.
//!
//! A stream with work has a [`Place`] in its handler's mailbox: a message, or a slot reserved for
//! one. The slot is taken before the first operation is accepted, and again whenever the stream
//! has to wait. So the runtime is not idle meanwhile, and a wake-up from any thread gets through
//! even when shutdown refuses posts.
//!
//! ```text
//!          admit           wake            it must wait
//!   None ─────────▶ Kept ────────▶ Turn ─────────────────▶ Kept, or Stalled if the engine says so
//!     ▲                             │
//!     └────── no work is left ──────┘
//! ```

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Waker};
use std::{fmt, mem};

use postlude_core::backend::{Admits, Engine, Progress, Queue, Remote, Slot};
use postlude_core::stream::{Stream, StreamError};
use postlude_core::{
    Address, Context, Failure, Handler, Options, Permit, Registration, Removal, SetupError,
};

use crate::Runtime;
use crate::contain::inside_handler;
use crate::directory::{Directory, Listing, Load};
use crate::fork::Process;
use crate::incidents::Incidents;

const MOST_DEPTH: usize = 1 << 16;

/// The storage for a [`Queue`] of this depth.
///
/// # Errors
///
/// [`SetupError::BadCapacity`] unless `depth` is from 1 to 65,536, or [`SetupError::OutOfMemory`].
pub fn slots<E: Engine>(depth: usize) -> Result<Box<[Slot<E>]>, SetupError> {
    if !(1..=MOST_DEPTH).contains(&depth) {
        return Err(SetupError::BadCapacity);
    }
    let mut slots = Vec::new();
    slots.try_reserve_exact(depth).map_err(|_| SetupError::OutOfMemory)?;
    slots.resize_with(depth, || Slot::EMPTY);
    Ok(slots.into())
}

/// A handler that calls [`Queue::advance`] for one stream, which keeps this beside its queue.
///
/// The stream's work so counts as the runtime's own: waiting for idle and shutdown include it, even
/// while it waits for a device or for another runtime. What is left at shutdown's deadline fails
/// with [`Failure::ShuttingDown`], and every operation that fails is counted in the report.
pub struct Pump<E: Engine> {
    handler: Registration<Turn<E>>,
    scheduler: Remote,
    incidents: Arc<Incidents>,
    directory: Arc<Directory>,
    listing: Option<Listing>,
    process: Process,
    is_stalled: fn(&E, Option<&E>) -> bool,
    /// Nothing is posted, reserved or advanced under it.
    state: Mutex<State<E>>,
}

struct State<E: Engine> {
    place: Place<E>,
    /// The engine calls `admit`, so a stream with no place has no work that it could still do.
    admits: bool,
    /// How many failed operations the runtime has been told of.
    reported: u64,
}

enum Place<E: Engine> {
    None,
    /// It has work, which the runtime does not wait for. The [`Driver`] holds the stream.
    Stalled,
    Kept(Permit<Turn<E>>),
    /// One [`Turn`] exists. With `news`, another must follow it.
    Turn {
        news: bool,
    },
}

/// The duty to advance a stream. It keeps the stream alive, and fails it if it is discarded.
pub struct Turn<E: Engine> {
    stream: Option<E>,
    pump: fn(&E) -> &Pump<E>,
}

/// The handler. It keeps the duty for a stream that waits, so that shutdown can fail that one too.
pub struct Driver<E: Engine> {
    waiting: Option<Turn<E>>,
}

impl<E: Engine> Pump<E> {
    /// Registers the handler. It is removed when this is dropped.
    ///
    /// # Errors
    ///
    /// There is no memory, or the runtime is shutting down.
    pub fn new<K>(runtime: &Runtime<K>, options: Options) -> Result<Self, SetupError>
    where
        K: Admits<Driver<E>>,
    {
        let driver = Driver { waiting: None };
        let handler = runtime.register_with(2, options.resume_after_panic(), driver);
        Ok(Self {
            handler: handler.map_err(|refused| refused.reason)?,
            scheduler: runtime.runner().remote(),
            incidents: runtime.incidents.clone(),
            directory: runtime.directory.clone(),
            listing: None,
            process: Process::current(),
            is_stalled: |_, _| false,
            state: Mutex::new(State { place: Place::None, admits: false, reported: 0 }),
        })
    }

    /// Lets the runtime be idle while `is_stalled` holds of a stream that cannot advance, as a
    /// simulator must beside a paused one. Shutdown fails such work without waiting for it. If it
    /// is woken from outside during shutdown, it advances on the thread that woke it.
    ///
    /// `is_stalled` gets the stream, and the one that it waits for, if any.
    #[must_use]
    pub fn stalled_when(mut self, is_stalled: fn(&E, Option<&E>) -> bool) -> Self {
        self.is_stalled = is_stalled;
        self
    }

    /// Lists the stream that has this `queue` in the runtime's snapshots and metrics, under its
    /// handler's name.
    #[must_use]
    pub fn listed(mut self, queue: Arc<Queue<E>>) -> Self {
        let name = self.scheduler.handler(&self.handler).map_or("", |handler| handler.name);
        self.listing =
            Some(self.directory.list(name.into(), move || Load::Stream(queue.figures())));
        self
    }

    /// Its handler's mailbox, for telling that from the application's.
    pub fn address(&self) -> Address<impl Sized + use<E>> {
        self.handler.address()
    }

    /// For [`Engine::submit`]. Work that it admits is finished, unless shutdown's deadline passes.
    ///
    /// # Errors
    ///
    /// [`StreamError::Closed`] once shutdown has begun, unless a handler is finishing a pipeline.
    /// One that may not post to this runtime can only add to a stream that still has work.
    pub fn admit(&self) -> Result<(), StreamError> {
        if !self.process.is_current() {
            return Err(StreamError::Closed);
        }
        let scheduler = &self.scheduler;
        let closed = scheduler.is_shutting_down() && (!inside_handler() || scheduler.is_stopped());
        let mut state = self.lock();
        state.admits = true;
        if closed {
            return Err(StreamError::Closed);
        }
        if state.place.extend() {
            return Ok(());
        }
        drop(state);
        let permit = self.reserve().ok_or(StreamError::Closed)?;
        let mut state = self.lock();
        if !state.place.extend() {
            state.place = Place::Kept(permit);
        }
        Ok(())
    }

    /// For [`Engine::wake`]. `pump` finds a stream's pump.
    pub fn wake(stream: &E, pump: fn(&E) -> &Self) {
        let this = pump(stream);
        if !this.process.is_current() {
            return;
        }
        // Cloned before anything changes, so that a call that panics can be made again.
        let handle = stream.clone();
        let mut state = this.lock();
        if let Place::Turn { news } = &mut state.place {
            *news = true;
            return;
        }
        if matches!(state.place, Place::None) && state.admits {
            drop(state);
            // Work that was admitted just as the deadline passed may have come after the abort.
            if let Some(failure) = stream.figures().fault {
                this.abort(stream, failure);
            }
            return;
        }
        let place = mem::replace(&mut state.place, Place::Turn { news: false });
        drop(state);
        let turn = Turn { stream: Some(handle), pump };
        match place {
            Place::Kept(permit) => permit.post(turn),
            Place::Stalled => {
                if let Err(refused) = this.handler.post(turn) {
                    refused.payload.defuse();
                    this.advance_here(stream);
                }
            }
            // A turn that is refused is dropped, which fails the stream.
            _ => drop(this.handler.post(turn)),
        }
    }

    /// For a stalled stream that shutdown allows no turn. Its driver fails whatever is left.
    fn advance_here(&self, stream: &E) {
        self.lock().place = Place::Stalled;
        let in_time = || self.scheduler.now() < self.scheduler.shutdown_deadline();
        while in_time() && Queue::advance(stream) == Progress::Advanced {}
        self.report_failures(stream);
    }

    fn reserve(&self) -> Option<Permit<Turn<E>>> {
        match pin!(self.handler.room()).poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(permit) => permit.ok(),
            // One slot is for the stream's place, and one for the only submission.
            Poll::Pending => None,
        }
    }

    /// The place for a stream that cannot advance, and whether it has work.
    fn place_to_rest(&self, stream: &E) -> (Place<E>, bool) {
        let mut is_stalled = false;
        let waits = Queue::wake_on_progress(stream, |awaited| {
            is_stalled = (self.is_stalled)(stream, awaited);
            !is_stalled
        });
        let place = match (waits, is_stalled) {
            // A handler is refused only after the deadline.
            (true, _) => self.reserve().map_or(Place::None, Place::Kept),
            (_, true) => Place::Stalled,
            _ => Place::None,
        };
        (place, waits || is_stalled)
    }

    /// Ends the turn, unless there has been news since it began. Returns whether it did.
    fn rest_in(&self, place: Place<E>) -> bool {
        let mut state = self.lock();
        let is_quiet = !matches!(state.place, Place::Turn { news: true });
        if is_quiet {
            state.place = place;
        }
        is_quiet
    }

    fn abort(&self, stream: &E, failure: Failure) {
        Queue::abort(stream, failure);
        self.report_failures(stream);
    }

    fn report_failures(&self, stream: &E) {
        if let failed @ 1.. = stream.figures().failed {
            let mut state = self.lock();
            self.incidents.note_failed(failed.saturating_sub(state.reported));
            state.reported = state.reported.max(failed);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<E>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<E: Engine> Place<E> {
    /// Makes it last for one more operation, if it is a place in the mailbox.
    fn extend(&mut self) -> bool {
        if let Self::Turn { news } = self {
            *news = true;
        }
        matches!(self, Self::Turn { .. } | Self::Kept(_))
    }
}

impl<E: Engine> Turn<E> {
    /// Gives the duty up, and leaves the stream as it is.
    fn defuse(mut self) {
        self.stream = None;
    }
}

impl<E: Engine> Handler<Turn<E>> for Driver<E> {
    fn handle(&mut self, turn: Turn<E>, context: &Context<'_, Turn<E>>) {
        let Some(stream) = &turn.stream else { return };
        let pump = (turn.pump)(stream);
        if !pump.process.is_current() {
            return;
        }
        self.waiting.take().into_iter().for_each(Turn::defuse);
        pump.lock().place = Place::Turn { news: false };
        // The panic of a destructor or a constructor is the runtime's to count, but only once the
        // turn is in safe hands.
        let progress = catch_unwind(AssertUnwindSafe(|| Queue::advance(stream)));
        if matches!(progress, Ok(Progress::Idle | Progress::Waiting)) {
            let (place, has_work) = pump.place_to_rest(stream);
            pump.report_failures(stream);
            if pump.rest_in(place) {
                return if has_work { self.waiting = Some(turn) } else { turn.defuse() };
            }
        }
        // A turn that is refused is dropped, which fails the stream.
        drop(context.address().post(turn));
        if let Err(payload) = progress {
            resume_unwind(payload);
        }
    }
}

impl<E: Engine> Drop for Turn<E> {
    fn drop(&mut self) {
        let Some(stream) = self.stream.take() else { return };
        let pump = (self.pump)(&stream);
        if !pump.process.is_current() {
            return mem::forget(stream);
        }
        let place = mem::replace(&mut pump.lock().place, Place::None);
        drop(place);
        pump.abort(&stream, Failure::ShuttingDown);
    }
}

impl<E: Engine> Drop for Pump<E> {
    fn drop(&mut self) {
        if self.process.is_current() {
            let _ = self.handler.remove(Removal::Discard);
        } else {
            let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
            mem::forget(mem::replace(&mut state.place, Place::None));
        }
    }
}

impl<E: Engine> fmt::Debug for Pump<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pump").finish_non_exhaustive()
    }
}
