//! Runtimes and devices that shut down as one.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fmt, thread};

use postlude_core::backend::Remote;
use postlude_core::{Instant, SetupError, Status};

use crate::Report;
use crate::clock::now;
use crate::contain::inside_handler;
use crate::fork::Process;

/// The longest sleep while several members take turns on the caller's thread.
const NAP: Duration = Duration::from_micros(200);
/// Handlers take no virtual time, so some that post to each other for ever would hold the clock
/// still. After this many rounds at one instant, time moves on all the same.
const MOST_ROUNDS: usize = 1 << 15;

/// What a [`Group`] needs of a backend.
pub trait Member {
    /// Its dispatcher. A device has none, and is shut down after the members that have.
    fn remote(&self) -> Option<Remote>;

    /// Whether it is the caller's thread that runs its handlers.
    fn is_polled(&self) -> bool {
        false
    }

    /// Runs one pass with no sleep, if it [is polled](Self::is_polled).
    fn poll(&self) {}

    /// Lets `duration` go by at once, if its time is virtual, and returns whether it is.
    fn skip(&self, _duration: Duration) -> bool {
        false
    }

    /// A number that it shares with the members that have the same virtual clock, and that one
    /// [`poll`](Self::poll) runs together.
    fn simulation(&self) -> Option<usize> {
        None
    }

    /// How long dropping it lets its work finish.
    fn shutdown_limit(&self) -> Duration {
        crate::backend::DEFAULT_SHUTDOWN_LIMIT
    }

    /// Shuts it down as its own `shutdown` does.
    fn finish(&self, limit: Duration) -> Report;
}

/// Runtimes and CUDA devices that shut down as one, with one limit and one report.
///
/// A [request](postlude_core::Scheduler::request_shutdown) to any runtime in it, a handler's too,
/// reaches all. Their handlers may post to each other until all are quiet, and the devices then
/// finish what they were given. Dropping it shuts them down, with the longest of their own limits.
///
/// ```
/// # use {postlude_std::Group, postlude_threads::ThreadPool, std::time::Duration};
/// let (front, back) = (ThreadPool::builder().build()?, ThreadPool::builder().build()?);
/// let group = Group::new(&[&front, &back])?;
/// let writer = back.register(1, |line: &str| println!("{line}"))?;
/// let reader = front.register(1, move |line| writer.post(line).expect("it is still running"))?;
///
/// reader.post("the last words")?;
/// assert_eq!(group.shutdown(Duration::from_secs(60)).totals.handled, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a group shuts its members down"]
pub struct Group<'a> {
    members: Vec<&'a dyn Member>,
    dispatchers: Vec<Remote>,
    process: Process,
}

impl<'a> Group<'a> {
    /// Ties `members` together for good.
    ///
    /// # Errors
    ///
    /// [`SetupError::ShuttingDown`] if a runtime is, and [`SetupError::Occupied`] if one is given
    /// twice, or that would merge two groups. Those before it may have been tied.
    pub fn new(members: &[&'a dyn Member]) -> Result<Self, SetupError> {
        let dispatchers: Vec<_> = members.iter().filter_map(|member| member.remote()).collect();
        dispatchers.windows(2).try_for_each(|pair| pair[0].share_shutdown(&pair[1]))?;
        Ok(Self { members: members.to_vec(), dispatchers, process: Process::current() })
    }

    /// Shuts them all down, and waits for that. It runs those that have no thread of their own.
    ///
    /// If a shutdown has been asked for already and its deadline is nearer, that stands. So a program
    /// can call this when an event loop's `run` has returned, to get the report.
    ///
    /// # Blocking
    ///
    /// Each member with a stuck handler can add a second to the limit, and one that has no thread of
    /// its own can block the caller. From inside a handler it only asks, and returns at once.
    pub fn shutdown(&self, limit: Duration) -> Report {
        let mut report = Report::default();
        if !self.process.is_current() {
            return report;
        }
        let deadline = now() + time_left(&self.dispatchers).min(limit);
        let (runtimes, devices): (Vec<_>, Vec<_>) =
            self.members.iter().copied().partition(|member| member.remote().is_some());
        let (polled, threaded): (Vec<_>, Vec<_>) =
            runtimes.into_iter().partition(|member| member.is_polled());
        // A request calls wakers. With none to poll, a member makes it, off the caller's thread.
        if !polled.is_empty() && !inside_handler() {
            self.dispatchers.iter().for_each(|dispatcher| dispatcher.request_shutdown(limit));
            self.take_turns(&polled);
        }
        polled.iter().chain(&threaded).for_each(|runtime| report.absorb(runtime.finish(limit)));
        for device in devices {
            let left = deadline.duration_since(now()).min(time_left(&self.dispatchers));
            report.absorb(device.finish(left));
        }
        report
    }

    /// Runs the members that depend on the caller until they have stopped, unless one could do that
    /// by itself. It gives up if all time is virtual and nothing is left to happen.
    fn take_turns(&self, polled: &[&dyn Member]) {
        let is_simulated = |member: &&dyn Member| member.skip(Duration::ZERO);
        let all_simulated = self.members.iter().all(is_simulated);
        let mut running: Vec<_> = polled.iter().filter_map(|member| member.remote()).collect();
        // One speaks for each simulation.
        let (mut polled, mut simulations) = (polled.to_vec(), BTreeSet::new());
        polled.retain(|member| member.simulation().is_none_or(|it| simulations.insert(it)));
        if matches!(&*polled, [one] if all_simulated || !is_simulated(one)) {
            return;
        }
        let (mut rounds, mut last_skip) = (0, now());
        loop {
            polled.iter().for_each(|member| member.poll());
            running.retain(|dispatcher| !dispatcher.is_stopped());
            if running.is_empty() {
                return;
            }
            rounds += 1;
            let is_busy = running.iter().any(|dispatcher| dispatcher.has_work());
            let skipped = match (all_simulated, is_busy) {
                (true, true) if rounds < MOST_ROUNDS => continue,
                (true, _) => match time_to_next_deadline(&running) {
                    Duration::MAX => return,
                    time => time,
                },
                (false, _) => {
                    thread::sleep(if is_busy { Duration::ZERO } else { NAP });
                    let time = now();
                    time.duration_since(std::mem::replace(&mut last_skip, time))
                }
            };
            rounds = 0;
            polled.iter().for_each(|member| _ = member.skip(skipped));
        }
    }
}

/// To the nearest limit of a shutdown.
fn time_left(dispatchers: &[Remote]) -> Duration {
    nearest(dispatchers, |dispatcher| dispatcher.shutdown_deadline())
}

fn time_to_next_deadline(dispatchers: &[Remote]) -> Duration {
    nearest(dispatchers, |dispatcher| match dispatcher.prepare_to_sleep() {
        Status::IdleUntil(deadline) => deadline,
        _ => dispatcher.shutdown_deadline(),
    })
}

/// The least time until any dispatcher's `deadline`, each by its own clock.
fn nearest(dispatchers: &[Remote], deadline: impl Fn(&Remote) -> Instant) -> Duration {
    let left = |dispatcher| match deadline(dispatcher) {
        Instant::MAX => Duration::MAX,
        deadline => deadline.duration_since(dispatcher.now()),
    };
    dispatchers.iter().map(left).min().unwrap_or(Duration::MAX)
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        let limits = self.members.iter().map(|member| member.shutdown_limit());
        self.shutdown(limits.max().unwrap_or_default());
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("members", &self.members.len()).finish_non_exhaustive()
    }
}
