//! Timers and flags. They merge instead of queueing, so they are never full, and their message is
//! built on delivery, so a cancelled one stays silent.
//!
//! A [`Source`] is in an entry of its dispatcher's table, or in a static of its own.
//!
//! ```text
//!             set           a one-shot's deadline,            those messages
//!   Idle ───────────▶ Armed ──────────────────────▶ Waiting ─────────────────▶ Due ───▶ Delivered
//!    │ ▲               ▲ │    behind messages                  were taken      ▲ │    a one-shot
//!    │ │               │ └───────────────── any other deadline ────────────────┤ │
//!    │ │               └───── Restarting ◀─ a periodic tick is delivered ──────┼─┤
//!    │ └─────────────────────────────────── flags are delivered ───────────────┼─┘
//!    └───────────────────────────────────── flags are raised ──────────────────┘
//! ```
//!
//! Setting a timer again, or cancelling it, works at every stage. A static timer that is set before
//! there is a clock is `Unstarted` among the due sources, and its first turn arms it.
//!
//! A timer that an [alarm](by_alarm) keeps goes through the same stages, but is in no store, and
//! its mailbox's lock guards all of it. That lock guards any other source too, with two exceptions,
//! which the deadlines' lock guards: its `deadline` while it is armed, and all of an entry that is
//! free or is being made or freed. A source becomes armed, and stops being so, under both. An
//! entry's `mailbox` and `deliver` change only under the deadlines' lock, so either lock is enough
//! to read them.

pub(crate) mod by_alarm;
pub(crate) mod by_dispatcher;
#[allow(unsafe_code)]
mod due;
pub(crate) mod flags;
#[allow(unsafe_code)]
mod standalone;
pub(crate) mod standing;
#[allow(unsafe_code)]
pub(crate) mod table;
#[allow(unsafe_code)]
mod timer;

use core::cell::Cell;
use core::ptr::NonNull;

pub(super) use due::DueSources;
pub(crate) use flags::Change;
pub(super) use timer::expire as expire_timer;

use super::build::{Lent, Taken};
use super::deadline::{Deadline, Home};
use super::header::{Header, MailboxGuard};
use crate::features::*;
use crate::storage::Packed;
use crate::storage::list::Links;
use crate::sync::Count;
use crate::time::Instant;

/// Whether a cancel or a reset came in time.
///
/// See [`Timer`](crate::Timer) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(
    postlude_docs,
    doc(cfg(any(feature = "statics", all(feature = "async", feature = "lifecycle"))))
)]
pub enum Race {
    /// It took effect, and what was due will never be delivered.
    Won,
    /// It took effect, but one earlier delivery may be starting or running now.
    Overlapped,
    /// It did nothing: the source had been delivered for the last time, cancelled, or stopped
    /// with its handler.
    TooLate,
}

/// What a source had to say when it was taken.
#[derive(Clone, Copy)]
pub(crate) struct Firing {
    pub(crate) key: u64,
    pub(crate) deadline: Instant,
    /// A timer's missed ticks, or the bits of flags.
    pub(crate) value: u32,
}

/// What a constructor can be given.
pub(crate) trait Event {
    fn new(firing: Firing) -> Self;
}

/// Takes the first of the locked mailbox's due sources, which is the one that has this function,
/// and calls the handler with its message. It is the only way to that kind of source's code, which
/// is therefore linked only if it is used.
type Deliver = for<'a> unsafe fn(MailboxGuard<'a>, Lent<'_, 'a>) -> Taken;

/// From `Waiting` on, the source is in one of its mailbox's lists.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Idle,
    Delivered,
    /// A turn has taken it, and is reading the clock to arm it again. It stays so if its next
    /// deadline is beyond the clock.
    Restarting,
    /// In its dispatcher's store of deadlines, unless an alarm keeps it.
    Armed,
    /// Armed with no delay, so it is known already which messages came before its deadline.
    ArmedForNow,
    /// Among its mailbox's timeouts.
    Waiting,
    /// This stage and the next two are among its mailbox's due sources.
    Due,
    /// Its deadline's time is a delay.
    UnstartedAfter,
    UnstartedAt,
}

#[repr(C)]
struct Source {
    /// Its links also serve its mailbox's lists, and the table's list of free entries.
    deadline: Deadline,
    /// While it is `Waiting`, the position of the last message that is to go before it.
    behind: Cell<Count>,
    stage: Cell<Stage>,
    is_timer: Cell<bool>,
    home: IfLifecycle<Cell<Home>>,
    mailbox: Cell<Option<NonNull<Header>>>,
    deliver: Cell<Option<Deliver>>,
    /// A timer's period in nanoseconds, or zero; or the bits of flags, below those that are muted.
    value: Cell<Packed<u64>>,
    /// Its place among all the sources of its handler, with which they end.
    siblings: IfLifecycle<Links>,
}

impl Source {
    const_fn! {
        const fn new(
            mailbox: Option<NonNull<Header>>,
            deliver: Option<Deliver>,
            is_timer: bool,
        ) -> Self {
            Self {
                deadline: Deadline::new(),
                behind: Cell::new(0),
                stage: Cell::new(Stage::Idle),
                is_timer: Cell::new(is_timer),
                mailbox: Cell::new(mailbox),
                deliver: Cell::new(deliver),
                value: Cell::new(Packed(0)),
                siblings: optional!(LIFECYCLE, Links::new()),
                home: optional!(LIFECYCLE, Cell::new(Home::Elsewhere)),
            }
        }
    }

    #[inline(always)]
    fn value(&self) -> u64 {
        self.value.get().get()
    }

    #[inline(always)]
    fn set_value(&self, value: u64) {
        self.value.set(Packed(value));
    }

    /// Only the multicore store, which has `lifecycle`, cares.
    #[inline(always)]
    fn home(&self) -> Home {
        self.home.get().map_or(Home::Elsewhere, Cell::get)
    }

    #[inline(always)]
    fn is_armed(&self) -> bool {
        matches!(self.stage.get(), Stage::Armed | Stage::ArmedForNow)
    }

    /// Whether a delivery is still to come.
    #[inline(always)]
    fn is_pending(&self) -> bool {
        !matches!(self.stage.get(), Stage::Idle | Stage::Delivered)
    }
}
