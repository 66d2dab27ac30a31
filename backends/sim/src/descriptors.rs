//! Descriptors and signals for the simulator's own handlers, which so stand for an event loop's.

use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use postlude_epoll::simulation::SimulatedLoop;
use postlude_epoll::{BuildError, Watcher};

use crate::Sim;

/// It costs nothing until a test asks for it.
#[derive(Default)]
pub(crate) struct Descriptors(OnceLock<SimulatedLoop>);

impl Descriptors {
    pub(crate) fn are_in_use(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn look(&self) -> io::Result<()> {
        self.0.get().map_or(Ok(()), SimulatedLoop::poll_events)
    }

    pub(crate) fn note_orphaned(&self, ticket: u64) {
        self.0.get().inspect(|it| it.note_orphaned(ticket));
    }
}

#[cfg_attr(postlude_docs, doc(cfg(all(feature = "epoll", target_os = "linux"))))]
impl Sim {
    /// What adds descriptors and signals for its own handlers, as an `EventLoop`'s does.
    ///
    /// The descriptors are real, and the simulator never waits for one. So use those whose other end
    /// is in the test, and is ready as soon as it is written: Unix socket pairs, and pipes.
    ///
    /// # Errors
    ///
    /// The OS refuses memory or a descriptor.
    ///
    /// ```
    /// # use postlude_epoll::{Interest, Ready};
    /// # use postlude_sim::Sim;
    /// # use std::{io::Write, os::unix::net::UnixStream};
    /// let sim = Sim::new();
    /// let reader = sim.register(1, |ready: Ready| assert!(ready.is_readable()))?;
    /// let (ours, mut theirs) = UnixStream::pair()?;
    /// let _watch = sim.watcher()?.watch(&reader, ours, Interest::READ.once(), 0, |it| it)?;
    /// theirs.write_all(b"hello")?;
    /// sim.run_until_idle();
    /// assert_eq!(reader.figures().handled, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watcher(&self) -> Result<&Watcher, BuildError> {
        let made = &self.descriptors().0;
        if let Some(made) = made.get() {
            return Ok(made.watcher());
        }
        let new = SimulatedLoop::new(self.runner().remote(), self.sources())?;
        self.enter_world();
        Ok(made.get_or_init(|| new).watcher())
    }

    /// What sends signals to the handlers that catch them through its [`watcher`](Self::watcher).
    ///
    /// # Errors
    ///
    /// As for `watcher`.
    pub fn signal_sender(&self) -> Result<SignalSender, BuildError> {
        self.watcher().map(|_| SignalSender(self.descriptors().clone()))
    }
}

/// Sends simulated signals, from the test or from an [outside](Sim::outside) step. The real process
/// neither gets nor catches any.
///
/// ```
/// # use postlude_epoll::{Caught, SIGINT};
/// # use postlude_sim::Sim;
/// let sim = Sim::new();
/// let stop = sim.register(1, |_: Caught| {})?;
/// let _ctrl_c = sim.watcher()?.signal(&stop, SIGINT, 0, |it| it)?.second_is_fatal();
/// assert!(sim.signal_sender()?.send(SIGINT));
/// sim.run_until_idle();
/// assert_eq!(stop.figures().handled, 1);
/// assert!(!sim.signal_sender()?.send(SIGINT));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "epoll", target_os = "linux"))))]
pub struct SignalSender(Arc<Descriptors>);

impl SignalSender {
    /// Sends one, and returns whether a real process would live on. It would not if nothing catches
    /// a signal that ends a process, or after a [fatal second](postlude_epoll::Signal::second_is_fatal).
    /// The simulation then goes on, but no signal is delivered any more.
    pub fn send(&self, number: i32) -> bool {
        self.0.0.get().is_some_and(|it| it.send_signal(number))
    }
}

impl fmt::Debug for SignalSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignalSender").finish_non_exhaustive()
    }
}
