//! Sources in statics of their own. They are wired to a static mailbox at compile time, take no
//! entry in a table, and outlive its handlers.

use core::ptr::{self, NonNull};

use super::due::{SourcePtr, expect_timer};
use super::timer::{Expiry, rearm};
use super::{Change, Deliver, Event, Firing, Race, Source, Stage};
use crate::error::SourceError;
use crate::features::LIFECYCLE;
use crate::kernel::build::{Lent, Taken};
use crate::kernel::expiry::DeadlinesHeld;
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::sleep::Rouse;
use crate::kernel::slots::Block;
use crate::kernel::turn::Turn;
use crate::platform::Platform;
use crate::storage::counted::Borrowed;
use crate::sync::lock::{Guard, Held, Section};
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
pub(crate) enum Start {
    /// In nanoseconds.
    After(u64),
    At(Instant),
}

impl Start {
    /// The time, and the deadline.
    #[inline(always)]
    fn resolve(self, clock: &dyn Platform) -> (Instant, Expiry) {
        match self {
            Self::After(delay) => Expiry::after(clock, delay),
            Self::At(at) => (clock.now(), Expiry { at, immediate: false }),
        }
    }
}

pub(crate) struct Standalone(Source);

impl Standalone {
    const_fn! {
        pub(crate) const fn timer<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            mailbox: &'static Block<M, N>,
            _: F,
        ) -> Self {
            Self::new::<M, N, F>(mailbox, deliver_timer::<E, M, F>, true)
        }
    }

    const_fn! {
        pub(crate) const fn flags<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            mailbox: &'static Block<M, N>,
            _: F,
        ) -> Self {
            Self::new::<M, N, F>(mailbox, deliver_flags::<E, M, F>, false)
        }
    }

    const_fn! {
        const fn new<M, const N: usize, F>(mailbox: &'static Block<M, N>, deliver: Deliver, is_timer: bool) -> Self {
            const {
                assert!(
                    size_of::<F>() == 0,
                    "a static source's constructor is a function's name, or a closure that captures nothing"
                );
            }
            // A block starts with its header.
            let header = NonNull::new(ptr::from_ref(mailbox).cast_mut().cast());
            Self(Source::new(header, Some(deliver), is_timer))
        }
    }

    #[inline(always)]
    fn parts(&'static self) -> (SourcePtr, Borrowed<'static, Header>) {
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

    /// Sets the timer, to go on every `period` unless that is zero.
    #[inline(always)]
    pub(crate) fn start(&'static self, start: Start, period: u64) -> Rearm {
        let (source, header) = self.parts();
        expect_timer(period);
        loop {
            let mailbox = header.lock();
            let scheduler = mailbox.scheduler.clone();
            let clock = scheduler.as_deref().and_then(|it| it.platform_under(&mailbox));
            drop(mailbox);
            let outcome = match scheduler.as_deref().zip(clock) {
                Some((scheduler, clock)) => {
                    let (now, expiry) = start.resolve(clock);
                    start_now(source, scheduler, now, expiry, period)
                }
                None => start_later(source, scheduler.as_deref(), start, period),
            };
            if let Some(before) = outcome {
                return before;
            }
        }
    }

    pub(crate) fn cancel(&'static self) -> Race {
        let (source, header) = self.parts();
        loop {
            let scheduler = header.scheduler();
            let Some(mut locks) = BothLocks::new(header, scheduler.as_deref()) else { continue };
            let race = if source.is_pending() { locks.mailbox.race(source) } else { Race::TooLate };
            locks.stop(source);
            let unsettled = locks.mailbox.unsettled();
            drop(locks);
            unsettled.settle();
            return race;
        }
    }

    pub(crate) fn set_period(&'static self, period: u64) {
        let (source, header) = self.parts();
        let _mailbox = header.lock();
        source.set_value(period);
    }

    pub(crate) fn is_pending(&'static self) -> bool {
        let (source, header) = self.parts();
        let mailbox = header.lock();
        source.is_pending() && mailbox.is_open()
    }
}

/// A mailbox, and the deadlines of its dispatcher if it has one. The fields drop in this order.
struct BothLocks<'a> {
    mailbox: Locked<'a>,
    deadlines: Option<DeadlinesHeld<'a>>,
    section: Section,
}

impl<'a> BothLocks<'a> {
    /// Gives `None` if `scheduler` is no longer the mailbox's.
    #[inline(always)]
    fn new(header: Borrowed<'a, Header>, scheduler: Option<&'a Scheduler>) -> Option<Self> {
        let (deadlines, section) = match scheduler.map(|it| it.lock_deadlines().into_parts()) {
            Some((deadlines, section)) => (Some(deadlines), section),
            None => (None, Section::enter()),
        };
        let locks = Self { mailbox: Held::within(header, &section), deadlines, section };
        locks.mailbox.has_scheduler(scheduler).then_some(locks)
    }

