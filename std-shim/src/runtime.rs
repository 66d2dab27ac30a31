//! What every backend on an OS has in common.

use std::any::Any;
use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use postlude_core::backend::{Admits, Anywhere, Local, Settings};
use postlude_core::{
    ConcurrentHandler, Handler, Options, Platform, Refused, Registration, Runner, Scheduler,
    SetupError, Spawner,
};

use crate::contain::Contained;
use crate::directory::Directory;
use crate::heap::Global;
use crate::incidents::Incidents;
use crate::{IntoMailbox, Report, Snapshot, WaitError};

/// A dispatcher on the heap that contains its handlers' panics. Each backend on an OS
/// dereferences to one, and it in turn to its [`Scheduler`].
///
/// Clone it to register handlers from elsewhere, such as from another handler. A clone does not
/// keep the backend from shutting down.
///
/// A forked child's copy is inert. It has stopped, refuses posts, and neither calls nor drops a
/// handler or a queued message.
///
/// ```
/// # use postlude_core::{backend::*, *};
/// # use postlude_std::Runtime;
/// # use std::time::Duration;
/// # struct Clock;
/// # impl Platform for Clock { fn now(&self) -> Instant { postlude_std::backend::now() } }
/// # let runtime: Runtime = Runtime::new(Clock, Settings::default())?;
/// let lines = runtime.register_with(64, "printer", |line: &str| println!("{line}"))?;
/// lines.post("hello")?;
/// println!("{}", runtime.snapshot());
///
/// runtime.request_shutdown(Duration::from_secs(5));
/// while runtime.runner().poll() != Status::Stopped {}
/// assert!(runtime.report().is_clean());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Runtime<K = Anywhere> {
    runner: Runner<K>,
    pub(crate) incidents: Arc<Incidents>,
    pub(crate) directory: Arc<Directory>,
}

/// The [`Runtime`] of an event loop or a simulator. It stays on its thread, so its handlers need not
/// be `Send`.
pub type LocalRuntime = Runtime<Local>;

impl<K> Runtime<K> {
    /// Registers `handler` with the default [`Options`], at a new mailbox of the capacity given, or
    /// at one that exists. It gets one message at a time, in order.
    ///
    /// # Errors
    ///
    /// The handler comes back if the capacity is zero, there is no memory, the mailbox has a
    /// handler, or the runtime is shutting down.
    pub fn register<M, H>(
        &self,
        mailbox: impl IntoMailbox<M>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        self.register_with(mailbox, Options::new(), handler)
    }

    /// Like [`register`](Self::register), with a priority, a name, or other options.
    ///
    /// # Errors
    ///
    /// As for `register`.
    pub fn register_with<M, H>(
        &self,
        mailbox: impl IntoMailbox<M>,
        options: impl Into<Options>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        match mailbox.into_mailbox() {
            Ok(mailbox) => {
                self.runner.register_in::<Global, M, H>(mailbox, options.into(), handler)
            }
            Err(reason) => Err(Refused::new(reason, handler)),
        }
    }

    /// Like [`register_with`](Self::register_with), for a handler that runs on several workers at
    /// once.
    ///
    /// # Errors
    ///
    /// As for [`register`](Self::register).
    pub fn register_concurrent<M, H>(
        &self,
        mailbox: impl IntoMailbox<M>,
        options: impl Into<Options>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: ConcurrentHandler<M> + 'static,
        K: Admits<H>,
    {
        match mailbox.into_mailbox() {
            Ok(mailbox) => {
                self.runner.register_concurrent_in::<Global, M, H>(mailbox, options.into(), handler)
            }
            Err(reason) => Err(Refused::new(reason, handler)),
        }
    }

    /// Like [`register_with`](Self::register_with), for a handler that owns its timers, flags,
    /// watches or second mailbox. Those need a registration, so `build` is given that, and returns
    /// the handler. Whatever arrives meanwhile waits.
    ///
    /// # Errors
    ///
    /// As for [`register`](Self::register) and [`Runner::register_from`].
    pub fn register_from<M, H>(
        &self,
        mailbox: impl IntoMailbox<M>,
        options: impl Into<Options>,
        build: impl FnOnce(&Registration<M>) -> H,
    ) -> Result<Registration<M>, SetupError>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        self.try_register_from(mailbox, options, |registration| Ok(build(registration)))
    }

