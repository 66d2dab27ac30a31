//! Virtual time.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use postlude_core::{Instant, Platform};

/// A [`Sim`](crate::Sim)'s clock. Give a clone to a handler, and it can pretend to be slow.
///
/// ```
/// # use postlude_sim::Sim;
/// # use std::time::Duration;
/// let sim = Sim::new();
/// let clock = sim.clock();
/// let slow = sim.register(1, move |()| clock.jump(Duration::from_secs(3)))?;
/// slow.post(())?;
/// sim.run_until_idle();
/// assert_eq!(slow.figures().slowest_call, Duration::from_secs(3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Moves time on, and runs nothing: timers that fall due meanwhile will be late.
    pub fn jump(&self, duration: Duration) {
        self.move_to(self.now() + duration);
    }

    pub(crate) fn move_to(&self, time: Instant) {
        self.0.fetch_max(time.as_nanos(), Relaxed);
    }
}

impl Platform for Clock {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.0.load(Relaxed))
    }
}
