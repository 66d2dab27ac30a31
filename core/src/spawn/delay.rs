//! Waiting for a time, in a future.

use core::fmt;
use core::time::Duration;

use super::Spawner;
use crate::error::SourceError;
use crate::kernel::timekeeper::Timekeeper;
use crate::storage::counted::Borrowed;
use crate::time::nanos;

/// Lets futures wait by a dispatcher's clock. With the `embedded-hal-async` feature it is a
/// `DelayNs`, which is what async drivers ask for.
///
/// A wait is never early, and cannot fail: it takes no room but in its own future. It goes on during
/// a shutdown, and never ends once the dispatcher has stopped.
///
/// ```
/// # use postlude_core::*;
/// # use core::time::Duration;
/// # static CLOCK: fn() -> Instant = || Instant::ZERO;
/// # static FUTURES: Futures<1> = Futures::new();
/// # static ANSWERS: Mailbox<Done<()>, 1> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// # DISPATCHER.attach(&CLOCK)?;
/// # let spawner = DISPATCHER.runner().spawner(&FUTURES, Priority::Low)?;
/// let delay = spawner.delay()?;
/// let warm_up = async move { delay.sleep(Duration::from_millis(5)).await };
/// spawner.spawn(warm_up, ANSWERS.address().completion()?)?;
/// assert_eq!(DISPATCHER.poll(), Status::IdleUntil(Instant::from_nanos(5_000_000)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
pub struct AsyncDelay(Timekeeper);

impl<const BYTES: usize, K> Spawner<BYTES, K> {
    /// A delay by its dispatcher's clock.
    ///
    /// # Errors
    ///
    /// The dispatcher has no clock, or has stopped.
    pub fn delay(&self) -> Result<AsyncDelay, SourceError> {
        Timekeeper::of(&self.wakeups.mailbox.header().lock(), Borrowed::retain).map(AsyncDelay)
    }
}

impl AsyncDelay {
    /// Waits for `duration`, from when it is first polled.
    #[inline]
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + Sync {
        self.0.wake_after(nanos(duration))
    }
}

#[cfg(feature = "embedded-hal-async")]
impl embedded_hal_async::delay::DelayNs for AsyncDelay {
    #[inline]
    fn delay_ns(&mut self, ns: u32) -> impl Future<Output = ()> {
        self.0.wake_after(ns.into())
    }

    #[inline]
    fn delay_us(&mut self, us: u32) -> impl Future<Output = ()> {
        self.0.wake_after(u64::from(us) * 1_000)
    }

    #[inline]
    fn delay_ms(&mut self, ms: u32) -> impl Future<Output = ()> {
        self.0.wake_after(u64::from(ms) * 1_000_000)
    }
}

impl fmt::Debug for AsyncDelay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncDelay").finish_non_exhaustive()
    }
}
