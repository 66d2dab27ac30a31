//! Idling on a board that has no alarm.

use core::time::Duration;

use embedded_hal::delay::DelayNs;
use postlude_core::{Scheduler, Status};

use crate::Idle;

/// An idle step that waits in a [`DelayNs`], a slice at a time, with interrupts enabled.
///
/// A post waits for up to one slice; a timer cuts the slice short. Each slice reads the clock, so
/// a [`Clock`](crate::Clock) needs no alarm if its counter takes more than two slices to wrap.
///
/// ```no_run
/// # use postlude_core::*;
/// # use postlude_bare_metal::{self as bare_metal, Delay};
/// # use core::time::Duration;
/// # let delay = embedded_hal_mock::eh1::delay::NoopDelay;
/// static DISPATCHER: Dispatcher<2> = Dispatcher::new();
///
/// bare_metal::run(&DISPATCHER.runner(), Delay::new(delay, Duration::from_micros(500)));
/// ```
#[derive(Debug)]
#[cfg_attr(
    postlude_docs,
    doc(cfg(all(feature = "bare-metal", feature = "embedded-hal", feature = "platform")))
)]
pub struct Delay<D> {
    delay: D,
    slice_nanos: u32,
}

impl<D: DelayNs> Delay<D> {
    /// Waits in `delay` for at most `slice`, or 4.29 s, at a time.
    pub fn new(delay: D, slice: Duration) -> Self {
        Self { delay, slice_nanos: slice.as_nanos().try_into().unwrap_or(u32::MAX) }
    }
}

impl<D: DelayNs> Idle for Delay<D> {
    fn idle(&mut self, scheduler: &Scheduler) {
        let now = scheduler.now().as_nanos();
        let left = match scheduler.prepare_to_sleep() {
            Status::Busy | Status::Stopped => return,
            Status::IdleUntil(deadline) => deadline.as_nanos().saturating_sub(now),
            Status::Idle => u64::MAX,
        };
        self.delay.delay_ns(left.min(self.slice_nanos.into()) as u32);
    }
}
