//! One mailbox's turn: from taking its token off the ready queue to giving it back.
//!
//! How messages are taken is up to `build`. This file has what both builds do around the calls: it
//! traces and times them, books panics, and ends the turn.
//!
//! A concurrent handler's turn gives the token back before its calls, so that other runners can
//! serve the same mailbox. From then on it is a *batch*, which the mailbox counts, and that count
//! keeps the handler from being dropped.

use super::build::Pace;
use super::header::{Header, MailboxGuard};
use super::liveness::Epoch;
use super::ready::bits;
use super::sampler;
use super::scheduler::Scheduler;
use super::sleep::Rouse;
use super::token::Token;
use crate::features::*;
use crate::options::Priority;
use crate::storage::counted::Borrowed;
use crate::sync::Count;
use crate::sync::atomic::Ordering::Release;
use crate::time::Instant;
use crate::trace::Kind;
use crate::unwind::guarded;

pub(crate) struct Turn<'a> {
    pub(super) header: Borrowed<'a, Header>,
    pub(super) scheduler: &'a Scheduler,
    /// It is here, or the turn is a batch, for as long as the turn lasts.
    pub(super) token: Option<Token<'a>>,
    /// The lane that the token came from.
    pub(super) lane: Priority,
    /// The most messages to take.
    pub(super) budget: usize,
    pub(super) tally: Tally,
    /// The next call's message was sampled.
    pub(super) sampled: IfFigures<bool>,
    pub(super) pace: Pace<'a>,
}

/// What a turn did.
#[derive(Clone, Copy)]
pub(crate) struct Tally {
    /// Messages taken, whether handled or discarded.
    pub(super) taken: usize,
    pub(super) discarded: IfLifecycle<usize>,
    pub(super) panicked: IfRecovery<usize>,
    /// The longest call that was timed. The small build books each at once.
    pub(super) slowest_nanos: IfHost<u64>,
    /// The mailbox counts this turn among its batches.
    batched: IfLifecycle<bool>,
    pub(super) epoch: Epoch,
}

impl Tally {
    pub(super) const NOTHING: Self = Self {
        taken: 0,
        discarded: Optional::new(0),
        panicked: Optional::new(0),
        slowest_nanos: Optional::new(0),
        batched: Optional::new(false),
        epoch: Optional::new(false),
    };

    #[inline(always)]
    pub(super) fn handled(&self) -> usize {
        self.taken - self.discarded.or(0)
    }

    #[inline(always)]
    pub(super) fn is_batch(&self) -> bool {
        self.batched.or(false)
    }
}

/// A call that has begun.
#[must_use]
pub(super) struct Call {
    /// Its message's position. A source's has none.
    position: Option<Count>,
    timed_from: Option<Instant>,
}

impl Call {
    #[cfg(not(feature = "host"))]
    pub(super) const UNOBSERVED: Self = Self { position: None, timed_from: None };
}

impl<'a> Turn<'a> {
    #[inline(always)]
    pub(super) fn new(
        scheduler: &'a Scheduler,
        token: Token<'a>,
        lane: Priority,
        budget: usize,
        pace: Pace<'a>,
    ) -> Self {
        let header = token.header();
        let (token, tally, sampled) = (Some(token), Tally::NOTHING, Optional::new(false));
        Self { header, scheduler, token, lane, budget, tally, sampled, pace }
    }

    /// The bits of the ready queue's summary that end the turn.
    #[inline(always)]
    pub(super) fn outranked_by(&self) -> u8 {
        bits::outranking(self.lane)
    }

    #[inline(always)]
    pub(super) fn is_outranked(&self) -> bool {
        self.scheduler.ready.has(self.outranked_by())
    }

    /// Whether the next call is to be timed.
    #[inline(always)]
    pub(super) fn is_timed(&self) -> bool {
        FIGURES && (*self.sampled || self.installed().times_every_call()) && sampler::is_linked()
    }

    /// No lock may be held.
    #[inline(always)]
    pub(super) fn begin_call(&mut self, position: Option<Count>) -> Call {
        self.trace(Kind::Start, position);
        Call { position, timed_from: self.is_timed().then(|| self.scheduler.read_clock()) }
    }

    /// No lock may be held.
    #[inline(always)]
    pub(super) fn end_call(&mut self, call: Call) {
        if FIGURES && let Some(start) = call.timed_from {
            match self.tally.slowest_nanos.get_mut() {
                Some(slowest) => {
                    *slowest = self.scheduler.read_clock().nanos_since(start).max(*slowest)
                }
                None => sampler::end_call(self.header, self.scheduler, start),
            }
            *self.sampled = false;
        }
        self.trace(Kind::End, call.position);
    }

