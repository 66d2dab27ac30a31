//! Shutting down a runtime that has threads of its own.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use postlude_core::Status;

use crate::contain::inside_handler;
use crate::{Report, Runtime, wait};

/// How long each phase of a late shutdown may stand still before it is forced.
const GRACE: Duration = Duration::from_millis(100);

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
#[derive(Debug, Default)]
pub struct Threads(Mutex<Vec<JoinHandle<()>>>);

impl Threads {
    /// Adds one.
    pub fn adopt(&mut self, thread: JoinHandle<()>) {
        self.lock().push(thread);
    }

    /// Whether there is none left to shut down.
    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    /// Shuts `runtime` down and joins the threads, or detaches them if a handler is stuck. From
    /// inside a handler it only asks.
    pub fn shutdown(&self, runtime: &Runtime, limit: Duration) -> Report {
        runtime.request_shutdown(limit);
        if inside_handler() {
            return runtime.report();
        }
        if !stops_within(runtime, limit.saturating_add(GRACE)) {
            finish_without_the_stuck(runtime);
        }
        let report = runtime.report();
        let threads = std::mem::take(&mut *self.lock());
        if report.stuck.is_empty() {
            let caller = thread::current().id();
            let others = threads.into_iter().filter(|thread| thread.thread().id() != caller);
            others.for_each(|thread| drop(thread.join()));
        }
        report
    }

    fn lock(&self) -> MutexGuard<'_, Vec<JoinHandle<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stops_within(runtime: &Runtime, limit: Duration) -> bool {
    wait(runtime.stopped(), limit).is_ok()
}

/// Every thread may be stuck, so the caller does the discarding and dropping.
fn finish_without_the_stuck(runtime: &Runtime) {
    let progress = || (runtime.figures().discarded, runtime.handlers().count());
    loop {
        while runtime.runner().poll() == Status::Busy {}
        let before = progress();
        if stops_within(runtime, GRACE) {
            return;
        }
        if progress() == before {
            runtime.force_shutdown();
        }
    }
}
