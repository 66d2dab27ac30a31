//! What a backend supplies.

use crate::time::Instant;

/// A dispatcher's clock, and the way to wake whatever polls it.
///
/// This is the half of a backend that every poster shares. The other half is its run loop, which
/// calls [`poll`](crate::Runner::poll) and, to check and sleep in one step,
/// [`prepare_to_sleep`](crate::Scheduler::prepare_to_sleep).
///
/// No method is ever called under one of the library's locks, but `now` and `wake` are called
/// from wherever posts come from, interrupts included.
///
/// With `std`, a method that panics is called again, up to eight times in all. After that a wake-up
/// is skipped, and the time is taken to be zero.
///
/// ```
/// # #[cfg(feature = "platform")] {
/// # use postlude_core::*;
/// # use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
/// struct Doorbell(AtomicBool);
///
/// impl Platform for Doorbell {
///     fn now(&self) -> Instant {
///         Instant::ZERO
///     }
///     fn wake(&self) {
///         self.0.store(true, SeqCst);
///     }
/// }
///
/// static BELL: Doorbell = Doorbell(AtomicBool::new(false));
/// static INBOX: Mailbox<(), 1> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// DISPATCHER.attach(&BELL)?;
/// DISPATCHER.register(&INBOX, |()| {})?;
/// assert_eq!(DISPATCHER.prepare_to_sleep(), Status::Idle);
/// INBOX.post(())?;
/// assert!(BELL.0.load(SeqCst));
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(any(feature = "platform", feature = "statics"))))]
pub trait Platform: Sync {
    /// The time. It never goes back.
    fn now(&self) -> Instant;

    /// How far [`now`](Self::now) may lag behind the real time: for a clock that counts ticks, the
    /// length of one. It is added to every delay and limit but zero, so that none ends early.
    fn resolution_nanos(&self) -> u32 {
        0
    }

    /// Wakes one runner that [prepared to sleep](crate::Scheduler::prepare_to_sleep). It may not
    /// be asleep yet, so the wake-up must be remembered. If only one of several sleepers waits for
    /// the nearest deadline, choose that one last.
    fn wake(&self) {}

    /// Raises the flags of every event that is ready and that only a call to the OS can tell of,
    /// such as a descriptor's. It must not sleep.
    ///
    /// It is called only once some flags have been given a `Ticket`: before timers
    /// expire, so that a timeout overtakes no event, and every 50 µs between calls of a lower
    /// priority than such flags have.
    #[cfg(feature = "host")]
    #[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
    fn poll_events(&self) {}

    /// For a [`Worker`](crate::backend::Worker) with nothing to do: asks, once, the devices that
    /// owe this dispatcher a completion. If there are any, it first calls `may_block`, so that
    /// other workers see to new work meanwhile.
    ///
    /// If it returns `true`, it is called again at once, and the worker does not sleep, so it must
    /// not say that for long.
    #[cfg(feature = "host")]
    #[doc(hidden)]
    fn poll_devices(&self, _may_block: &mut dyn FnMut()) -> bool {
        false
    }

    /// Hears that flags have ended because their handler panicked, by the bits of their `Ticket` if
    /// they were given one. The handler has yet to be dropped.
    #[cfg(feature = "host")]
    #[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
    fn note_orphaned(&self, _ticket: u64) {}

    /// Hears the name of a handler that was still [kept alive](crate::Context::keep_alive) when a
    /// limit passed, or it was discarded.
    #[cfg(feature = "host")]
    #[doc(hidden)]
    fn note_overdue(&self, _handler: &'static str) {}

    /// Hears the last figures of a handler that has been dropped, or of a second mailbox that has
    /// gone, just after it has left the list of [handlers](crate::Scheduler::handlers). It is called
    /// once, even if it panics.
    #[cfg(feature = "host")]
    #[doc(hidden)]
    fn note_removed(&self, _handler: &crate::figures::HandlerInfo) {}

    /// Runs `user_code`, which calls handlers or their destructors, and returns whether it
    /// finished. A platform that can catch a panic does so here, and returns `false`.
    ///
    /// By default a panic unwinds out of `poll`. With `lifecycle`, the next `poll` deals with that
    /// handler as if the panic had been contained. Without, it is never called again.
    #[inline]
    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        user_code();
        true
    }

    /// Whether [`contain`](Self::contain) does more than its default. If not, say so here, and a
    /// microcontroller's dispatcher leaves out the code that calls it.
    ///
    /// It is asked once, when the platform is attached. `contain` may be called even after `false`.
    #[cfg_attr(not(feature = "platform"), allow(dead_code, reason = "nothing attaches one"))]
    fn wraps_calls(&self) -> bool {
        true
    }

    /// Whether the caller is inside [`contain`](Self::contain), rather than on another thread or
    /// in an interrupt that preempted it. During shutdown, only such callers may still post.
    ///
    /// It is asked only while some handler is running, so the default errs on the side of
    /// accepting.
    fn is_inside(&self) -> bool {
        true
    }
}

/// A function that tells the time is all that a dispatcher needs if it is run as a future, or
/// polled without ever sleeping. A clock with coarse ticks should implement the trait instead, and
/// give its [resolution](Platform::resolution_nanos).
impl<F: Fn() -> Instant + Sync> Platform for F {
    #[inline]
    fn now(&self) -> Instant {
        self()
    }

    fn wraps_calls(&self) -> bool {
        false
    }
}

/// A clock with an alarm, whose interrupt keeps static timers with no help from a dispatcher.
///
/// The interrupt forgets every request, reads the clock, calls `expire` with that time for each
/// timer that was made with this clock, and asks to ring by the earliest that they return. Its
/// readings must stay below 2⁶³ ns. The bare-metal backend's `Clock` is one.
#[cfg_attr(not(feature = "statics"), allow(dead_code, reason = "only `statics` exports it"))]
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub trait AlarmClock: Platform + 'static {
    /// Makes the alarm ring by `deadline`, which may have passed. An earlier request stands. It is
    /// called from wherever timers are set, and may be called inside the critical section.
    fn wake_by(&self, deadline: Instant);
}
