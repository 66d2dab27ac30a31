//! The loop that its owner's thread runs.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, io};

use postlude_core::Status;
use postlude_core::backend::{Local, Remote, inside_pass};
use postlude_std::backend::{Member, inside_handler};
use postlude_std::{Report, Runtime, WaitError};

use crate::driver::Driver;
use crate::{Builder, Watcher};

/// An event loop on the caller's thread. It dereferences to its [`Runtime`], which registers
/// handlers; they need not be `Send`. Any thread may post to them.
///
/// Handlers run only inside [`run`](Self::run), [`wait`](Self::wait),
/// [`dispatch`](Self::dispatch) and [`shutdown`](Self::shutdown). Dropping it shuts it down.
/// Inside another runtime's handler, a drop does that without sleeping: it runs what is queued, and
/// fails what would have to be waited for.
///
/// Its handlers and their destructors run on the caller's thread, so no limit can end one that
/// blocks. [`Builder::spawn`] makes a loop whose limits always hold.
///
/// ```
/// # use postlude_core::{Tick, with_context};
/// # use postlude_epoll::EventLoop;
/// # use std::time::Duration;
/// let event_loop = EventLoop::builder().build()?;
/// let stop = event_loop.register(1, with_context(|_: Tick, cx| {
///     cx.scheduler().request_shutdown(Duration::from_secs(5));
/// }))?;
/// stop.tick_after(Duration::from_micros(250))?;
/// assert_eq!(event_loop.run()?.totals.handled, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct EventLoop {
    /// A forked child leaks it.
    driver: ManuallyDrop<Driver<Local>>,
    shutdown_limit: Duration,
}

impl EventLoop {
    /// Starts from the default limits.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn from_parts(driver: Driver<Local>, shutdown_limit: Duration) -> Self {
        Self { driver: ManuallyDrop::new(driver), shutdown_limit }
    }

    /// What adds descriptors and signals to it. Clone it to give a handler one.
    pub fn watcher(&self) -> &Watcher {
        &self.driver.watcher
    }

    /// Runs handlers until a [shutdown](postlude_core::Scheduler::request_shutdown) has finished.
    ///
    /// # Errors
    ///
    /// The OS failed the loop, this is inside a handler, or it is a forked child's copy.
    pub fn run(&self) -> io::Result<Report> {
        if inside_handler() {
            return Err(io::Error::new(io::ErrorKind::Deadlock, WaitError::InsideHandler));
        }
        self.driver.run().map(|()| self.report())
    }

    /// Takes the events that are ready, and runs one pass. It never sleeps.
    ///
    /// To nest this loop in another, have that watch [its descriptor](Self::as_fd) for reading,
    /// level-triggered, and call this each time, until it says [`Status::Stopped`]. The descriptor
    /// covers timers, posts and unfinished work too.
    ///
    /// # Errors
    ///
    /// The OS failed the loop, or it is a forked child's copy.
    pub fn dispatch(&self) -> io::Result<Status> {
        let status = self.driver.step_at_once()?;
        self.driver.rest(status).map(|()| status)
    }

    /// Runs handlers until `future` is ready, for at most `limit`. The future is polled after
    /// every pass, and when it is woken. The limit is looked at then too, so a pass of slow calls
    /// can overrun it.
    ///
    /// # Errors
    ///
    /// Any [`WaitError`].
    pub fn wait<F: Future>(&self, future: F, limit: Duration) -> Result<F::Output, WaitError> {
        if inside_handler() {
            return Err(WaitError::InsideHandler);
        }
        let os = |cause: io::Error| match self.driver.bell.is_inherited() {
            true => WaitError::Stopped,
            false => WaitError::Os(cause.raw_os_error().unwrap_or(0)),
        };
        let (mut future, waker) = (pin!(future), Waker::from(self.driver.bell.clone()));
        let (end, mut status) = (self.now() + limit, self.prepare_to_sleep());
        let outcome = loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => break Ok(output),
                Poll::Pending if status == Status::Stopped => break Err(WaitError::Stopped),
                // The future itself may have forked.
                Poll::Pending if self.driver.bell.is_inherited() => break Err(WaitError::Stopped),
                Poll::Pending if self.now() >= end => break Err(WaitError::TimedOut),
                Poll::Pending => {}
            }
            self.driver.wake_by(end).map_err(os)?;
            status = self.driver.step(status).map_err(os)?;
        };
        // The output must not be lost to this. An alarm that cannot be set fails the next turn too.
        let _ = self.driver.rest(status);
        outcome
    }

    /// Runs handlers until nothing is queued or reserved, for at most `limit`. It does not wait for
    /// descriptors or timers.
    ///
    /// # Errors
    ///
    /// Any [`WaitError`] but `Stopped`.
    pub fn wait_idle(&self, limit: Duration) -> Result<(), WaitError> {
        self.wait(self.idle(), limit)
    }

    /// [Shuts down](postlude_core::Scheduler::request_shutdown), running handlers for up to
    /// `limit`. If the OS fails the loop meanwhile, the deadline is then.
    ///
    /// # Blocking
    ///
    /// From inside a handler it only asks, and returns at once.
    pub fn shutdown(&self, limit: Duration) -> Report {
        self.driver.shut_down(limit);
        self.report()
    }
}

impl Member for EventLoop {
    fn remote(&self) -> Option<Remote> {
        Some(self.runner().remote())
    }

    fn is_polled(&self) -> bool {
        true
    }

    fn poll(&self) {
        // If the OS has failed the loop, its handlers can still finish what is queued.
        if self.dispatch().is_err() {
            self.runner().poll();
        }
    }

    fn shutdown_limit(&self) -> Duration {
        self.shutdown_limit
    }

    fn finish(&self, limit: Duration) -> Report {
        self.shutdown(limit)
    }
}

impl Driver<Local> {
    fn shut_down(&self, limit: Duration) {
        self.runtime.request_shutdown(limit);
        if !inside_handler() && !inside_pass(self.runtime.runner()) && self.run().is_err() {
            self.abandon();
        }
    }

    /// Nobody else is left to run it, so it must finish even where it may not sleep. Inside its own
    /// pass it cannot, and whoever polls its runner will.
    fn shut_down_for_good(&self, limit: Duration) {
        self.shut_down(limit);
        if !self.runtime.is_stopped() && !inside_pass(self.runtime.runner()) {
            while matches!(self.step_at_once(), Ok(Status::Busy)) {}
            self.abandon();
        }
    }
}

impl Deref for EventLoop {
    type Target = Runtime<Local>;

    #[inline]
    fn deref(&self) -> &Runtime<Local> {
        &self.driver.runtime
    }
}

impl AsFd for EventLoop {
    /// It is readable when there is reason to call [`dispatch`](Self::dispatch).
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.driver.watcher.0.as_fd()
    }
}

impl Drop for EventLoop {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let driver = unsafe { ManuallyDrop::take(&mut self.driver) };
        // A child may have closed the descriptors, and put their numbers to another use.
        if driver.bell.is_inherited() {
            return mem::forget(driver);
        }
        driver.shut_down_for_good(self.shutdown_limit);
    }
}

impl fmt::Debug for EventLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventLoop").field(&self.as_fd()).finish()
    }
}
