//! The pool itself, and its shutdown.

use std::fmt;
use std::ops::Deref;
use std::thread::JoinHandle;
use std::time::Duration;

use postlude_core::backend::Remote;
use postlude_std::backend::{Member, Threads};
use postlude_std::{Report, Runtime};

use crate::Builder;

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
    threads: Threads,
    shutdown_limit: Duration,
}

impl ThreadPool {
    /// Starts from the default limits.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn from_parts(runtime: Runtime, workers: usize, shutdown_limit: Duration) -> Self {
        Self { runtime, workers, threads: Threads::default(), shutdown_limit }
    }

    pub(crate) fn adopt(&mut self, thread: JoinHandle<()>) {
        self.threads.adopt(thread);
    }

    /// How many workers it has.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// [Shuts down](postlude_core::Scheduler::request_shutdown), and waits for that.
    ///
    /// A handler that is still running at the deadline is named in the report, and its worker is
    /// detached. So is one that a slow or blocked destructor keeps from being dropped.
    ///
    /// # Blocking
    ///
    /// It returns within a second of the nearest deadline that anyone has asked for, whatever user
    /// code does. From inside a handler it only asks, and returns at once.
    pub fn shutdown(&self, limit: Duration) -> Report {
        self.threads.shutdown(&self.runtime, limit)
    }
}

impl Member for ThreadPool {
    fn remote(&self) -> Option<Remote> {
        Some(self.runner().remote())
    }

    fn shutdown_limit(&self) -> Duration {
        self.shutdown_limit
    }

    fn finish(&self, limit: Duration) -> Report {
        self.shutdown(limit)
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
        if !self.threads.is_empty() {
            self.shutdown(self.shutdown_limit);
        }
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("workers", &self.workers).finish_non_exhaustive()
    }
}
