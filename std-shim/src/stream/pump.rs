//! Driving a stream from a handler, one operation a call.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use postlude_core::backend::{Admits, Engine, Progress, Queue, Remote, Slot};
use postlude_core::stream::StreamError;
use postlude_core::{Context, Failure, Handler, Options, Registration, Removal, SetupError};

use crate::Runtime;
use crate::contain::inside_handler;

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
/// The stream's work so counts as the runtime's own: waiting for idle and shutdown include it, and
/// what is left at shutdown's deadline fails with [`Failure::ShuttingDown`].
pub struct Pump<E: Engine> {
    handler: Registration<Turn<E>>,
    scheduler: Remote,
    /// Wakes that no call has answered. While there are any, one [`Turn`] exists.
    wakes: AtomicUsize,
}

/// The duty to advance a stream. It keeps the stream alive, and fails it if it is discarded.
pub struct Turn<E: Engine> {
    stream: Option<E>,
    pump: fn(&E) -> &Pump<E>,
}

/// The handler. It holds a stream that waits, so that shutdown can fail that one too.
pub struct Driver<E: Engine> {
    waiting: Option<E>,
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
        let handler = handler.map_err(|refused| refused.reason)?;
        Ok(Self { handler, scheduler: runtime.runner().remote(), wakes: AtomicUsize::new(0) })
    }

    /// For [`Engine::submit`].
    ///
    /// # Errors
    ///
    /// [`StreamError::Closed`] once shutdown has begun, unless a handler is finishing a pipeline.
    pub fn admit(&self) -> Result<(), StreamError> {
        let scheduler = &self.scheduler;
        let closed = scheduler.is_shutting_down() && (!inside_handler() || scheduler.is_stopped());
        if closed { Err(StreamError::Closed) } else { Ok(()) }
    }

    /// For [`Engine::wake`]. `pump` finds a stream's pump.
    pub fn wake(stream: &E, pump: fn(&E) -> &Self) {
        if pump(stream).wakes.fetch_add(1, AcqRel) == 0 {
            Self::post(stream, pump);
        }
    }

    fn post(stream: &E, pump: fn(&E) -> &Self) {
        // A turn that is refused is dropped, which fails the stream.
        drop(pump(stream).handler.post(Turn { stream: Some(stream.clone()), pump }));
    }
}

impl<E: Engine> Handler<Turn<E>> for Driver<E> {
    fn handle(&mut self, mut turn: Turn<E>, _: &Context<'_, Turn<E>>) {
        /// Passes the turn on, even if a completion's constructor or a destructor panics.
        struct Next<'a, E: Engine>(Option<&'a E>, fn(&E) -> &Pump<E>);

        impl<E: Engine> Drop for Next<'_, E> {
            fn drop(&mut self) {
                self.0.into_iter().for_each(|stream| Pump::post(stream, self.1));
            }
        }

        let Some(stream) = turn.stream.take() else { return };
        let (wakes, mut next) = (&(turn.pump)(&stream).wakes, Next(Some(&stream), turn.pump));
        let answered = wakes.load(Acquire);
        let progress = Queue::advance(&stream);
        self.waiting = (progress == Progress::Waiting).then(|| stream.clone());
        if progress != Progress::Advanced && wakes.fetch_sub(answered, AcqRel) == answered {
            next.0 = None;
        }
    }
}

impl<E: Engine> Drop for Driver<E> {
    fn drop(&mut self) {
        self.waiting.iter().for_each(|stream| Queue::abort(stream, Failure::ShuttingDown));
    }
}

impl<E: Engine> Drop for Turn<E> {
    fn drop(&mut self) {
        if let Some(stream) = self.stream.take() {
            let wakes = &(self.pump)(&stream).wakes;
            loop {
                let answered = wakes.load(Acquire);
                Queue::abort(&stream, Failure::ShuttingDown);
                if wakes.fetch_sub(answered, AcqRel) == answered {
                    break;
                }
            }
        }
    }
}

impl<E: Engine> Drop for Pump<E> {
    fn drop(&mut self) {
        let _ = self.handler.remove(Removal::Discard);
    }
}

impl<E: Engine> fmt::Debug for Pump<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pump").finish_non_exhaustive()
    }
}
