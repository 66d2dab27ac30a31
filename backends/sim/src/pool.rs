//! A thread pool that a simulator plays.

use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, thread};

use postlude_core::SetupError;
use postlude_core::backend::{Remote, Settings};
use postlude_std::backend::{DEFAULT_SHUTDOWN_LIMIT, Member, inside_handler};
use postlude_std::{Report, Runtime, WaitError};

use crate::Sim;
use crate::world::{Workers, World};

/// Each worker that is paused takes some of the one real thread's stack.
const MOST_WORKERS: usize = 256;

/// Stands in for a `ThreadPool`. It dereferences to a [`Runtime`] of the same type, whose handlers
/// run when its [`Sim`] does, by the same clock. Under an [`Explorer`](crate::Explorer), as many
/// calls overlap as it has workers.
///
/// Like a real one, it shuts down apart from the simulator's own runtime unless they are in a
/// [`Group`](postlude_std::Group). Dropping either it or its simulator shuts it down.
///
/// ```
/// # use postlude_core::{Completion, Done};
/// # use postlude_sim::Sim;
/// let sim = Sim::new();
/// let pool = sim.thread_pool(4)?;
/// let double = |(n, done): (u32, Completion<u32>)| done.complete(2 * n);
/// let doubler = pool.register_concurrent(8, "doubler", double)?;
/// let checker = sim.register(8, |done: Done<u32>| assert_eq!(done.result, Ok(42)))?;
/// doubler.post((21, checker.completion()?))?;
/// sim.run_until_idle();
/// assert_eq!(checker.figures().handled, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SimThreadPool {
    runtime: Runtime,
    world: Rc<World>,
}

impl Sim {
    /// Adds a pool of so many `workers`, with as much room for timers and flags as this has.
    ///
    /// # Errors
    ///
    /// `workers` is not from 1 to 256, or there is no memory.
    pub fn thread_pool(&self, workers: usize) -> Result<SimThreadPool, SetupError> {
        if !(1..=MOST_WORKERS).contains(&workers) {
            return Err(SetupError::BadCapacity);
        }
        let mut settings = Settings::default();
        settings.sources = self.sources();
        let (runtime, world) = (Runtime::new(self.clock(), settings)?, self.enter_world().clone());
        world.add(Rc::new(Workers::new(&world, runtime.clone(), workers, None)));
        Ok(SimThreadPool { runtime, world })
    }
}

impl SimThreadPool {
    /// As [`Sim::wait`]. That of its [`Runtime`] would block the thread that runs it.
    ///
    /// # Errors
    ///
    /// Any [`WaitError`].
    pub fn wait<F: Future>(&self, future: F, limit: Duration) -> Result<F::Output, WaitError> {
        if inside_handler() {
            return Err(WaitError::InsideHandler);
        }
        self.world.run_until(future, self.now() + limit)
    }

    /// Runs the simulation until this pool has nothing queued or reserved, for at most `limit`.
    ///
    /// # Errors
    ///
    /// [`WaitError::TimedOut`] or [`WaitError::InsideHandler`].
    pub fn wait_idle(&self, limit: Duration) -> Result<(), WaitError> {
        self.wait(self.idle(), limit)
    }

    /// Shuts it down, and runs the simulation until it has stopped, letting up to `limit` go by.
    /// From inside a handler it only asks.
    pub fn shutdown(&self, limit: Duration) -> Report {
        self.request_shutdown(limit);
        if !inside_handler() {
            self.world.finish_shutdown(self);
        }
        self.report()
    }
}

impl Member for SimThreadPool {
    fn remote(&self) -> Option<Remote> {
        Some(self.runner().remote())
    }

    fn is_polled(&self) -> bool {
        true
    }

    fn poll(&self) {
        self.world.run(self.now(), || false);
    }

    fn skip(&self, duration: Duration) -> bool {
        self.world.clock.jump(duration);
        true
    }

    fn simulation(&self) -> Option<usize> {
        Some(self.world.id())
    }

    fn finish(&self, limit: Duration) -> Report {
        self.shutdown(limit)
    }
}

impl Deref for SimThreadPool {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl Drop for SimThreadPool {
    fn drop(&mut self) {
        self.shutdown(if thread::panicking() { Duration::ZERO } else { DEFAULT_SHUTDOWN_LIMIT });
    }
}

impl fmt::Debug for SimThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimThreadPool").finish_non_exhaustive()
    }
}
