//! A static timer that a hardware alarm keeps by itself. It is in no store of deadlines, so setting
//! it takes constant time, and its dispatcher needs no clock.
//!
//! The alarm's interrupt asks each such timer for its next deadline. A periodic one goes on while
//! its tick waits for the handler, and counts what is missed. Its mailbox's lock guards all of it.
//!
//! | stage | its deadline's time is | it next expires |
//! |---|---|---|
//! | `Armed` | to come | then |
//! | `Waiting`, `Due` | a period after the latest that has passed | then, if it has a period |
//! | `Idle`, `Delivered` | of no account | never |

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::due::{SourcePtr, expect_timer, is_one_shot};
use super::standalone::{Kind, Standalone};
use super::standing::{Rearm, Standing, Start};
use super::{Event, Firing, Race, Source, Stage};
use crate::error::SourceError;
use crate::kernel::header::MailboxGuard;
use crate::kernel::scheduler::{lag_for, read};
use crate::kernel::slots::Block;
use crate::kernel::turn::Turn;
use crate::platform::AlarmClock;
use crate::time::{Instant, catch_up};
use crate::unwind::insist;

/// Delays and periods stop at this, 292 years, so that adding one to the time cannot overflow.
const LONGEST: u64 = u64::MAX / 2;

/// How many deadlines passed before the latest, while its tick has waited. The mailbox's lock guards
/// it, so it is only loaded and stored.
struct Missed(AtomicU32);

impl Missed {
    #[inline(always)]
    fn add(&self, ticks: u32) {
        self.0.store(self.0.load(Relaxed).saturating_add(ticks), Relaxed);
    }
}

pub struct ByAlarm<C: 'static> {
    timer: Standalone<Missed>,
    clock: &'static C,
}

impl<C: AlarmClock> ByAlarm<C> {
    const_fn! {
        pub(crate) const fn new<M, const N: usize, E: Event>(
            clock: &'static C,
            mailbox: &'static Block<M, N>,
            constructor: impl Fn(E) -> M + Copy + Sync,
        ) -> Self {
            Self { timer: Standalone::new(Missed(AtomicU32::new(0)), mailbox, constructor), clock }
        }
    }

    #[inline(always)]
    fn deadline_after(&self, now: Instant, delay: u64) -> Instant {
        let lag = lag_for(Some(self.clock), delay);
        Instant::from_nanos(now.as_nanos().wrapping_add(delay + u64::from(lag)))
    }

    /// There is a copy for each way to find the `deadline`, so a program has only those it uses.
    fn set<T>(
        &'static self,
        time: T,
        period: u64,
        deadline: impl FnOnce(&Self, Instant, T) -> Instant,
    ) -> Result<Rearm, SourceError> {
        let now = read(self.clock);
        let at = deadline(self, now, time);
        let (source, mut mailbox) = self.timer.lock();
        mailbox.admit_source()?;
        let (stage, is_ahead) = (source.stage.get(), source.is_ahead_of(now));
        // The alarm is set for its last deadline, and will find a later one then.
        let is_put_off = stage == Stage::Armed && source.deadline.at() <= at;
        source.set_value(period);
        source.deadline.set_at(at);
        let unsettled = (stage != Stage::Armed).then(|| {
            mailbox.adopt(source);
            mailbox.unqueue(source);
            source.stage.set(Stage::Armed);
            mailbox.unsettled()
        });
        self.unlock_and_wake_by(mailbox, (!is_put_off).then_some(at));
        if let Some(unsettled) = unsettled {
            unsettled.settle();
        }
        Ok(if is_ahead { Rearm::InTime } else { stage.standing() })
    }

    /// Interrupts stay masked meanwhile, so that one which puts the timer off can rely on the
    /// alarm.
    #[inline(always)]
    fn unlock_and_wake_by(&self, mailbox: MailboxGuard<'_>, deadline: Option<Instant>) {
        let _masked = mailbox.into_section();
        deadline.and_then(|deadline| insist(|| self.clock.wake_by(deadline)));
    }

