//! Watches for a simulator, which keeps the time and runs the handlers itself.
//!
//! The descriptors are real, and so is the epoll instance. The signals are not: they reach only
//! this loop's handlers, so tests that send them can run side by side.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{fmt, io};

use postlude_core::backend::{Remote, Ticket};

use crate::bell::Bell;
use crate::disposition::{Disposition, Dispositions};
use crate::poller::Poller;
use crate::{BuildError, WatchError, Watcher};

/// The part of an event loop that watches, for a dispatcher that something else runs. It never
/// sleeps and reads no clock. Tests get one through `Sim::watcher`.
pub struct SimulatedLoop(Watcher);

impl SimulatedLoop {
    /// One for a dispatcher that has room for so many `sources`.
    ///
    /// # Errors
    ///
    /// The OS refuses memory or a descriptor.
    pub fn new(scheduler: Remote, sources: usize) -> Result<Self, BuildError> {
        let mut poller = Poller::new(scheduler, sources)?;
        let process = Arc::new(Dispositions::new());
        poller.simulated = Some(SimulatedSignals { process, bells: Mutex::default() });
        Ok(Self(Watcher(Arc::new(poller))))
    }

    /// What adds descriptors and signals to it.
    pub fn watcher(&self) -> &Watcher {
        &self.0
    }

    /// Tells the dispatcher of every watch that is ready. Call it between calls, and for
    /// [`Platform::poll_events`](postlude_core::Platform::poll_events).
    ///
    /// # Errors
    ///
    /// The OS refused a change to a watch.
    pub fn poll_events(&self) -> io::Result<()> {
        let poller = &self.0.0;
        poller.check_owner().map_err(io::Error::other)?;
        poller.look();
        poller.end_pass(|| ())
    }

    /// For [`Platform::note_orphaned`](postlude_core::Platform::note_orphaned).
    pub fn note_orphaned(&self, ticket: u64) {
        self.0.0.orphan_listener(Ticket::from_bits(ticket));
    }

    /// Sends it a signal, and returns whether a real process would still be running. Once one would
    /// not, no signal is delivered.
    pub fn send_signal(&self, number: i32) -> bool {
        self.0.0.simulated.as_ref().is_some_and(|signals| signals.send(number))
    }
}

impl fmt::Debug for SimulatedLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SimulatedLoop").field(&self.0).finish()
    }
}

pub(crate) struct SimulatedSignals {
    process: Arc<Dispositions>,
    /// Each `Signal`'s number and bell.
    bells: Mutex<Vec<(i32, Weak<Bell>)>>,
}

impl SimulatedSignals {
    /// Has the signal ring `bell`, for as long as that lasts.
    pub(crate) fn catch(&self, number: i32, bell: &Arc<Bell>) -> Result<Disposition, WatchError> {
        let disposition =
            Disposition::simulated(number, &self.process).ok_or(WatchError::BadSignal(number))?;
        let mut bells = self.bells();
        bells.retain(|(_, bell)| bell.strong_count() > 0);
        bells.push((number, Arc::downgrade(bell)));
        Ok(disposition)
    }

    fn send(&self, number: i32) -> bool {
        let lives_on = self.process.simulate(number);
        for (_, bell) in self.bells().iter().filter(|(caught, _)| lives_on && *caught == number) {
            bell.upgrade().inspect(|bell| bell.ring());
        }
        lives_on
    }

    fn bells(&self) -> MutexGuard<'_, Vec<(i32, Weak<Bell>)>> {
        self.bells.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
