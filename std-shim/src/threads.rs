//! Shutting down a runtime that has threads of its own.
//!
//! Any step of a shutdown may run user code that never returns: the request calls wakers, a pass
//! calls destructors, and a join waits for those of thread-locals. So the caller takes none of them.
//! It starts a [steward](crate::steward), and only waits for that, for a bounded time.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, mem};

use crate::contain::inside_handler;
use crate::fork::Process;
use crate::steward::{Limit, Steward, start};
use crate::{Report, Runtime};

type Handles = Mutex<Vec<JoinHandle<()>>>;

/// The threads that poll a [`Runtime`], each until it has stopped.
///
/// ```
/// # use postlude_core::{Status, backend::Settings};
/// # use postlude_std::{Runtime, backend::*};
/// let runtime: Runtime = Runtime::new(now, Settings::default())?;
/// let runner = runtime.runner().clone();
/// let mut threads = Threads::default();
/// threads.adopt(std::thread::spawn(move || while runner.poll() != Status::Stopped {}));
/// assert!(threads.shutdown(&runtime, std::time::Duration::from_secs(60)).is_clean());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Threads {
    handles: Arc<Handles>,
    process: Process,
}

impl Threads {
    /// Adds one.
    pub fn adopt(&mut self, thread: JoinHandle<()>) {
        if !self.process.is_current() {
            *self = Self::default();
        }
        lock(&self.handles).push(thread);
    }

    /// Whether there is none left to shut down. A forked child has none of its parent's.
    pub fn is_empty(&self) -> bool {
        !self.process.is_current() || lock(&self.handles).is_empty()
    }

    /// Shuts `runtime` down and joins the threads, or detaches them if a handler is stuck.
    ///
    /// # Blocking
    ///
    /// It returns within a second of the nearest deadline that anyone has asked for, whatever user
    /// code does. From inside a handler it only asks.
    pub fn shutdown(&self, runtime: &Runtime, limit: Duration) -> Report {
        if inside_handler() {
            runtime.request_shutdown(limit);
        } else if !(self.is_empty() && runtime.is_stopped()) {
            self.await_steward(runtime, limit);
        }
        runtime.report()
    }

    fn await_steward(&self, runtime: &Runtime, limit: Duration) {
        let handles = if self.process.is_current() { self.handles.clone() } else { Arc::default() };
        let (done, caller) = (Arc::new(Done::default()), thread::current().id());
        let job = {
            let (runtime, handles, done) = (runtime.clone(), handles.clone(), done.clone());
            move || {
                Steward::new(&runtime, limit).run(|| {
                    let mut others = mem::take(&mut *lock(&handles));
                    others.retain(|thread| thread.thread().id() != caller);
                    others
                });
                done.set();
            }
        };
        let mut limit = Limit::new(limit);
        let Some(steward) = start(job) else { return };
        while let Some(time) = limit.next_wait_for_steward(runtime) {
            if done.wait(time) {
                // It has run no user code, and so has no thread-local of the user's to drop.
                return drop(steward.join());
            }
        }
        // They are detached, so that dropping the backend does not wait all over again.
        lock(&handles).clear();
    }
}

impl Default for Threads {
    fn default() -> Self {
        Self { handles: Arc::default(), process: Process::current() }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // To drop a handle is to detach its thread, whose id a child may have given to another.
        if !self.process.is_current() {
            mem::forget(self.handles.clone());
        }
    }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Threads").field(&self.handles).finish()
    }
}

/// How the steward tells the caller that it has finished.
#[derive(Default)]
struct Done(Mutex<bool>, Condvar);

impl Done {
    fn set(&self) {
        *lock(&self.0) = true;
        self.1.notify_one();
    }

    fn wait(&self, limit: Duration) -> bool {
        let waited = self.1.wait_timeout_while(lock(&self.0), limit, |done| !*done);
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