    /// Serves its deadlines up to `now`, each under a lock of its own, and returns the next.
    #[inline]
    pub(crate) fn expire(&'static self, now: Instant) -> Instant {
        loop {
            let (source, mut mailbox) = self.timer.lock();
            let Some(at) = source.next_expiry() else { return Instant::MAX };
            if at > now {
                return at;
            }
            source.set_last_passed(at);
            if source.stage.get() == Stage::Armed {
                self.timer.kind.0.store(0, Relaxed);
                let stage = mailbox.place_timer(source);
                mailbox.queue(source, stage);
                mailbox.settle_with_work();
            } else {
                self.timer.kind.add(1);
            }
        }
    }
}

impl Source {
    #[inline(always)]
    fn next_expiry(&self) -> Option<Instant> {
        let goes_on =
            self.is_pending() && (self.stage.get() == Stage::Armed || !is_one_shot(self.value()));
        goes_on.then(|| self.deadline.at())
    }

    /// The latest deadline that has passed, while its tick waits.
    #[inline(always)]
    fn last_passed(&self) -> Instant {
        Instant::from_nanos(self.deadline.at().as_nanos().wrapping_sub(self.value()))
    }

    #[inline(always)]
    fn set_last_passed(&self, at: Instant) {
        self.deadline.set_at(Instant::from_nanos(at.as_nanos().wrapping_add(self.value())));
    }
}

impl<C: AlarmClock> Standing for ByAlarm<C> {
    #[inline(always)]
    fn start(&'static self, start: Start, period: u64) -> Result<Rearm, SourceError> {
        expect_timer(period);
        let period = period.min(LONGEST);
        let before = match start {
            Start::After(delay) => self.set(delay.min(LONGEST), period, Self::deadline_after),
            Start::At(at) => self.set(at, period, |_, _, at| at),
        };
        // One that is due already must not wait for the counter's next count.
        if matches!(start, Start::After(0) | Start::At(_)) {
            self.expire(read(self.clock));
        }
        before
    }

    /// A tick may have waited for very many of the new period. The interrupt would count those one
    /// by one, so they are divided out here, with no lock held.
    fn set_period(&'static self, period: u64) {
        let (period, now) = (period.min(LONGEST), read(self.clock));
        let state = |source: SourcePtr| (source.stage.get(), source.last_passed());
        loop {
            self.expire(now);
            let (stage, at) = {
                let (source, _mailbox) = self.timer.lock();
                state(source)
            };
            let is_queued = matches!(stage, Stage::Waiting | Stage::Due);
            let caught_up = is_queued.then(|| catch_up(at, period, now.max(at)));

            let (source, mailbox) = self.timer.lock();
            if state(source) == (stage, at) && (stage != Stage::Armed || source.is_ahead_of(now)) {
                source.set_value(period);
                if let Some((latest, missed)) = caught_up {
                    source.set_last_passed(latest);
                    self.timer.kind.add(missed);
                }
                let next = source.next_expiry().unwrap_or(Instant::MAX);
                return self.unlock_and_wake_by(mailbox, Some(next));
            }
        }
    }

    #[inline]
    fn cancel(&'static self) -> Race {
        let (source, mut mailbox) = self.timer.lock();
        let race = mailbox.race_to_cancel(source);
        mailbox.unqueue(source);
        source.stage.set(Stage::Idle);
        let unsettled = mailbox.unsettled();
        drop(mailbox);
        unsettled.settle();
        race
    }

    #[inline]
    fn is_pending(&'static self) -> bool {
        self.timer.is_pending()
    }
}

impl Kind for Missed {
    const IS_TIMER: bool = true;

    #[inline]
    fn take<'a>(
        &self,
        turn: &mut Turn<'a>,
        mut mailbox: MailboxGuard<'a>,
        source: SourcePtr,
    ) -> Option<Firing> {
        mailbox.pop_due(source);
        turn.count_delivery(&mut mailbox);
        turn.begin_delivery(source);
        source.stage.set(if is_one_shot(source.value()) { Stage::Delivered } else { Stage::Armed });
        Some(Firing { key: 0, deadline: source.last_passed(), value: self.0.load(Relaxed) })
    }
}
