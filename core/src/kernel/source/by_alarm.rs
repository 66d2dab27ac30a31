//! A static timer that a hardware alarm keeps by itself. It is in no store of deadlines, so setting
//! it takes constant time, and its dispatcher needs no clock.
//!
//! The alarm's interrupt asks each such timer for its next deadline. A periodic one goes on while
//! its tick waits for the handler, and counts what is missed. Its mailbox's lock guards all of it.
//!
//! | stage | its deadline's time is | it next expires |
//! |---|---|---|
//! | `Armed` | to come | then |
//! | `Waiting`, `Due` | the latest that has passed | a period later, if it has one |
//! | `Idle`, `Delivered` | of no account | never |

use core::cell::Cell;
use core::ptr::NonNull;

use super::due::{SourcePtr, expect_timer, is_one_shot};
use super::standalone::{Rearm, Standalone, Standing, Start, construct};
use super::timer::timeout_of;
use super::{Event, Firing, Race, Source, Stage};
use crate::kernel::build::{Lent, Taken};
use crate::kernel::header::MailboxGuard;
use crate::kernel::scheduler::lag_for;
use crate::kernel::slots::Block;
use crate::platform::AlarmClock;
use crate::time::{Instant, catch_up};

/// Delays and periods stop at this, 292 years, so that adding one to the time cannot overflow.
const LONGEST: u64 = u64::MAX / 2;

/// What a delivery needs, which does not depend on the clock's type.
#[repr(C)]
struct Counted {
    standalone: Standalone,
    /// How many deadlines passed before the latest, while its tick has waited.
    missed: Cell<u32>,
}

// SAFETY: the mailbox's lock guards the count.
unsafe impl Sync for Counted {}

pub struct ByAlarm<C: 'static> {
    timer: Counted,
    clock: &'static C,
}

impl<C: AlarmClock> ByAlarm<C> {
    const_fn! {
        pub(crate) const fn new<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            clock: &'static C,
            mailbox: &'static Block<M, N>,
            _: F,
        ) -> Self {
            let standalone = Standalone::new::<M, N, F>(mailbox, deliver::<E, M, F>, true);
            Self { timer: Counted { standalone, missed: Cell::new(0) }, clock }
        }
    }

    /// Its source, by a pointer that reaches the count too, and its mailbox.
    #[inline(always)]
    fn lock(&'static self) -> (SourcePtr, MailboxGuard<'static>) {
        // SAFETY: it starts with its source, and both it and its mailbox are static.
        unsafe {
            let source = SourcePtr::new(NonNull::from(&self.timer).cast());
            (source, source.mailbox().lock())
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
    ) -> Rearm {
        let now = self.clock.now();
        let at = deadline(self, now, time);
        let (source, mut mailbox) = self.lock();
        if !mailbox.is_open() {
            return Rearm::Closed;
        }
        let (stage, is_ahead) = (source.stage.get(), source.is_ahead_of(now));
        source.set_value(period);
        // The alarm is set for its last deadline, and will find a later one then.
        if stage == Stage::Armed && source.deadline.at() <= at {
            source.deadline.set_at(at);
        } else {
            mailbox.adopt(source);
            mailbox.unqueue(source);
            source.stage.set(Stage::Armed);
            source.deadline.set_at(at);
            let unsettled = mailbox.unsettled();
            self.unlock_and_wake_by(mailbox, at);
            unsettled.settle();
        }
        if is_ahead { Rearm::InTime } else { stage.standing() }
    }

    /// Interrupts stay masked meanwhile, so that one which puts the timer off can rely on the
    /// alarm.
    #[inline(always)]
    fn unlock_and_wake_by(&self, mailbox: MailboxGuard<'_>, deadline: Instant) {
        let _masked = mailbox.into_section();
        self.clock.wake_by(deadline);
    }

    /// Serves its deadlines up to `now`, each under a lock of its own, and returns the next.
    #[inline]
    pub(crate) fn expire(&'static self, now: Instant) -> Instant {
        loop {
            let (source, mut mailbox) = self.lock();
            let Some(at) = source.next_expiry() else { return Instant::MAX };
            if at > now {
                return at;
            }
            source.deadline.set_at(at);
            if source.stage.get() == Stage::Armed {
                self.timer.missed.set(0);
                let stage = mailbox.place_timer(source);
                mailbox.queue(source, stage);
                mailbox.settle_with_work();
            } else {
                self.timer.missed.set(self.timer.missed.get().saturating_add(1));
            }
        }
    }
}

impl Source {
    #[inline(always)]
    fn next_expiry(&self) -> Option<Instant> {
        match self.stage.get() {
            Stage::Armed => Some(self.deadline.at()),
            _ => (self.is_pending() && !is_one_shot(self.value())).then(|| self.a_period_on()),
        }
    }

    #[inline(always)]
    fn a_period_on(&self) -> Instant {
        Instant::from_nanos(self.deadline.at().as_nanos().wrapping_add(self.value()))
    }
}

impl<C: AlarmClock> Standing for ByAlarm<C> {
    #[inline(always)]
    fn start(&'static self, start: Start, period: u64) -> Rearm {
        expect_timer(period);
        let period = period.min(LONGEST);
        let before = match start {
            Start::After(delay) => self.set(delay.min(LONGEST), period, Self::deadline_after),
            Start::At(at) => self.set(at, period, |_, _, at| at),
        };
        // One that is due already must not wait for the counter's next count.
        if matches!(start, Start::After(0) | Start::At(_)) {
            self.expire(self.clock.now());
        }
        before
    }

    /// A tick may have waited for very many of the new period. The interrupt would count those one
    /// by one, so they are divided out here, with no lock held.
    fn set_period(&'static self, period: u64) {
        let (period, now) = (period.min(LONGEST), self.clock.now());
        let state = |source: SourcePtr| (source.stage.get(), source.deadline.at());
        loop {
            self.expire(now);
            let (stage, at) = {
                let (source, _mailbox) = self.lock();
                state(source)
            };
            let is_queued = matches!(stage, Stage::Waiting | Stage::Due);
            let (latest, missed) =
                if is_queued { catch_up(at, period, now.max(at)) } else { (at, 0) };

            let (source, mailbox) = self.lock();
            if state(source) == (stage, at) && (stage != Stage::Armed || at > now) {
                source.set_value(period);
                source.deadline.set_at(latest);
                self.timer.missed.set(self.timer.missed.get().saturating_add(missed));
                let next = source.next_expiry().unwrap_or(Instant::MAX);
                return self.unlock_and_wake_by(mailbox, next);
            }
        }
    }

    #[inline]
    fn cancel(&'static self) -> Race {
        let (source, mut mailbox) = self.lock();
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
        self.timer.standalone.is_pending()
    }
}

unsafe fn deliver<'a, E: Event, M, F: Fn(E) -> M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    // SAFETY: `ByAlarm::new` gave the first due source this function, and was given an `F` and this
    // mailbox of `M`s. `expire` queued it, by a pointer that reaches its count.
    turn.with(mailbox, |turn, mut mailbox| unsafe {
        let source = mailbox.first_due().unwrap_unchecked();
        mailbox.pop_due(source);
        turn.count_delivery(&mut mailbox);
        turn.begin_delivery(source);
        let missed = source.as_raw().cast::<Counted>().as_ref().missed.get();
        let firing = Firing { value: missed, ..timeout_of(source) };
        if !is_one_shot(source.value()) {
            source.stage.set(Stage::Armed);
            source.deadline.set_at(source.a_period_on());
        }
        drop(mailbox);
        turn.call_with(construct::<E, M, F>(E::new(firing)));
    })
}
