//! The part of a dispatcher that everyone shares.

use core::fmt;
use core::num::NonZeroU8;

use super::Queue;
use crate::storage::counted::{Counted, Tenure};
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Count, Lock, Padded};
#[cfg(feature = "platform")]
use crate::{Instant, Platform, SetupError, sync::Once};

const DEFAULT_TURN: u8 = 32;

/// A dispatcher, less the right to run its handlers: its clock, its figures and its shutdown.
///
/// Every kind of dispatcher dereferences to one, and a handler finds its own in its
/// [`Context`](crate::Context). Any thread or interrupt may use it.
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// let scheduler: &Scheduler = &DISPATCHER;
/// DISPATCHER.register(&INBOX, |_: u8| {})?.post(1)?;
/// assert!(scheduler.has_work());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Scheduler {
    queue: Padded<Lock<Queue>>,
    /// A bit for each lane that is not empty, above one for `SERVICE`. Changed under the lock.
    pub(super) ready: Padded<AtomicU8>,
    /// The length of a turn less the default, so that a new dispatcher is all zeros.
    turn_offset: AtomicU8,
    /// There is a deadline, so passes must read the clock. Changed under the lock.
    #[cfg(feature = "platform")]
    pub(super) timed: crate::sync::atomic::AtomicBool,
    #[cfg(feature = "platform")]
    platform: Once<&'static dyn Platform>,
    #[cfg(feature = "host")]
    pub(super) crew: super::hosted::Crew,
    /// Runners that are futures, while they sleep.
    #[cfg(feature = "async")]
    pub(super) tasks: crate::sync::WaitList,
    /// Those who wait for it to be idle.
    #[cfg(all(feature = "async", feature = "lifecycle"))]
    pub(super) watchers: crate::sync::WaitList,
    /// Those who wait for it to stop.
    #[cfg(all(feature = "async", feature = "lifecycle"))]
    pub(super) mourners: crate::sync::WaitList,
    #[cfg(feature = "sources")]
    pub(crate) sources: Padded<Lock<crate::source::Table>>,
    /// When any mailbox last sampled a wait, in wrapping units of 1,024 ns.
    #[cfg(feature = "figures")]
    last_sample: Padded<crate::sync::atomic::AtomicU32>,
    tenure: Padded<Tenure>,
}

impl Scheduler {
    const_fn! {
        pub(super) const fn new(tenure: Tenure) -> Self {
            Self {
                queue: Padded(Lock::new(Queue::new())),
                ready: Padded(AtomicU8::new(0)),
                turn_offset: AtomicU8::new(0),
                #[cfg(feature = "platform")]
                timed: crate::sync::atomic::AtomicBool::new(false),
                #[cfg(feature = "platform")]
                platform: Once::new(),
                #[cfg(feature = "host")]
                crew: super::hosted::Crew::new(),
                #[cfg(feature = "async")]
                tasks: crate::sync::WaitList::new(),
                #[cfg(all(feature = "async", feature = "lifecycle"))]
                watchers: crate::sync::WaitList::new(),
                #[cfg(all(feature = "async", feature = "lifecycle"))]
                mourners: crate::sync::WaitList::new(),
                #[cfg(feature = "sources")]
                sources: Padded(Lock::new(crate::source::Table::EMPTY)),
                #[cfg(feature = "figures")]
                last_sample: Padded(crate::sync::atomic::AtomicU32::new(0)),
                tenure: Padded(tenure),
            }
        }
    }

    /// Whether a pass has something to do, timers that have just fallen due aside. It takes no
    /// lock.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.ready.load(Relaxed) != 0
    }

    /// Sets how many messages a handler gets before another of its priority. The default is 32.
    pub fn set_turn(&self, messages: NonZeroU8) {
        self.turn_offset.store(messages.get().wrapping_sub(DEFAULT_TURN), Relaxed);
    }

    #[inline]
    pub(super) fn turn(&self) -> Count {
        self.turn_offset.load(Relaxed).wrapping_add(DEFAULT_TURN).into()
    }

    #[inline]
    pub(crate) fn queue(&self) -> &Lock<Queue> {
        &self.queue
    }

    /// How many may poll at once, as far as it was told.
    #[inline]
    pub(super) fn runners(&self) -> Count {
        #[cfg(feature = "host")]
        return self.crew.runners();
        #[cfg(not(feature = "host"))]
        1
    }

    /// Runs user code, and returns whether it finished.
    #[inline]
    pub(super) fn contain(&self, user_code: impl FnOnce()) -> bool {
        // Without `lifecycle` nothing could retire a handler that panicked.
        #[cfg(feature = "lifecycle")]
        if let Some(platform) = self.platform() {
            // Platforms are safe code, so one that calls twice must not drop a handler twice.
            let mut once = Some(user_code);
            return platform.contain(&mut || once.take().map_or((), |user_code| user_code()));
        }
        user_code();
        true
    }

    /// Notes a sample, and returns whether the one before was less than 50 µs ago.
    #[cfg(feature = "figures")]
    pub(crate) fn sampled_lately(&self, now: Instant) -> bool {
        let now = (now.as_nanos() >> 10) as u32;
        let before = self.last_sample.load(Relaxed);
        self.last_sample.store(now, Relaxed);
        (now.wrapping_sub(before) as i32).unsigned_abs() < 50
    }
}

#[cfg(feature = "platform")]
impl Scheduler {
    /// Gives the dispatcher its clock and its way to wake a runner. Backends do this.
    ///
    /// # Errors
    ///
    /// [`SetupError::Occupied`] if it has a platform already.
    pub fn attach(&self, platform: &'static dyn Platform) -> Result<(), SetupError> {
        if self.platform.set(platform) { Ok(()) } else { Err(SetupError::Occupied) }
    }

    /// The time. With no platform attached, it stands at [`Instant::ZERO`].
    #[inline]
    pub fn now(&self) -> Instant {
        self.platform().map_or(Instant::ZERO, Platform::now)
    }

    /// The lifetime is the scheduler's, since one on the heap owns its platform.
    #[inline]
    pub(crate) fn platform(&self) -> Option<&dyn Platform> {
        self.platform.get()
    }
}

impl Counted for Scheduler {
    #[inline]
    fn tenure(&self) -> &Tenure {
        &self.tenure
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").field("has_work", &self.has_work()).finish_non_exhaustive()
    }
}
