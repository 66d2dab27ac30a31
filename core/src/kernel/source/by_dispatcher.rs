//! A static timer that is kept among the deadlines of whichever dispatcher runs its mailbox.

use core::ptr;

use super::due::{SourcePtr, expect_timer, is_one_shot};
use super::standalone::{Kind, Standalone};
use super::standing::{Rearm, Standing, Start};
use super::timer::{Expiry, rearm, tick_at, timeout_of};
use super::{Event, Firing, Race, Source, Stage};
use crate::error::SourceError;
use crate::features::LIFECYCLE;
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::scheduler::{Scheduler, lag_for, read, read_for};
use crate::kernel::slots::Block;
use crate::kernel::turn::Turn;
use crate::platform::Platform;
use crate::time::Instant;

pub struct ByDispatcher(Standalone<InStore>);

struct InStore;

impl ByDispatcher {
    const_fn! {
        pub(crate) const fn new<M, const N: usize, E: Event>(
            mailbox: &'static Block<M, N>,
            constructor: impl Fn(E) -> M + Copy + Sync,
        ) -> Self {
            Self(Standalone::new(InStore, mailbox, constructor))
        }
    }
}

impl Standing for ByDispatcher {
    #[inline(always)]
    fn start(&'static self, start: Start, period: u64) -> Result<Rearm, SourceError> {
        expect_timer(period);
        match start {
            Start::After(delay) => set(&self.0, delay, period, Start::After),
            Start::At(at) => set(&self.0, at, period, Start::At),
        }
    }

    fn cancel(&'static self) -> Race {
        let (source, header) = self.0.parts();
        loop {
            let scheduler = header.scheduler();
            let mut deadlines = scheduler.as_deref().map(Scheduler::lock_deadlines);
            let mut mailbox = header.lock();
            if !mailbox.has_scheduler(scheduler.as_deref()) {
                continue;
            }
            let race = mailbox.race_to_cancel(source);
            match &mut deadlines {
                Some(deadlines) => mailbox.disarm(source, deadlines),
                None => mailbox.unqueue(source),
            }
            let unsettled = mailbox.unsettled();
            drop((mailbox, deadlines));
            unsettled.settle();
            return race;
        }
    }

    fn set_period(&'static self, period: u64) {
        let (source, _mailbox) = self.0.lock();
        source.set_value(period);
    }

    fn is_pending(&'static self) -> bool {
        self.0.is_pending()
    }
}

impl Start {
    /// The time, and the deadline.
    #[inline(always)]
    fn resolve(self, clock: Option<&dyn Platform>) -> (Instant, Expiry) {
        match self {
            Self::After(delay) => Expiry::after(clock, delay),
            Self::At(at) => (read_for(clock, 0).0, Expiry { at, immediate: false }),
        }
    }
}

impl Source {
    /// Whether it is not pending, or waits for a turn to arm it.
    #[inline(always)]
    fn is_unstarted(&self) -> bool {
        !self.is_pending() || matches!(self.stage.get(), Stage::UnstartedAfter | Stage::UnstartedAt)
    }
}

impl Locked<'_> {
    #[inline(always)]
    fn has_scheduler(&self, scheduler: Option<&Scheduler>) -> bool {
        self.scheduler.as_deref().map(ptr::from_ref) == scheduler.map(ptr::from_ref)
    }
}

/// Sets a static timer. There is a copy for each `kind` of start, so a program has only those it
/// uses.
fn set<T>(
    timer: &'static Standalone<InStore>,
    time: T,
    period: u64,
    kind: impl Fn(T) -> Start,
) -> Result<Rearm, SourceError> {
    let ((source, header), start) = (timer.parts(), kind(time));
    loop {
        let mailbox = header.lock();
        let scheduler = mailbox.scheduler.clone();
        let clock = scheduler.as_deref().and_then(|it| it.platform_under(&mailbox));
        // One that a turn has armed by a clock that stands still goes on by that.
        let may_arm = || clock.is_some() || !source.is_unstarted();
        let Some(scheduler) = scheduler.as_deref().filter(|_| may_arm()) else {
            return start_later(mailbox, source, start, period);
        };
        drop(mailbox);

        let (now, expiry) = start.resolve(clock);
        let deadlines = scheduler.lock_deadlines();
        let mut mailbox = deadlines.nest(header);
        if LIFECYCLE && !mailbox.has_scheduler(Some(scheduler)) {
            continue;
        }
        mailbox.admit_source()?;
        let (stage, is_ahead) = (source.stage.get(), source.is_ahead_of(now));
        source.set_value(period);
        source.expect_expiry();
        mailbox.adopt(source);
        rearm(deadlines, mailbox, source, expiry);
        return Ok(if is_ahead { Rearm::InTime } else { stage.standing() });
    }
}

/// With no clock to read, leaves an unstarted timer for the mailbox's next turn to arm.
#[inline(always)]
fn start_later(
    mut mailbox: MailboxGuard<'_>,
    source: SourcePtr,
    start: Start,
    period: u64,
) -> Result<Rearm, SourceError> {
    mailbox.admit_source()?;
    let (before, is_queued) = (source.stage.get().standing(), source.is_pending());
    let (stage, at) = match start {
        Start::After(delay) => (Stage::UnstartedAfter, Instant::from_nanos(delay)),
        Start::At(at) => (Stage::UnstartedAt, at),
    };
    source.set_value(period);
    source.expect_expiry();
    source.deadline.set_at(at);
    source.stage.set(stage);
    if !is_queued {
        mailbox.adopt(source);
        mailbox.queue(source, stage);
        mailbox.settle_with_work();
    }
    Ok(before)
}

impl Kind for InStore {
    const IS_TIMER: bool = true;

    #[inline]
    fn take<'a>(
        &self,
        turn: &mut Turn<'a>,
        mut mailbox: MailboxGuard<'a>,
        source: SourcePtr,
    ) -> Option<Firing> {
        let (stage, at, period) = (source.stage.get(), source.deadline.at(), source.value());
        mailbox.pop_due(source);
        if stage == Stage::Due {
            turn.count_delivery(&mut mailbox);
            turn.begin_delivery(source);
            if is_one_shot(period) {
                return Some(timeout_of(source));
            }
        }
        let clock = turn.begin_restart(mailbox, source);
        let now = clock.map_or(Instant::ZERO, read);
        let tick = (stage == Stage::Due).then(|| tick_at(at, period, now));
        let (from, wait) = match tick {
            Some(tick) => (tick.deadline, period),
            None if stage == Stage::UnstartedAt => (at, 0),
            None => (now.plus_nanos(lag_for(clock, at.as_nanos()).into()), at.as_nanos()),
        };
        turn.restart(source, from, wait);
        tick
    }
}
