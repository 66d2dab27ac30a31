//! A dispatcher's latest sample of a wait, in one place.

use crate::kernel::sampler::SampleClock;
use crate::kernel::scheduler::Scheduler;
use crate::storage::Packed;
use crate::storage::counted::Ref;
use crate::time::Instant;

pub(in crate::kernel) type LastSample = SampleClock;

/// Keeps `scheduler` alive once its mailbox is unlocked.
#[inline(always)]
pub(in crate::kernel) fn keep(scheduler: &Ref<Scheduler>) -> Ref<Scheduler> {
    scheduler.clone()
}

impl Scheduler {
    #[inline(always)]
    pub(in crate::kernel) fn sample_clock(&self) -> &SampleClock {
        &self.last_sample
    }

    /// This build does not count turns.
    #[inline(always)]
    pub(in crate::kernel) fn busy_time(&self) -> u32 {
        0
    }

    #[inline(always)]
    pub(in crate::kernel) fn note_last_wait(&self, nanos: u64, _: Instant) {
        self.registry.lock().last_wait_nanos.set(Packed(nanos));
    }

    #[cfg(feature = "lifecycle")]
    #[inline(always)]
    pub(in crate::kernel) fn last_wait_nanos(
        &self,
        registry: &crate::kernel::lifecycle::registry::Registry,
    ) -> u64 {
        registry.last_wait_nanos.or(Packed(0)).get()
    }
}
