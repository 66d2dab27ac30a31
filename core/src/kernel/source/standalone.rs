//! Sources in statics of their own. They are wired to a static mailbox at compile time, take no
//! entry in a table, and outlive its handlers.

use core::ptr::{self, NonNull};

use super::due::SourcePtr;
use super::timer::{Expiry, arm};
use super::{Change, Deliver, Event, Firing, Race, Source, Stage};
use crate::error::SourceError;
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
    /// The time, and the deadline. With no clock, time stands at zero.
    #[inline(always)]
    fn resolve(self, clock: Option<&dyn Platform>) -> (Instant, Expiry) {
        let delay = if let Self::After(delay) = self { delay } else { 0 };
        let unclocked = (Instant::ZERO, Expiry::at(Instant::from_nanos(delay)));
        let (now, later) = clock.map_or(unclocked, |clock| Expiry::after(clock, delay));
        (now, if let Self::At(at) = self { Expiry::at(at) } else { later })
    }
}

pub(crate) struct Standalone(Source);

impl Standalone {
    const_fn! {
        pub(crate) const fn timer<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            mailbox: &'static Block<M, N>,
            _: F,
        ) -> Self {
            Self::new::<M, N, F>(mailbox, deliver_timer::<E, M, F>)
        }
    }

    const_fn! {
        pub(crate) const fn flags<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            mailbox: &'static Block<M, N>,
            _: F,
        ) -> Self {
            Self::new::<M, N, F>(mailbox, deliver_flags::<E, M, F>)
        }
    }

    const_fn! {
        const fn new<M, const N: usize, F>(mailbox: &'static Block<M, N>, deliver: Deliver) -> Self {
            const {
                assert!(
                    size_of::<F>() == 0,
                    "a static source's constructor is a function's name, or a closure that captures nothing"
                );
            }
            // A block starts with its header.
            Self(Source::new(NonNull::new(ptr::from_ref(mailbox).cast_mut().cast()), Some(deliver)))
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
    pub(crate) fn start(&'static self, start: Start, period: u64) -> Rearm {
        let (source, header) = self.parts();
        loop {
            let scheduler = header.scheduler();
            let clock = scheduler.as_deref().and_then(Scheduler::platform);
            let (now, at) = start.resolve(clock);
            let Some(BothLocks { mut mailbox, deadlines, section }) =
                BothLocks::new(header, scheduler.as_deref())
            else {
                continue;
            };
            if !mailbox.is_open() {
                drop((mailbox, deadlines, section));
                return Rearm::Closed;
            }
            let before = match source.stage.get() {
                Stage::Idle => Rearm::Idle,
                Stage::Delivered => Rearm::Delivered,
                Stage::Armed if source.deadline.at() > now => Rearm::InTime,
                Stage::Armed | Stage::ArmedForNow | Stage::Waiting | Stage::Due => Rearm::Overdue,
                Stage::UnstartedAfter | Stage::UnstartedAt => Rearm::InTime,
            };
            source.set_value(period);
            mailbox.adopt(source);
            mailbox.unqueue(source);
            match deadlines {
                Some(deadlines) if clock.is_some() => {
                    arm(Guard::from_parts(deadlines, section), mailbox, source, at);
                }
                mut deadlines => {
                    mailbox.stop(source, &mut deadlines);
                    drop(deadlines);
                    Guard::from_parts(mailbox, section).start_later(source, start);
                }
            }
            return before;
        }
    }

    pub(crate) fn cancel(&'static self) -> Race {
        let (source, header) = self.parts();
        loop {
            let scheduler = header.scheduler();
            let Some(mut locks) = BothLocks::new(header, scheduler.as_deref()) else { continue };
            let race = if source.is_pending() { locks.mailbox.race(source) } else { Race::TooLate };
            locks.mailbox.stop(source, &mut locks.deadlines);
            let wake = locks.mailbox.settle_if_hooked();
            drop(locks);
            wake.fire();
            return race;
        }
    }

    pub(crate) fn set_period(&'static self, period: u64) {
        let (source, header) = self.parts();
        let _mailbox = header.lock();
        source.set_value(period);
        source.unchanged.set(false);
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
        let own = locks.mailbox.scheduler.as_deref().map(ptr::from_ref);
        (own == scheduler.map(ptr::from_ref)).then_some(locks)
    }
}

impl Locked<'_> {
    /// With no dispatcher, the timer cannot be armed.
    #[inline(always)]
    fn stop(&mut self, source: SourcePtr, deadlines: &mut Option<DeadlinesHeld<'_>>) {
        match deadlines {
            Some(deadlines) => self.disarm(source, deadlines),
            None => self.unqueue(source),
        }
    }
}

impl MailboxGuard<'_> {
    /// Leaves an idle timer for the mailbox's next turn to arm.
    #[inline(always)]
    fn start_later(mut self, source: SourcePtr, start: Start) {
        let (stage, at) = match start {
            Start::After(delay) => (Stage::UnstartedAfter, Instant::from_nanos(delay)),
            Start::At(at) => (Stage::UnstartedAt, at),
        };
        source.deadline.set_at(at);
        self.queue(source, stage);
        self.settle_and_unlock(Rouse::Sleeper);
    }
}

impl<'a> Turn<'a> {
    /// The first due source is a static timer.
    fn take_static_timer(&mut self, mut mailbox: MailboxGuard<'a>) -> Option<Firing> {
        let (source, scheduler) = (mailbox.first_due()?, self.scheduler);
        let start = match source.stage.get() {
            Stage::UnstartedAfter => Start::After(source.deadline.at().as_nanos()),
            Stage::UnstartedAt => Start::At(source.deadline.at()),
            _ if source.value() == 0 => return Some(self.take_timeout(&mut mailbox, source)),
            _ => return self.take_tick(mailbox, source),
        };
        let plan = || start.resolve(scheduler.platform()).1;
        let (deadlines, mut mailbox, at) = self.relock_after(mailbox, source, plan)?;
        mailbox.unqueue(source);
        arm(deadlines, mailbox, source, at);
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
    turn: &mut Turn<'a>,
) {
    if let Some(firing) = turn.take_static_timer(mailbox) {
        // SAFETY: `Standalone::timer` was given an `F`, and this mailbox of `M`s.
        unsafe { turn.construct_and_call::<E, M, F>(firing) }
    }
}

unsafe fn deliver_flags<'a, E: Event, M, F: Fn(E) -> M>(
    mut mailbox: MailboxGuard<'a>,
    turn: &mut Turn<'a>,
) {
    let Some(source) = mailbox.first_due() else { return };
    let firing = turn.take_flags(&mut mailbox, source);
    drop(mailbox);
    // SAFETY: `Standalone::flags` was given an `F`, and this mailbox of `M`s.
    unsafe { turn.construct_and_call::<E, M, F>(firing) }
}
