//! One of several threads that run a dispatcher, each with a share of its ready queue.

use core::fmt;

use super::runner::Runner;
use crate::kernel::Status;
use crate::kernel::build::Working;

/// A [`Runner`] for one thread of a pool. What its handlers post stays with it, unless it is slow
/// to get there, so workers that are busy share no lock.
///
/// Make one for each of [`Settings::runners`](crate::backend::Settings::runners).
///
/// ```
/// # use postlude_core::{backend::Worker, *};
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// # let inbox = DISPATCHER.register(&INBOX, |_: u8| {})?;
/// let mut worker = Worker::new(DISPATCHER.runner(), 0);
/// inbox.post(7)?;
/// assert_eq!(worker.work(|_| true), Status::Idle); // and now sleep until `Platform::wake`
/// assert_eq!(inbox.figures().handled, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub struct Worker {
    runner: Runner,
    working: Working,
}

impl Worker {
    /// One that searches for `rounds` times [`Settings::linger`](crate::backend::Settings::linger)
    /// before it sleeps. After each round it looks at the other workers, so a round should be about
    /// 2 µs. If either is zero, it takes whatever work it sees.
    pub fn new(runner: Runner, rounds: u32) -> Self {
        Self { working: Working::new(&runner, rounds), runner }
    }

    /// Runs handlers until it finds no more work, and then
    /// [prepares to sleep](crate::Scheduler::prepare_to_sleep). It never says [`Status::Busy`].
    ///
    /// The caller sleeps as that says, [cancels](crate::Scheduler::cancel_sleep) a sleep that timed
    /// out, and calls this again. While another worker is busy, the sleep may be only 50 µs.
    ///
    /// `give_way` is called between rounds, to offer the CPU to other threads. It is told whether
    /// other workers have been seen to get on with work. If it returns `false`, the search ends.
    pub fn work(&mut self, mut give_way: impl FnMut(bool) -> bool) -> Status {
        self.working.work(&self.runner.runnable(), &mut give_way)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.working.leave(&self.runner);
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.runner).finish()
    }
}