    /// Like [`register_from`](Self::register_from), where `build` can fail. The closure has to name
    /// its error type, as `Ok::<_, E>` or `anyhow::Ok` does.
    ///
    /// # Errors
    ///
    /// As for `register_from`, or whatever `build` says, which removes the registration.
    pub fn try_register_from<M, H, E>(
        &self,
        mailbox: impl IntoMailbox<M>,
        options: impl Into<Options>,
        build: impl FnOnce(&Registration<M>) -> Result<H, E>,
    ) -> Result<Registration<M>, E>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
        E: From<SetupError>,
    {
        let mailbox = mailbox.into_mailbox()?;
        self.runner.register_from_in::<Global, M, H, E>(mailbox, options.into(), build)
    }

    /// Makes room for so many `futures` at once, each of up to `BYTES`, which it runs with a
    /// priority or a name. Writing the result's type as plain [`Spawner`] chooses 256 bytes.
    ///
    /// # Errors
    ///
    /// The number is zero, there is no memory, or the runtime is shutting down.
    pub fn spawner<const BYTES: usize>(
        &self,
        futures: usize,
        options: impl Into<Options>,
    ) -> Result<Spawner<BYTES, K>, SetupError> {
        self.runner.spawner_in::<Global, BYTES>(futures, options.into())
    }

    /// Its handlers, [named pools](Self::name_pool) and streams, and their load now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self, &self.directory)
    }

    /// Takes the payload of the first panic since this was last called. All are counted in the
    /// figures.
    pub fn take_panic(&self) -> Option<Box<dyn Any + Send>> {
        self.incidents.take_panic()
    }
}

impl Runtime {
    /// Like [`wait`](crate::wait), but it also ends when this runtime has shut down.
    ///
    /// # Errors
    ///
    /// Any [`WaitError`].
    pub fn wait<F: Future>(&self, future: F, limit: Duration) -> Result<F::Output, WaitError> {
        let (mut future, mut stopped) = (pin!(future), pin!(self.stopped()));
        let either = poll_fn(|cx| {
            if let Poll::Ready(output) = future.as_mut().poll(cx) {
                return Poll::Ready(Ok(output));
            }
            // The last thing that shutdown did may be what the future was waiting for.
            stopped.as_mut().poll(cx).map(|()| match future.as_mut().poll(cx) {
                Poll::Ready(output) => Ok(output),
                Poll::Pending => Err(WaitError::Stopped),
            })
        });
        crate::wait(either, limit)?
    }

    /// Blocks until nothing is queued, running or reserved, for at most `limit`.
    ///
    /// # Errors
    ///
    /// [`WaitError::TimedOut`] or [`WaitError::InsideHandler`].
    pub fn wait_idle(&self, limit: Duration) -> Result<(), WaitError> {
        crate::wait(self.idle(), limit)
    }
}

/// # For a backend, or inside an async executor
impl<K> Runtime<K> {
    /// A runtime that takes its time and its wake-ups from `platform`. Nothing runs until its
    /// [`runner`](Self::runner) is polled.
    ///
    /// # Errors
    ///
    /// A setting is out of range, or there is no memory.
    pub fn new(
        platform: impl Platform + Send + 'static,
        settings: Settings,
    ) -> Result<Self, SetupError> {
        let (incidents, directory) = (Arc::<Incidents>::default(), Arc::<Directory>::default());
        let platform =
            Contained { platform, incidents: incidents.clone(), directory: directory.clone() };
        Ok(Self { runner: Runner::new_in::<Global, _>(platform, settings)?, incidents, directory })
    }

    /// What runs its handlers.
    pub fn runner(&self) -> &Runner<K> {
        &self.runner
    }

    /// How its shutdown has gone. That of a forked child's copy is empty.
    pub fn report(&self) -> Report {
        Report::of(self, &self.incidents)
    }
}

impl<K> Deref for Runtime<K> {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.runner
    }
}

impl<K> Clone for Runtime<K> {
    fn clone(&self) -> Self {
        Self {
            runner: self.runner.clone(),
            incidents: self.incidents.clone(),
            directory: self.directory.clone(),
        }
    }
}

impl<K> fmt::Debug for Runtime<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(&self.figures()).finish()
    }
}
