//! A dispatcher's latest sample of a wait. Each shard keeps its own, as they are taken often.

use super::shard::Shard;
use crate::kernel::lifecycle::registry::Registry;
use crate::kernel::sampler::SampleClock;
use crate::kernel::scheduler::Scheduler;
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::Lock;
use crate::time::Instant;

/// Turns that come closer than this, in units of 1,024 ns, are sampled as seldom as can be.
const BUSY_TURN: u32 = 20;

/// The dispatcher itself has none.
pub(crate) struct LastSample;

impl LastSample {
    pub(in crate::kernel) const fn new() -> Self {
        Self
    }
}

pub(super) struct Samples {
    clock: SampleClock,
    /// The shard's progress at that time.
    progress: AtomicU32,
    /// When the latest sampled wait ended, and how long it was.
    last_wait: Lock<Option<(Instant, u64)>>,
}

impl Samples {
    const_fn! {
        pub(super) const fn new() -> Self {
            Self { clock: SampleClock::new(), progress: AtomicU32::new(0), last_wait: Lock::new(None) }
        }
    }

    #[cfg(not(loom))]
    pub(super) fn bare_lock(&self) -> crate::sync::lock::BareLock<'_> {
        self.last_wait.bare()
    }
}

impl Scheduler {
    fn samples(&self) -> &Samples {
        &self.shard_of_caller().unwrap_or_else(|| self.ready.shards.get(0)).samples
    }

    pub(in crate::kernel) fn sample_clock(&self) -> &SampleClock {
        &self.samples().clock
    }

    /// Notes a sample, and returns the time within which the caller's turns since the last one would
    /// make it busy. It is zero but for a worker.
    pub(in crate::kernel) fn busy_time(&self) -> u32 {
        let Some(shard) = self.shard_of_caller() else { return 0 };
        let (before, progress) = (shard.samples.progress.load(Relaxed), shard.progress());
        shard.samples.progress.store(progress, Relaxed);
        progress.wrapping_sub(before).saturating_mul(BUSY_TURN)
    }

    pub(in crate::kernel) fn note_last_wait(&self, nanos: u64, now: Instant) {
        **self.samples().last_wait.lock() = Some((now, nanos));
    }

    pub(in crate::kernel) fn last_wait_nanos(&self, _: &Registry) -> u64 {
        let last_wait = |shard: &Shard| **shard.samples.last_wait.lock();
        self.ready.shards.all().iter().filter_map(last_wait).max().map_or(0, |(_, nanos)| nanos)
    }
}
