//! The OS's monotonic clock.

use std::hint;
use std::sync::OnceLock;
use std::time::Duration;

use postlude_core::Instant;

/// The time since this was first called in the process.
#[inline]
pub fn now() -> Instant {
    static START: OnceLock<std::time::Instant> = OnceLock::new();
    Instant::ZERO + START.get_or_init(std::time::Instant::now).elapsed()
}

/// About how many spins take `duration` here: one spin's cost differs fiftyfold between CPUs. It is
/// zero if the process has one CPU, where spinning only keeps the other thread waiting.
pub fn spins_in(duration: Duration) -> u32 {
    const TRIAL: u32 = 256;
    static TRIAL_NANOS: OnceLock<Option<u128>> = OnceLock::new();

    let trial = TRIAL_NANOS.get_or_init(|| {
        let measure = |_| {
            let start = std::time::Instant::now();
            (0..TRIAL).for_each(|_| hint::spin_loop());
            start.elapsed().as_nanos().max(TRIAL.into())
        };
        let parallel = std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        // The fastest of a few, since any one may be interrupted.
        (0..3).map(measure).min().filter(|_| parallel)
    });
    trial.map_or(0, |nanos| {
        (duration.as_nanos() * u128::from(TRIAL) / nanos).try_into().unwrap_or(u32::MAX)
    })
}
