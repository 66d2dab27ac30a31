//! How long a lone message to a quiet handler waits while its runtime is busy with something else.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::REST;
use crate::Result;
use crate::budget::{Budget, WARM_UP};
use crate::case::Sample;
use crate::harness::percentile;
use crate::tally::{self, Message, PATIENCE};

/// How long the handler sleeps after its post.
pub const BLOCK: Duration = Duration::from_millis(3);
/// The hops before the post in `hops-then-block`. A debug build, which only tests, does fewer.
pub const RAPID_HOPS: u64 = if cfg!(debug_assertions) { 500 } else { 50_000 };

/// The lone message, which knows when it was posted.
#[derive(Debug)]
pub struct Probe(Instant);

impl Probe {
    pub fn now() -> Self {
        Self(Instant::now())
    }
}

/// What the quiet handler does.
pub struct Quiet(Sender<Duration>);

impl Quiet {
    pub fn handle(&self, Probe(posted): Probe) {
        // A failure means that the sample has ended, with an error of its own.
        let _ = self.0.send(posted.elapsed());
    }
}

/// The waits that the quiet handler has seen.
pub struct Waits(Receiver<Duration>);

pub fn quiet_handler() -> (Quiet, Waits) {
    let (sender, receiver) = mpsc::channel();
    (Quiet(sender), Waits(receiver))
}

impl Waits {
    /// Posts probes in the middle of an unbroken stream, whose handler feeds the tally.
    pub fn beside_stream(
        self,
        budget: Budget,
        stream: impl Fn(Message) -> Result<()>,
        post: impl Fn(Probe) -> Result<()>,
    ) -> Result<Sample> {
        let mut posted = 0;
        let mut stream_one = || {
            posted += 1;
            stream(Message::new(posted - 1))
        };
        // Of varied length, so that probes fall at every point of a runtime's batches.
        let mut gaps = fastrand::Rng::with_seed(1);
        let mut probe = || {
            (0..gaps.u32(2000..3000)).try_for_each(|_| stream_one())?;
            let start = Instant::now();
            post(Probe::now())?;
            loop {
                (0..16).try_for_each(|_| stream_one())?;
                if let Ok(wait) = self.0.try_recv() {
                    return Ok(wait);
                }
                if start.elapsed() > PATIENCE {
                    return Err("the lone message never arrived".into());
                }
            }
        };

        let start = Instant::now();
        while matches!(budget, Budget::Time(_)) && start.elapsed() < WARM_UP {
            probe()?;
        }
        let sample = median(budget.operations_or(100), probe)?;
        tally::expect(0..posted);
        tally::wait(1)?;
        tally::verify(1)?;
        Ok(sample)
    }

    /// Calls `start` on rested workers. It must lead a handler to post a probe and then to block.
    pub fn behind_block(self, budget: Budget, start: impl Fn() -> Result<()>) -> Result<Sample> {
        thread::sleep(REST);
        median(budget.operations_or(7), || {
            start()?;
            let wait = self.0.recv_timeout(PATIENCE).map_err(|_| "the post never arrived")?;
            thread::sleep(BLOCK + REST);
            Ok(wait)
        })
    }
}

fn median(probes: u64, mut probe: impl FnMut() -> Result<Duration>) -> Result<Sample> {
    let waits = (0..probes).map(|_| Ok(probe()?.as_nanos() as f64));
    let mut waits = waits.collect::<Result<Vec<_>>>()?;
    waits.sort_by(f64::total_cmp);
    Ok(Sample::new(percentile(&waits, 50)))
}
