//! The part of a dispatcher that everyone shares, and its way to the platform.

use core::fmt;
use core::num::NonZeroU8;

use super::build::{LastSample, Outlook};
use super::expiry::Deadlines;
use super::lifecycle::registry::Registry;
use super::ready::ReadyQueue;
use crate::features::*;
use crate::platform::Platform;
use crate::storage::counted::{Counted, Lifetime};
use crate::storage::hook::OnDemand;
use crate::sync::CacheLine;
use crate::sync::lock::{Held, Lock, Once};
use crate::time::Instant;
use crate::unwind::{CATCHES, Panic, catch, insist, shield};
use crate::wait_list::WaitList;

/// Until something can attach a platform that contains panics, the code that has it do so is left
/// out.
pub(super) static CONTAINING: OnDemand<()> = OnDemand::new();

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
#[repr(C)]
pub struct Scheduler {
    pub(super) ready: ReadyQueue,
    pub(super) platform: IfPlatform<Once<&'static dyn Platform>>,
    pub(super) outlook: Outlook,
    /// Runners that are futures, while they sleep.
    pub(crate) sleeping_tasks: IfAsync<WaitList>,
    pub(super) idle_waiters: IfAwaitable<WaitList>,
    pub(super) stop_waiters: IfAwaitable<WaitList>,

    _written_for_timers: CacheLine,
    pub(super) deadlines: Lock<Deadlines>,

    _written_for_handlers: CacheLine,
    #[cfg_attr(feature = "host", allow(dead_code, reason = "each shard has its own"))]
    pub(super) last_sample: LastSample,
    pub(super) registry: Lock<IfLifecycle<Registry>>,

    _written_by_handles: CacheLine,
    lifetime: Lifetime,
}

impl Scheduler {
    const_fn! {
        pub(crate) const fn new(lifetime: Lifetime) -> Self {
            Self {
                ready: ReadyQueue::new(),
                platform: optional!(PLATFORM, Once::new()),
                outlook: Outlook::new(),
                sleeping_tasks: optional!(ASYNC, WaitList::new()),
                idle_waiters: optional!(AWAITABLE, WaitList::new()),
                stop_waiters: optional!(AWAITABLE, WaitList::new()),
                _written_for_timers: CacheLine,
                deadlines: Lock::new(Deadlines::new()),
                _written_for_handlers: CacheLine,
                last_sample: LastSample::new(),
                registry: Lock::new(optional!(LIFECYCLE, Registry::new())),
                _written_by_handles: CacheLine,
                lifetime,
            }
        }
    }

    /// Whether a pass has something to do, timers that have just fallen due aside. It takes no
    /// lock.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.ready.has_work()
    }

    /// Sets how many messages a handler gets before another of its priority. The default is 32.
    pub fn set_turn(&self, messages: NonZeroU8) {
        self.ready.set_turn(messages);
    }

    #[inline]
    pub(crate) fn turn(&self) -> usize {
        self.ready.turn()
    }

    /// The lifetime is the scheduler's, since one on the heap owns its platform.
    #[inline]
    pub(super) fn platform(&self) -> Option<&dyn Platform> {
        self.platform.get().and_then(Once::get)
    }

    /// What a backend knows it by.
    #[cfg(feature = "host")]
    pub(crate) fn platform_address(&self) -> Option<usize> {
        self.platform().map(|platform| core::ptr::from_ref(platform).addr())
    }

    /// As [`platform`](Self::platform), for a caller that holds a lock already.
    #[inline(always)]
    pub(super) fn platform_under<P>(&self, held: &Held<'_, P>) -> Option<&dyn Platform> {
        self.platform.get().and_then(|platform| platform.get_under(held))
    }

    /// The time, which stands at zero with no platform. No lock may be held.
    #[cfg_attr(feature = "lifecycle", inline(never))]
    pub(super) fn read_clock(&self) -> Instant {
        self.platform().map_or(Instant::ZERO, read)
    }

    /// When `delay` nanoseconds will have passed. No lock may be held.
    pub(super) fn deadline_in(&self, delay: u64) -> Instant {
        read_for(self.platform(), delay).1
    }

    /// Runs user code, and returns whether it finished.
    #[inline]
    pub(super) fn contain(&self, user_code: impl FnOnce()) -> bool {
        // Without `lifecycle` nothing could retire a handler that panicked.
        let linked = CONTAINING.get(&()).filter(|_| LIFECYCLE);
        let Some(platform) = linked.and_then(|()| self.platform()) else {
            user_code();
            return true;
        };
        // Platforms are safe code, so one that calls twice must not drop a handler twice.
        let (mut once, mut finished) = (Some(user_code), false);
        let mut call = || {
            if let Some(user_code) = once.take() {
                user_code();
            }
            if CATCHES {
                finished = true;
            }
        };
        match (catch(|| platform.contain(&mut call)), once) {
            (Ok(contained), _) => contained,
            // These two are the platform's own panics, before the call and after it.
            (Err(_), Some(user_code)) => catch(user_code).is_ok(),
            (Err(_), None) if finished => true,
            (Err(panic), None) => panic.resume(),
        }
    }

    /// Gives the platform a panic that was caught outside a turn.
    #[cold]
    pub(super) fn pass_on(&self, panic: Panic) {
        shield(|| _ = self.contain(|| panic.resume()));
    }

    /// Tells the platform of flags that a panic has ended.
    #[inline(always)]
    pub(super) fn report_orphan(&self, _number: u64) {
        #[cfg(feature = "host")]
        self.platform().and_then(|it| insist(|| it.note_orphaned(_number)));
    }

    /// Tells the platform of a handler that was still kept alive at a limit.
    #[inline(always)]
    pub(super) fn report_overdue(&self, _handler: &'static str) {
        #[cfg(feature = "host")]
        self.platform().and_then(|it| insist(|| it.note_overdue(_handler)));
    }
}

/// The time by `clock`. No lock may be held.
#[inline(always)]
pub(super) fn read(clock: &(impl Platform + ?Sized)) -> Instant {
    insist(|| clock.now()).unwrap_or(Instant::ZERO)
}

/// The time, and the first reading of `clock` at which `delay` nanoseconds from it have surely
/// passed.
#[inline]
pub(super) fn read_for(clock: Option<&dyn Platform>, delay: u64) -> (Instant, Instant) {
    let Some(clock) = clock else { return (Instant::ZERO, Instant::from_nanos(delay)) };
    let lag = lag_for(Some(clock), delay);
    let now = read(clock);
    (now, now.plus_nanos(delay.saturating_add(lag.into())))
}

/// What to add to `delay`, so that it does not end early on a clock that counts ticks.
#[inline(always)]
pub(super) fn lag_for(clock: Option<&dyn Platform>, delay: u64) -> u32 {
    clock.filter(|_| delay != 0).and_then(|it| insist(|| it.resolution_nanos())).unwrap_or(0)
}

impl Counted for Scheduler {
    #[inline]
    fn lifetime(&self) -> &Lifetime {
        &self.lifetime
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scheduler").field("has_work", &self.has_work()).finish_non_exhaustive()
    }
}