    /// With no dispatcher, the timer cannot be armed.
    #[inline(always)]
    fn stop(&mut self, source: SourcePtr) {
        match &mut self.deadlines {
            Some(deadlines) => self.mailbox.disarm(source, deadlines),
            None => self.mailbox.unqueue(source),
        }
    }
}

impl Locked<'_> {
    #[inline(always)]
    fn has_scheduler(&self, scheduler: Option<&Scheduler>) -> bool {
        self.scheduler.as_deref().map(ptr::from_ref) == scheduler.map(ptr::from_ref)
    }

    /// Gives a static timer its period, and says how it stood at `now`. It is to be set unless this
    /// says `Closed`.
    #[inline(always)]
    fn prepare_to_start(&mut self, source: SourcePtr, now: Instant, period: u64) -> Rearm {
        if !self.is_open() {
            return Rearm::Closed;
        }
        source.set_value(period);
        self.adopt(source);
        if source.stage.get() == Stage::Armed && source.deadline.at() > now {
            return Rearm::InTime;
        }
        match source.stage.get() {
            Stage::Idle => Rearm::Idle,
            Stage::Delivered => Rearm::Delivered,
            Stage::Restarting | Stage::UnstartedAfter | Stage::UnstartedAt => Rearm::InTime,
            Stage::Armed | Stage::ArmedForNow | Stage::Waiting | Stage::Due => Rearm::Overdue,
        }
    }
}

/// Arms a static timer. It gives `None` if its mailbox has got another dispatcher meanwhile.
#[inline]
fn start_now(
    source: SourcePtr,
    scheduler: &Scheduler,
    now: Instant,
    expiry: Expiry,
    period: u64,
) -> Option<Rearm> {
    let deadlines = scheduler.lock_deadlines();
    // SAFETY: a static source's mailbox is static.
    let mut mailbox = deadlines.nest(unsafe { source.mailbox() });
    if LIFECYCLE && !mailbox.has_scheduler(Some(scheduler)) {
        return None;
    }
    let before = mailbox.prepare_to_start(source, now, period);
    if before != Rearm::Closed {
        rearm(deadlines, mailbox, source, expiry);
    }
    Some(before)
}

/// With no clock to read, leaves a static timer for the mailbox's next turn to arm. It gives `None` if
/// the mailbox has got a dispatcher meanwhile.
#[cold]
fn start_later(
    source: SourcePtr,
    scheduler: Option<&Scheduler>,
    start: Start,
    period: u64,
) -> Option<Rearm> {
    // SAFETY: a static source's mailbox is static.
    let mut locks = BothLocks::new(unsafe { source.mailbox() }, scheduler)?;
    let before = locks.mailbox.prepare_to_start(source, Instant::ZERO, period);
    if before != Rearm::Closed {
        locks.stop(source);
        let (stage, at) = match start {
            Start::After(delay) => (Stage::UnstartedAfter, Instant::from_nanos(delay)),
            Start::At(at) => (Stage::UnstartedAt, at),
        };
        source.deadline.set_at(at);
        locks.mailbox.queue(source, stage);
        drop(locks.deadlines);
        Guard::from_parts(locks.mailbox, locks.section).settle_and_unlock(Rouse::Sleeper);
    }
    Some(before)
}

impl<'a> Turn<'a> {
    /// The first due source is a static timer.
    fn take_static_timer(&mut self, mut mailbox: MailboxGuard<'a>) -> Option<Firing> {
        let source = mailbox.first_due()?;
        let (stage, at, period) = (source.stage.get(), source.deadline.at(), source.value());
        if stage == Stage::Due && period == 0 {
            self.begin_delivery(source);
            return Some(self.take_timeout(&mut mailbox, source));
        }
        if stage == Stage::Due {
            return Some(self.take_tick(mailbox, source));
        }
        mailbox.pop_due(source);
        source.stage.set(Stage::Restarting);
        drop(mailbox);
        let is_delay = stage == Stage::UnstartedAfter;
        self.restart(source, if is_delay { self.scheduler.deadline_in(at.as_nanos()) } else { at });
        None
    }

    /// # Safety
    ///
    /// `F` has no size and a value of it was given away, and the mailbox's messages are `M`s.
    #[inline(always)]
    unsafe fn construct_and_call<E: Event, M, F: Fn(E) -> M>(&mut self, firing: Firing) {
        // SAFETY: any aligned address holds a value of no size, and the caller vouches for `M`.
        unsafe { self.call_with(NonNull::<F>::dangling().as_ref()(E::new(firing))) }
    }
}

unsafe fn deliver_timer<'a, E: Event, M, F: Fn(E) -> M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    turn.with(mailbox, |turn, mailbox| {
        if let Some(firing) = turn.take_static_timer(mailbox) {
            // SAFETY: `Standalone::timer` was given an `F`, and this mailbox of `M`s.
            unsafe { turn.construct_and_call::<E, M, F>(firing) }
        }
    })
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
        unsafe { turn.construct_and_call::<E, M, F>(firing) }
    })
}
