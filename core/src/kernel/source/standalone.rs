//! Sources in statics of their own. They are wired to a static mailbox at compile time, take no
//! entry in a table, and outlive its handlers.

use core::ptr::{self, NonNull};

use super::due::SourcePtr;
use super::{Change, Deliver, Event, Race, Source, Stage};
use crate::error::SourceError;
use crate::kernel::build::{Lent, Taken};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::slots::Block;
use crate::storage::counted::Borrowed;
use crate::time::Instant;

/// How a [`StaticTimer`](crate::StaticTimer) stood when it was set again.
///
/// See there for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Rearm {
    /// It had never been set, or had been cancelled.
    Idle,
    /// It was pending, and its deadline had not come.
    InTime,
    /// Its deadline had passed. That tick was not delivered, and now never will be.
    Overdue,
    /// It was a one-shot whose tick had gone to the handler, which may be running now.
    Delivered,
    /// The handler has gone or is on its way out, so the timer was not set.
    Closed,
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
    fn start(&'static self, start: Start, period: u64) -> Rearm;
    fn set_period(&'static self, period: u64);
    fn cancel(&'static self) -> Race;
    fn is_pending(&'static self) -> bool;
}

#[repr(transparent)]
pub(crate) struct Standalone(Source);

impl Standalone {
    const_fn! {
        pub(crate) const fn flags<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            mailbox: &'static Block<M, N>,
            _: F,
        ) -> Self {
            Self::new::<M, N, F>(mailbox, deliver_flags::<E, M, F>, false)
        }
    }

    const_fn! {
        /// `F` is the type of the constructor that `deliver` uses.
        pub(super) const fn new<M, const N: usize, F>(
            mailbox: &'static Block<M, N>,
            deliver: Deliver,
            is_timer: bool,
        ) -> Self {
            const {
                assert!(
                    size_of::<F>() == 0,
                    "a static source's constructor is a function's name, or a closure that \
                     captures nothing"
                );
            }
            // A block starts with its header.
            let header = NonNull::new(ptr::from_ref(mailbox).cast_mut().cast());
            Self(Source::new(header, Some(deliver), is_timer))
        }
    }

    #[inline(always)]
    pub(super) fn parts(&'static self) -> (SourcePtr, Borrowed<'static, Header>) {
        // SAFETY: both it and its mailbox are static.
        unsafe {
            let source = SourcePtr::new(NonNull::from(&self.0));
            (source, source.mailbox())
        }
    }

    #[inline(always)]
    pub(crate) fn update_flags(&'static self, change: Change) -> Result<u32, SourceError> {
        let (source, header) = self.parts();
        header.lock().update_flags(source, change)
    }

    pub(super) fn is_pending(&'static self) -> bool {
        let (source, header) = self.parts();
        let mailbox = header.lock();
        source.is_pending() && mailbox.is_open()
    }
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

/// # Safety
///
/// `F` has no size, and a value of it was given away.
#[inline]
pub(super) unsafe fn construct<E, M, F: Fn(E) -> M>(event: E) -> M {
    // SAFETY: any aligned address holds a value of no size.
    (unsafe { NonNull::<F>::dangling().as_ref() })(event)
}

unsafe fn deliver_flags<'a, E: Event, M, F: Fn(E) -> M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    turn.with(mailbox, |turn, mut mailbox| {
        let Some(source) = mailbox.first_due() else { return };
        let firing = turn.take_flags(&mut mailbox, source);
        drop(mailbox);
        // SAFETY: `Standalone::flags` was given an `F`, and this mailbox of `M`s.
        unsafe { turn.call_with(construct::<E, M, F>(E::new(firing))) }
    })
}