    /// Ends the wait of the sampled message at `position`, and has its call timed.
    #[inline(always)]
    pub(super) fn note_wait(&mut self, position: Count) {
        sampler::end_wait(self.header, self.scheduler, position);
        *self.sampled = true;
    }

    /// Says that no source's message is being handled any more.
    #[inline(always)]
    pub(super) fn end_delivery(&self) {
        // Once the token has gone, what this names is another runner's delivery.
        if SOURCES && (!LIFECYCLE || self.token.is_some()) {
            self.header.delivering.store(0, Release);
        }
    }

    #[inline(always)]
    fn trace(&self, kind: Kind, position: Option<Count>) {
        if TRACE {
            super::metrics::trace(kind, self.header.id(), self.installed().name(), position);
        }
    }

    /// Runs user code, and books a panic in it.
    #[inline(always)]
    pub(super) fn contain(&mut self, user_code: impl FnOnce(&mut Self)) {
        let scheduler = self.scheduler;
        if !self.guarded(|turn| scheduler.contain(|| user_code(turn))) && RECOVERY {
            self.note_panic();
        }
    }

    /// Does `work`, and ends the turn if a panic that no platform contains comes out of that.
    #[inline(always)]
    pub(super) fn guarded<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        if RECOVERY { guarded(self, work, Self::abandon) } else { work(self) }
    }

    /// For a turn that a panic is unwinding through. It runs no handler's code, and leaves the rest
    /// to later turns.
    #[cold]
    pub(super) fn abandon(&mut self) {
        self.count_calls();
        self.note_panic();
        match self.header.lock() {
            mailbox if mailbox.is_dropping() => {
                drop(mailbox);
                self.close();
            }
            mailbox => self.give_back(mailbox),
        }
    }

    /// Like [`contain`](Self::contain), with one copy of the code for every step.
    #[inline(never)]
    pub(super) fn contain_step(&mut self, step: fn(&mut Turn<'_>)) {
        self.contain(step);
    }

    #[cold]
    pub(super) fn note_panic(&mut self) {
        *self.tally.panicked += 1;
        self.end_delivery();
        self.header.lock().note_panic();
        self.trace(Kind::Panic, None);
    }

    /// Gives the token back while the calls of a concurrent handler are still to be made.
    pub(super) fn begin_batch(&mut self, mut mailbox: MailboxGuard<'_>) {
        if let Some(token) = &mut self.token {
            self.pace.put_down(&mut mailbox, token);
        }
        if !core::mem::replace(&mut *self.tally.batched, true) {
            mailbox.life.begin_batch();
            self.tally.epoch = mailbox.epoch();
        }
        self.end_delivery();
        if let Some(token) = self.token.take() {
            mailbox.return_token(token);
        }
        mailbox.settle_and_unlock(if HOST { Rouse::Helper } else { Rouse::Sleeper });
    }

    /// Ends the turn. One that found its handler on the way out does a share of that work first.
    #[inline(always)]
    pub(super) fn end(&mut self, mailbox: MailboxGuard<'a>) -> Tally {
        match mailbox.hooks() {
            Some(hooks) => (hooks.end_turn)(self, mailbox),
            None => self.give_back(mailbox),
        }
        self.tally
    }

    /// Books the turn, and gives the token back. The mailbox may be freed as soon as it is
    /// unlocked.
    #[cfg_attr(feature = "host", inline)]
    #[cfg_attr(not(feature = "host"), inline(never))]
    pub(super) fn give_back(&mut self, mut mailbox: MailboxGuard<'a>) {
        mailbox.book(&self.tally);
        if let Some(mut token) = self.token.take() {
            self.pace.put_down(&mut mailbox, &mut token);
            mailbox.return_token(token);
        }
        if self.header.has_waiters() {
            return tell_waiters(mailbox);
        }
        mailbox.settle_and_unlock(Rouse::Nobody);
    }
}

impl Header {
    #[inline(always)]
    pub(super) fn has_waiters(&self) -> bool {
        self.room_waiters.is_occupied() || self.change_waiters.is_occupied()
    }
}

/// A slot that was freed with no lock may have been missed by a waiter that was just joining.
#[cold]
fn tell_waiters(mut mailbox: MailboxGuard<'_>) {
    // Only a static mailbox is sure to outlive its lock.
    if !HOST {
        mailbox.allow_interrupts();
    }
    let (header, free, open) = (mailbox.header().retain(), mailbox.free_slots(), mailbox.is_open());
    mailbox.settle_and_unlock(Rouse::Nobody);
    if open {
        header.room_waiters.wake(free)
    } else {
        header.room_waiters.wake_all()
    }
    header.change_waiters.wake_all();
}
