//! Setting a pool's limits, and starting it.

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{error, fmt, io, thread};

use postlude_core::SetupError;
use postlude_core::backend::Settings;
use postlude_std::Runtime;
use postlude_std::backend::{DEFAULT_SHUTDOWN_LIMIT, spins_in};

use crate::sleepers::{Doorbell, Sleepers};
use crate::{ThreadPool, worker};

const MOST_WORKERS: usize = 4096;
/// The fewest rounds that a worker's spin is cut into.
const ROUNDS: u32 = 8;
const LONGEST_ROUND: Duration = Duration::from_nanos(2500);

/// The limits of a [`ThreadPool`].
///
/// ```
/// # use postlude_threads::ThreadPool;
/// let pool = ThreadPool::builder().workers(2).name("scanner").build()?;
/// assert_eq!(pool.workers(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    workers: Option<usize>,
    name: String,
    stack_size: Option<usize>,
    sources: usize,
    spin: Duration,
    shutdown_limit: Duration,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            workers: None,
            name: "postlude".into(),
            stack_size: None,
            sources: Settings::default().sources,
            spin: Duration::from_micros(20),
            shutdown_limit: DEFAULT_SHUTDOWN_LIMIT,
        }
    }
}

impl Builder {
    /// How many threads, from 1 to 4,096. The default is one a CPU.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Workers are called `NAME-0`, `NAME-1` and so on. The default is `postlude`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Each worker's stack, in bytes. The default is the standard library's.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: Some(bytes), ..self }
    }

    /// Room for timers and flags. The default is 1,024.
    pub fn sources(self, sources: usize) -> Self {
        Self { sources, ..self }
    }

    /// About how long a worker looks for work before it sleeps. The default is 20 µs.
    ///
    /// While posts stream in, a worker with nothing else to do also pauses for a quarter of this at
    /// a time, and 5 µs at most, so that they form batches. Zero switches both off, which saves CPU
    /// and costs throughput.
    pub fn spin(self, spin: Duration) -> Self {
        Self { spin, ..self }
    }

    /// How long dropping the pool lets its handlers finish. The default is 5 s.
    pub fn shutdown_limit(self, limit: Duration) -> Self {
        Self { shutdown_limit: limit, ..self }
    }

    /// Starts the workers, and returns once they all run.
    ///
    /// # Errors
    ///
    /// A limit or the name is unusable, or the OS refuses memory or a thread.
    pub fn build(self) -> Result<ThreadPool, BuildError> {
        let workers = self.workers.unwrap_or_else(|| {
            thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MOST_WORKERS))
        });
        if !(1..=MOST_WORKERS).contains(&workers) {
            return Err(BuildError::BadWorkers(workers));
        }
        if self.name.contains('\0') {
            return Err(BuildError::BadName);
        }

        let round = (self.spin / ROUNDS).min(LONGEST_ROUND);
        let rounds = self.spin.as_nanos().checked_div(round.as_nanos()).unwrap_or(0);
        let (rounds, spins) = (rounds.try_into().unwrap_or(u32::MAX), spins_in(round));
        let mut settings = Settings::default();
        (settings.runners, settings.sources, settings.linger) = (workers, self.sources, spins);
        let sleepers = Arc::new(Sleepers::new(workers));
        let runtime =
            Runtime::new(Doorbell(sleepers.clone()), settings).map_err(BuildError::Setup)?;

        // If a thread is refused, dropping this stops the others.
        let mut pool = ThreadPool::from_parts(runtime, workers, self.shutdown_limit);
        let (starting, all_started) = mpsc::channel::<()>();
        for index in 0..workers {
            let (runner, sleepers) = (pool.runner().clone(), sleepers.clone());
            let starting = starting.clone();
            let mut thread = thread::Builder::new().name(format!("{}-{index}", self.name));
            if let Some(bytes) = self.stack_size {
                thread = thread.stack_size(bytes);
            }
            let spawned = thread.spawn(move || {
                drop(starting);
                worker::run(&runner, rounds, &sleepers, index);
            });
            pool.adopt(spawned.map_err(BuildError::Os)?);
        }
        // Starting a thread allocates, and that belongs to start-up.
        drop(starting);
        all_started.iter().for_each(drop);
        Ok(pool)
    }
}

/// Why a [`ThreadPool`] could not be built.
#[derive(Debug)]
#[non_exhaustive]
pub enum BuildError {
    /// This number of workers is not from 1 to 4,096.
    BadWorkers(usize),
    /// The name has a NUL in it.
    BadName,
    /// The dispatcher could not be made.
    Setup(SetupError),
    /// The OS would not start a thread.
    Os(io::Error),
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadWorkers(workers) => {
                write!(f, "a pool has from 1 to {MOST_WORKERS} workers, not {workers}")
            }
            Self::BadName => f.write_str("a thread's name cannot have a NUL in it"),
            Self::Setup(cause) => write!(f, "cannot make the dispatcher: {cause}"),
            Self::Os(cause) => write!(f, "cannot start a worker: {cause}"),
        }
    }
}

impl error::Error for BuildError {}
