//! One hook that sees every post, call, refusal, completion and panic.
//!
//! ```
//! # #[cfg(feature = "trace")] {
//! # use postlude_core::*;
//! # use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
//! static REFUSALS: AtomicU32 = AtomicU32::new(0);
//! static ONE: Mailbox<(), 1> = Mailbox::new();
//!
//! trace::set_hook(|event| {
//!     if let trace::Kind::Refuse(_) = event.kind {
//!         REFUSALS.fetch_add(1, Relaxed);
//!     }
//! });
//! assert!(ONE.post(()).is_ok() && ONE.post(()).is_err());
//! assert_eq!(REFUSALS.load(Relaxed), 1);
//! # }
//! ```

use crate::director;
use crate::error::Refusal;
use crate::features::TRACE;
use crate::storage::hook::Hook;

static HOOK: Hook<fn(&Event)> = Hook::borrowing();

/// Sends the events of every dispatcher in the program to `hook`, in place of any earlier one.
///
/// The hook runs where the event happened, in an interrupt too, and under no lock. Keep it short.
/// With `std`, a panic in it is caught, and costs only that event.
pub fn set_hook(hook: fn(&Event)) {
    HOOK.set(hook);
}

/// The hook, if the feature is on and one has been set.
#[inline(always)]
pub(crate) fn hook() -> Option<fn(&Event)> {
    fn tell_both(event: &Event) {
        director::with(|director| director.observe(event));
        HOOK.get().inspect(|hook| hook(event));
    }

    match director::with(|director| director.observes()) {
        Some(true) => Some(tell_both),
        _ if TRACE => HOOK.get(),
        _ => None,
    }
}

/// Something that happened at a mailbox or a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: Kind,
    /// The mailbox's [`id`](crate::Address::id), or a number that is the stream's alone.
    pub mailbox: usize,
    /// Its handler's name, or "" if it has had no handler yet. For a stream it is the operation:
    /// "copy", "fill", "launch", "enqueue", "fence", "wait" or "report".
    pub handler: &'static str,
    /// The message's wrapping position in the mailbox, which ties a call to the post or completion
    /// that caused it. Refusals, panics, timers and flags have none. Nor has the call for a second
    /// mailbox's message, which is traced at the first. A stream numbers its operations in the same
    /// way.
    pub sequence: Option<u32>,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Kind {
    /// A post was accepted. Another thread may report the call's start first.
    Post,
    /// A post or a reservation was refused.
    Refuse(Refusal),
    /// A completion's outcome was queued, or discarded if it has no sequence.
    Complete,
    /// The handler is about to be called.
    Start,
    /// The handler has returned.
    End,
    /// The handler, or a destructor, panicked. That call has no `End`.
    Panic,
    /// A stream accepted an operation. Another thread may report its end first.
    Submit,
    /// A stream's operation was seen to have finished or failed.
    Retire,
    /// The handler was still kept alive when a limit passed, or it was discarded.
    Overdue,
}
