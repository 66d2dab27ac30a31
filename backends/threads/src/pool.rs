//! The pool itself, and its shutdown.

use std::fmt;
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use postlude_core::Status;
use postlude_std::backend::inside_handler;
use postlude_std::{Report, Runtime, wait};

use crate::Builder;

/// How long each phase of a late shutdown may stand still before it is forced.
const GRACE: Duration = Duration::from_millis(100);

/// Worker threads that run handlers. It dereferences to its [`Runtime`], which registers them.
///
/// Dropping it shuts it down.
///
/// ```
/// # use postlude_threads::ThreadPool;
/// # use std::time::Duration;
/// let pool = ThreadPool::builder().workers(2).build()?;
/// let lines = pool.register(64, |line: &str| println!("{line}"))?;
/// lines.post("hello")?;
/// assert_eq!(pool.shutdown(Duration::from_secs(60)).totals.handled, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ThreadPool {
    runtime: Runtime,
    workers: usize,
    threads: Mutex<Vec<JoinHandle<()>>>,
    shutdown_limit: Duration,
}

impl ThreadPool {
    /// Starts from the default limits.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(runtime: Runtime, workers: usize, shutdown_limit: Duration) -> Self {
        Self { runtime, workers, threads: Mutex::default(), shutdown_limit }
    }

    pub(crate) fn adopt(&mut self, thread: JoinHandle<()>) {
        self.threads.get_mut().unwrap_or_else(PoisonError::into_inner).push(thread);
    }

    /// How many workers it has.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// [Shuts down](postlude_core::Scheduler::request_shutdown), and waits for that.
    ///
    /// A handler that is still running at the deadline is named in the report, and its worker is
    /// detached. Finding that out takes about half a second more.
    ///
    /// # Blocking
    ///
    /// From inside a handler it only asks, and returns at once.
    pub fn shutdown(&self, limit: Duration) -> Report {
        self.request_shutdown(limit);
        if inside_handler() {
            return self.report();
        }
        if !self.stops_within(limit.saturating_add(GRACE)) {
            self.finish_without_the_stuck();
        }
        let report = self.report();
        let threads =
            std::mem::take(&mut *self.threads.lock().unwrap_or_else(PoisonError::into_inner));
        if report.stuck.is_empty() {
            let caller = std::thread::current().id();
            let others = threads.into_iter().filter(|thread| thread.thread().id() != caller);
            others.for_each(|thread| drop(thread.join()));
        }
        report
    }

    fn stops_within(&self, limit: Duration) -> bool {
        wait(self.stopped(), limit).is_ok()
    }

    /// Every worker may be stuck, so the caller does the discarding and dropping.
    fn finish_without_the_stuck(&self) {
        let progress = || (self.figures().discarded, self.handlers().count());
        loop {
            while self.runner().poll() == Status::Busy {}
            let before = progress();
            if self.stops_within(GRACE) {
                return;
            }
            if progress() == before {
                self.force_shutdown();
            }
        }
    }
}

impl Deref for ThreadPool {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        let no_worker = self.threads.get_mut().unwrap_or_else(PoisonError::into_inner).is_empty();
        if !no_worker {
            self.shutdown(self.shutdown_limit);
        }
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("workers", &self.workers).finish_non_exhaustive()
    }
}
