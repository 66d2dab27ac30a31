//! What static timers have in common, whatever keeps their time.

use super::due::SourcePtr;
use super::{Race, Source, Stage};
use crate::error::SourceError;
use crate::kernel::header::Locked;
use crate::time::Instant;

/// How a [`StaticTimer`](crate::StaticTimer) stood when it was set again.
///
/// See there for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub enum Rearm {
    /// It had never been set, or had been cancelled.
    Idle,
    /// It was pending, and its deadline had not come.
    InTime,
    /// Its deadline had passed. That tick was not delivered, and now never will be.
    Overdue,
    /// It was a one-shot whose tick had gone to the handler, which may be running now.
    Delivered,
}

impl Rearm {
    /// Whether the deadline that it had before had passed, delivered or not.
    pub const fn had_passed(self) -> bool {
        matches!(self, Self::Overdue | Self::Delivered)
    }
}

/// When a timer is first due.
#[derive(Clone, Copy)]
pub enum Start {
    /// In nanoseconds.
    After(u64),
    At(Instant),
}

/// A static timer, whatever keeps its time.
pub trait Standing: Sync + 'static {
    /// Sets it, to go on every `period` unless that is zero.
    fn start(&'static self, start: Start, period: u64) -> Result<Rearm, SourceError>;
    fn set_period(&'static self, period: u64);
    fn cancel(&'static self) -> Race;
    fn is_pending(&'static self) -> bool;
}

impl Source {
    /// Whether it is armed for a time that has yet to come.
    #[inline(always)]
    pub(super) fn is_ahead_of(&self, now: Instant) -> bool {
        self.stage.get() == Stage::Armed && self.deadline.at() > now
    }
}

impl Stage {
    /// How a timer stands, unless it is armed for a time that has yet to come.
    #[inline(always)]
    pub(super) fn standing(self) -> Rearm {
        match self {
            Self::Idle => Rearm::Idle,
            Self::Delivered => Rearm::Delivered,
            Self::Restarting | Self::UnstartedAfter | Self::UnstartedAt => Rearm::InTime,
            Self::Armed | Self::ArmedForNow | Self::Waiting | Self::Due => Rearm::Overdue,
        }
    }
}

impl Locked<'_> {
    /// The verdict on cancelling a static timer now.
    #[inline(always)]
    pub(super) fn race_to_cancel(&self, source: SourcePtr) -> Race {
        if source.is_pending() { self.race(source) } else { Race::TooLate }
    }
}
