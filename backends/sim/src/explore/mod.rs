//! Running one test under many schedules.

mod counterexample;
mod panics;
mod pulse;
mod shrink;
mod trial;

use std::collections::BTreeMap;
use std::error::Error;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

pub use counterexample::Counterexample;
use postlude_core::backend::Settings;
pub(crate) use pulse::Pulse;
use trial::Trials;

use crate::schedule::Rules;
use crate::{Fault, Sim};

/// Names the one seed to run.
const SEED_VARIABLE: &str = "POSTLUDE_SEED";
/// Each call that is paused keeps its frames on it.
const STACK_BYTES: usize = 64 << 20;

/// Runs a test under many schedules, each of which real backends could give.
///
/// From its seed, a schedule picks which ready handler runs next, how a [pool's](Sim::thread_pool) calls
/// overlap, when [outside](Sim::outside) steps land, how late timers are, and when descriptors are
/// noticed and streams advance. It keeps every guarantee: priorities are strict, one sender's
/// messages stay in order, and no timer is early.
///
/// ```
/// # use postlude_sim::Explorer;
/// # use std::sync::mpsc;
/// let found = Explorer::new().find(|sim| {
///     let (log, lines) = mpsc::channel();
///     for name in ["open", "write"] {
///         let log = log.clone();
///         sim.register_with(1, name, move |()| log.send(name).unwrap())?.post(())?;
///     }
///     sim.run_until_idle();
///     assert_eq!(lines.try_recv()?, "open"); // nothing promises that
///     Ok(())
/// });
/// assert!(found.unwrap().to_string().contains(r#""open" lets others go first"#));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Explorer {
    seeds: Range<u64>,
    sources: usize,
    real_time_limit: Duration,
    rules: Rules,
}

impl Explorer {
    /// One that tries 1,000 seeds, with no faults.
    pub fn new() -> Self {
        let lateness = Duration::from_millis(10);
        Self {
            seeds: 0..1000,
            sources: Settings::default().sources,
            real_time_limit: Duration::from_secs(30),
            rules: Rules {
                lateness,
                own_lateness: BTreeMap::new(),
                faults: Vec::new(),
                splits_calls: true,
            },
        }
    }

