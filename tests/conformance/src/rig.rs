//! What the cases need of a backend.

use core::pin::pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use postlude_core::backend::Local;
use postlude_core::{
    Address, Completion, ConcurrentHandler, Handler, Mailbox, Options, Owned, Pending, Pool,
    PoolHandle, Priority, Refused, Registration, Reply, Runner, Scheduler, SetupError, Tick,
};

use crate::probe::Log;

/// A new dispatcher on the backend under test, with a running clock and room for exactly
/// [`SOURCES`](Self::SOURCES) timers and flags.
///
/// The cases' handlers fit in two words, so a static dispatcher can take them as they are.
pub trait Rig: Sized {
    /// How many timers and flags the dispatcher has room for.
    const SOURCES: usize = 8;

    /// The dispatcher.
    fn scheduler(&self) -> &Scheduler;

    /// Registers a serial handler.
    ///
    /// # Errors
    ///
    /// Whatever the backend says.
    fn register_with<M, H: Handler<M> + Send + 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>;

    /// Registers a concurrent handler.
    ///
    /// # Errors
    ///
    /// Whatever the backend says.
    fn register_concurrent<M, H: ConcurrentHandler<M> + Send + 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>;

    /// Runs handlers and lets time go by until `done` says so, asking at least once a pass. It
    /// panics rather than wait for ever.
    fn run_until(&self, done: &mut dyn FnMut() -> bool);

    /// Stores `value` until the case has ended and its dispatcher has shut down. No case keeps more
    /// than 3 KiB on a 32-bit target.
    fn keep<T: Sync + 'static>(&self, value: T) -> &'static T;

    /// The dispatcher's runner, if any thread may have it. Without this or
    /// [`local_runner`](Self::local_runner), the cases that spawn futures, or call
    /// [`Runner::register_from`] or [`Runner::share_shutdown`], check nothing.
    fn send_runner(&self) -> Option<&Runner> {
        None
    }

    /// The dispatcher's runner, if it stays on one thread.
    fn local_runner(&self) -> Option<&Runner<Local>> {
        None
    }

    /// A mailbox for `N` messages. By default it is [kept](Self::keep).
    fn mailbox<M: Send + 'static, const N: usize>(&self) -> Address<M> {
        self.keep(Mailbox::<M, N>::new()).address()
    }

    /// A pool of `N` slots. By default it is [kept](Self::keep).
    fn pool<T: Send + 'static, const N: usize>(&self) -> PoolHandle<T> {
        self.keep(Pool::<T, N>::new()).handle()
    }
}

/// A limit that a case means to reach.
pub(crate) const SHORT: Duration = Duration::from_millis(2);
/// A limit that a case never reaches.
pub(crate) const LONG: Duration = Duration::from_secs(3600);

/// What the cases make of a [`Rig`].
pub(crate) trait Steps: Rig {
    fn log(&self) -> &'static Log {
        self.keep(Log::new())
    }

    /// Makes a handler of any size fit in its mailbox.
    fn store<H: Send + 'static>(&self, handler: H) -> Owned<H> {
        self.pool::<H, 1>().take(handler).unwrap()
    }

    /// Registers `handler` at a new mailbox of eight slots.
    fn serve<M: Send + 'static>(
        &self,
        handler: impl Handler<M> + Send + 'static,
    ) -> Registration<M> {
        self.serve_with(Options::new(), handler)
    }

    fn serve_with<M: Send + 'static>(
        &self,
        options: impl Into<Options>,
        handler: impl Handler<M> + Send + 'static,
    ) -> Registration<M> {
        self.register_with(self.mailbox::<M, 8>(), options.into(), handler).unwrap()
    }

    /// A completion, and the future of its outcome.
    fn reply<T: Send + 'static>(&self) -> (Completion<T>, Pending<T>) {
        self.pool::<Reply<T>, 1>().vacancy().unwrap().reply()
    }

    fn until(&self, mut done: impl FnMut() -> bool) {
        self.run_until(&mut done);
    }

    /// Runs until nothing is queued, running or reserved.
    fn settle(&self) {
        self.until(|| self.scheduler().is_idle());
    }

    fn finish<F: Future>(&self, future: F) -> F::Output {
        let (mut future, mut output) = (pin!(future), None);
        self.until(|| {
            if output.is_none()
                && let Poll::Ready(ready) =
                    future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                output = Some(ready);
            }
            output.is_some()
        });
        output.unwrap()
    }

    /// Lets `duration` go by. With one runner, whatever was ready has then run too; with several,
    /// it may not have.
    fn let_pass(&self, duration: Duration) {
        let log = self.log();
        let alarm =
            self.register_with(self.mailbox::<Tick, 1>(), Priority::Low.into(), |_| log.push(0));
        alarm.unwrap().after(duration, 0, |tick| tick).unwrap();
        self.until(|| log.len() == 1);
    }

    /// Runs `closure` inside a handler, and waits for it. With one runner, nothing else runs
    /// meanwhile.
    fn inside(&self, closure: impl Fn() + Sync + 'static) {
        let (closure, log) = (self.keep(closure), self.log());
        let call = move |()| {
            closure();
            log.push(0);
        };
        self.register_with(self.mailbox::<(), 1>(), Priority::High.into(), call)
            .unwrap()
            .post(())
            .unwrap();
        self.until(|| log.len() == 1);
    }

    fn shut_down(&self, limit: Duration) {
        self.scheduler().request_shutdown(limit);
        self.finish(self.scheduler().stopped());
    }
}

impl<R: Rig> Steps for R {}
