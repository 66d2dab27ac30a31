//! Setting a loop's limits, and starting it.

use std::time::Duration;

use postlude_core::backend::Settings;
use postlude_std::backend::DEFAULT_SHUTDOWN_LIMIT;

use crate::driver::Driver;
use crate::{BuildError, EventLoop, LoopThread};

/// The limits of an [`EventLoop`] or a [`LoopThread`].
///
/// ```
/// # use postlude_epoll::EventLoop;
/// // A watch and a timeout for each of 4,096 connections, and a listener.
/// let event_loop = EventLoop::builder().sources(2 * 4096 + 1).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    sources: usize,
    shutdown_limit: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self { sources: Settings::default().sources, shutdown_limit: DEFAULT_SHUTDOWN_LIMIT }
    }
}

impl Builder {
    /// Room for watches, signals, timers and flags together. The default is 1,024.
    pub fn sources(self, sources: usize) -> Self {
        Self { sources, ..self }
    }

    /// How long dropping the loop lets its handlers finish. The default is 5 s.
    pub fn shutdown_limit(self, limit: Duration) -> Self {
        Self { shutdown_limit: limit, ..self }
    }

    /// Makes a loop for the caller's thread to run.
    ///
    /// # Errors
    ///
    /// There are too many sources, or the OS refuses memory or one of three descriptors.
    pub fn build(self) -> Result<EventLoop, BuildError> {
        Ok(EventLoop::from_parts(Driver::new(self.sources)?, self.shutdown_limit))
    }

    /// Starts a loop on a new thread called `name`, and returns once that runs.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), or the name is unusable, or the OS refuses the thread.
    pub fn spawn(self, name: impl Into<String>) -> Result<LoopThread, BuildError> {
        let name = name.into();
        if name.contains('\0') {
            return Err(BuildError::BadName);
        }
        Ok(LoopThread::spawn(Driver::new(self.sources)?, name, self.shutdown_limit)?)
    }
}