    /// The seeds to try, in order. If the environment has `POSTLUDE_SEED`, that alone is tried.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Self { seeds, ..self }
    }

    /// The longest that a timer, a call or a step is kept waiting, in virtual time. The default is
    /// 10 ms. Set it above a timeout to see that fire.
    ///
    /// Nothing is kept waiting past the end of an [`advance`](Sim::advance).
    pub fn lateness(mut self, lateness: Duration) -> Self {
        self.rules.lateness = lateness;
        self
    }

    /// The same for each [outside](Sim::outside) step of this name, so that an interrupt can be prompt
    /// beside handlers that are late.
    pub fn lateness_of(mut self, name: &'static str, lateness: Duration) -> Self {
        self.rules.own_lateness.insert(name, lateness);
        self
    }

    /// Has `fault` strike now and then, anywhere. Some schedules get none, and some many.
    pub fn inject(mut self, fault: Fault) -> Self {
        self.rules.faults.push((fault, None));
        self
    }

    /// Like [`inject`](Self::inject), only at the handlers or outside steps of this name. That is
    /// the one that they were registered under, or what a report shortens it to.
    pub fn inject_into(mut self, name: &'static str, fault: Fault) -> Self {
        self.rules.faults.push((fault, Some(name)));
        self
    }

    /// Lets nothing else run in the middle of a call, or of the test.
    ///
    /// By default, other threads' steps may be run where either posts. They share one real thread,
    /// so that is wrong for code that posts while it holds a mutex or a critical section that those
    /// steps use too.
    pub fn whole_calls(mut self) -> Self {
        self.rules.splits_calls = false;
        self
    }

    /// As for [`Sim::with_sources`].
    pub fn sources(self, sources: usize) -> Self {
        Self { sources, ..self }
    }

    /// How long one schedule may take in real time, before it has failed. The default is 30 s. It is
    /// noticed within twice that, and the thread that ran it is left behind.
    pub fn real_time_limit(self, limit: Duration) -> Self {
        Self { real_time_limit: limit, ..self }
    }

    /// Runs `test` on a new simulator for each seed.
    ///
    /// # Panics
    ///
    /// If a schedule fails, with the text of its [`Counterexample`].
    #[track_caller]
    pub fn run(&self, test: impl FnMut(&Sim) -> Result<(), Box<dyn Error>> + Send + 'static) {
        if let Some(counterexample) = self.find(test) {
            panic!("{counterexample}");
        }
    }

    /// Like [`run`](Self::run), but it returns the first schedule that fails.
    ///
    /// One fails if `test` returns an error, or if it, a handler or an outside step panics, up to
    /// the end of the shutdown that follows. It is then run again, many times, to cut it down. So
    /// `test` must depend on nothing but its simulator: no real thread, real clock or earlier run.
    ///
    /// It runs on a thread of its own. The first call wraps the process's panic hook, to keep all
    /// but the last of those runs quiet.
    ///
    /// # Panics
    ///
    /// A name that was given for a fault or a lateness is in no schedule, `POSTLUDE_SEED` is not a
    /// number, or the OS refuses the thread.
    #[must_use]
    #[track_caller]
    pub fn find(
        &self,
        test: impl FnMut(&Sim) -> Result<(), Box<dyn Error>> + Send + 'static,
    ) -> Option<Counterexample> {
        let only = env::var_os(SEED_VARIABLE).map(|text| {
            let seed = text.to_str().and_then(|text| text.trim().parse().ok());
            seed.unwrap_or_else(|| panic!("{SEED_VARIABLE} must be a whole number, not {text:?}"))
        });
        let seeds = only.into_iter().chain(only.map_or(self.seeds.clone(), |_| 0..0));
        let (pulse, (tell, findings)) = (Arc::<Pulse>::default(), mpsc::channel());
        let (rules, sources) = (Arc::new(self.rules.clone()), self.sources);
        let mut trials =
            Trials { test, unmet: rules.names(), rules, sources, pulse: pulse.clone() };
        let name = thread::current().name().unwrap_or("postlude-explorer").to_owned();
        let builder = thread::Builder::new().name(name).stack_size(STACK_BYTES);
        let thread = builder.spawn(move || {
            trials.explore(seeds, |found| _ = tell.send(found));
            trials.unmet
        });
        let thread = thread.expect("the OS refused the explorer's thread");

        let (mut best, mut runs) = (None, pulse.runs());
        loop {
            match findings.recv_timeout(self.real_time_limit) {
                Ok(better) => best = Some(better),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    if std::mem::replace(&mut runs, pulse.runs()) == runs {
                        return best.or_else(|| Some(pulse.give_up(self.real_time_limit)));
                    }
                }
            }
        }
        let unmet = thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        if let (None, None, [name, ..]) = (&best, only, &*unmet) {
            panic!(
                "no schedule had a handler or a step called {name:?}, so nothing was done to it"
            );
        }
        best
    }
}

impl Sim {
    /// A number that the seed picks, for a test to vary its input by: a size, or the time of a signal.
    /// Under [`Sim::new`] it is the start of `range`, and a failure is cut down towards that.
    ///
    /// ```
    /// # use postlude_sim::Explorer;
    /// let found = Explorer::new().find(|sim| {
    ///     let inbox = sim.register(8, |_: u64| {})?;
    ///     Ok((0..sim.choose(1..=10)).try_for_each(|number| inbox.post(number))?)
    /// });
    /// assert!(found.unwrap().to_string().contains("the test chooses 9"));
    /// ```
    pub fn choose(&self, range: RangeInclusive<u64>) -> u64 {
        let (least, most) = range.into_inner();
        let chosen = self.world().and_then(|world| {
            let number = least + world.ask(|plan| plan.choice(most.saturating_sub(least)))?;
            world.tell_departure(None, || format!("the test chooses {number}"));
            Some(number)
        });
        chosen.unwrap_or(least)
    }
}

impl Default for Explorer {
    fn default() -> Self {
        Self::new()
    }
}
