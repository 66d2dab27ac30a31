//! The loop that has a thread of its own.

use std::ops::Deref;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use postlude_core::backend::{Anywhere, Remote};
use postlude_std::backend::{Member, Threads};
use postlude_std::{Report, Runtime};

use crate::Watcher;
use crate::driver::Driver;

/// An event loop on a thread of its own. It dereferences to its [`Runtime`], which registers
/// handlers and waits for them.
///
/// Dropping it shuts it down.
///
/// ```
/// # use postlude_core::Task;
/// # use postlude_epoll::EventLoop;
/// # use std::{thread, time::Duration};
/// let network = EventLoop::builder().spawn("network")?;
/// let tasks = network.register(64, Task::run)?;
/// tasks.post(Task::new(|| assert_eq!(thread::current().name(), Some("network"))))?;
/// println!("{} waiting", tasks.figures().depth);
/// assert!(network.shutdown(Duration::from_secs(60)).is_clean());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LoopThread {
    runtime: Runtime,
    watcher: Watcher,
    thread: Threads,
    error: Arc<OnceLock<io::Error>>,
    shutdown_limit: Duration,
}

impl LoopThread {
    pub(crate) fn spawn(
        driver: Driver<Anywhere>,
        name: String,
        shutdown_limit: Duration,
    ) -> io::Result<Self> {
        let (runtime, watcher) = (driver.runtime.clone(), driver.watcher.clone());
        let (mut thread, error) = (Threads::default(), Arc::new(OnceLock::new()));
        let (failure, (starting, started)) = (error.clone(), mpsc::channel::<()>());
        thread.adopt(thread::Builder::new().name(name).spawn(move || {
            drop(starting);
            if let Err(cause) = driver.run() {
                failure.get_or_init(|| cause);
                driver.abandon();
            }
        })?);
        // Starting a thread allocates, and that belongs to start-up.
        started.iter().for_each(drop);
        Ok(Self { runtime, watcher, thread, error, shutdown_limit })
    }

    /// What adds descriptors and signals to it. Clone it to give a handler one.
    pub fn watcher(&self) -> &Watcher {
        &self.watcher
    }

    /// How the OS failed the loop, if it did. The loop then shut down at once.
    pub fn error(&self) -> Option<&io::Error> {
        self.error.get()
    }

    /// [Shuts down](postlude_core::Scheduler::request_shutdown), and waits for that.
    ///
    /// A handler that is still running at the deadline is named in the report, and the thread is
    /// detached. So is one that a slow or blocked destructor keeps from being dropped.
    ///
    /// # Blocking
    ///
    /// It returns within a second of the nearest deadline that anyone has asked for, whatever user
    /// code does. From inside a handler it only asks, and returns at once.
    pub fn shutdown(&self, limit: Duration) -> Report {
        self.thread.shutdown(&self.runtime, limit)
    }
}

impl Member for LoopThread {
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

impl Deref for LoopThread {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl Drop for LoopThread {
    fn drop(&mut self) {
        if !self.thread.is_empty() {
            self.shutdown(self.shutdown_limit);
        }
    }
}

impl fmt::Debug for LoopThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopThread").field("error", &self.error()).finish_non_exhaustive()
    }
}
