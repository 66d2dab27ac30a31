//! Any turn: what it does between its calls, and when it ends.
//!
//! A turn reads the tail seldom, and takes every message up to what it saw. Between calls it reads
//! only the mailbox's attention and the ready queue's summary, which are seldom written.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::batching::Batching;
use super::calls::{Run, Taking};
use super::clock_pace::ClockPace;
use super::shard::Shard;
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::Slot;
use crate::kernel::token::Token;
use crate::kernel::turn::Turn;
use crate::sync::Count;

/// How far a turn has got.
pub(crate) struct Pace<'a> {
    /// Its runner's.
    pub(super) shard: &'a Shard,
    /// Messages before this position are known to be there. This and the next are for a serial
    /// handler.
    limit: Count,
    /// The tail, when it was last read. The limit stops short of it at a mark.
    tail: Count,
    /// Where the head was, when calls began that the tally has yet to count.
    uncounted_from: Option<Count>,
    pub(super) batching: Batching,
    clock: ClockPace,
}

impl<'a> Pace<'a> {
    #[inline(always)]
    pub(super) fn new(
        scheduler: &Scheduler,
        shard: &'a Shard,
        token: &Token<'_>,
        turn: usize,
    ) -> Self {
        let head = token.head();
        Self {
            shard,
            limit: head,
            tail: head,
            uncounted_from: None,
            batching: Batching::new(scheduler.ready.shards.linger, token.traffic(), turn),
            clock: ClockPace::NEW,
        }
    }

    /// For a runner that is about to give the token back.
    #[inline]
    pub(in crate::kernel) fn put_down(&self, mailbox: &mut Locked<'_>, token: &mut Token<'_>) {
        if mailbox.depth() == 0 && !mailbox.life.has_batches() {
            mailbox.rewind(token);
        }
        token.set_traffic(self.batching.traffic);
        *mailbox.home = self.shard.number;
    }
}

/// A turn, as a source is given it.
pub(crate) struct Lent<'t, 'a>(&'t mut Turn<'a>);

/// A source counts its call in the lender's turn, and so has nothing to report.
pub(crate) type Taken = ();

impl<'a> Lent<'_, 'a> {
    #[inline(always)]
    pub(in crate::kernel) fn with(
        self,
        mailbox: MailboxGuard<'a>,
        deliver: impl FnOnce(&mut Turn<'a>, MailboxGuard<'a>),
    ) {
        deliver(self.0, mailbox);
    }
}

/// What a turn does next.
enum Next {
    Message,
    Source,
    End,
}

impl<'a> Turn<'a> {
    /// Makes the turn's calls, or the rest of them.
    #[inline]
    pub(super) fn serve(&mut self) {
        self.contain(Self::make_calls);
        self.count_calls();
    }

    fn make_calls(&mut self) {
        let taking = self.vtable().calls.taking;
        while self.token.is_some() && !(self.tally.taken > 0 && self.should_yield()) {
            match (self.next(taking), taking) {
                (Next::Message, Taking::Serial(run)) => self.run_serially(run),
                // SAFETY: this is the mailbox's own function.
                (Next::Message, Taking::Concurrent(run)) => return unsafe { run(self) },
                (Next::Source, _) => self.deliver_source_if_due(),
                (Next::End, _) => return,
            }
        }
    }

    /// Calls the handler with messages that `has_message` has just found.
    #[inline(always)]
    fn run_serially(&mut self, run: Run) {
        let Some(head) = self.token.as_ref().map(Token::head) else { return };
        let is_observed = self.is_timed()
            || crate::trace::hook().is_some()
            || self.scheduler.outlook.polls_above(self.lane);
        let most = if is_observed { 1 } else { (self.budget - self.tally.taken) as Count };
        let end = head.wrapping_add(self.pace.limit.wrapping_sub(head).min(most));
        let call = self.begin_call(Some(head));
        self.pace.uncounted_from = Some(head);
        // SAFETY: the function is the mailbox's own, the token is in hand, and the end is after the
        // head and within the limit.
        unsafe { run(self.header, self.scheduler, end, self.outranked_by() | bits::UNWATCHED) };
        self.count_calls();
        self.end_call(call);
    }

    /// The head says how many were made, even if the last panicked.
    #[inline(always)]
    pub(in crate::kernel) fn count_calls(&mut self) {
        if let (Some(start), Some(token)) = (self.pace.uncounted_from.take(), &self.token) {
            self.tally.taken += token.head().wrapping_sub(start) as usize;
        }
    }

    #[inline(always)]
    fn next(&mut self, taking: Taking) -> Next {
        if self.tally.taken >= self.budget && !self.renew() {
            return Next::End;
        }
        let posted = self.has_message(taking);
        // Read after the tail, so that a message posted after a hold is never seen without it.
        match self.header.attention.get() {
            0 if posted => Next::Message,
            0 => Next::End,
            _ => self.next_under_lock(posted, taking),
        }
    }

    #[inline(never)]
    fn next_under_lock(&mut self, posted: bool, taking: Taking) -> Next {
        let mut mailbox = self.header.lock_to_run();
        mailbox.note_progress();
        mailbox.publish_attention();
        if !mailbox.may_call() {
            Next::End
        } else if mailbox.has_due_source() && mailbox.source_is_next() {
            Next::Source
        } else if posted {
            Next::Message
        } else if mailbox.depth() > 0 {
            drop(mailbox);
            if self.has_message(taking) { Next::Message } else { Next::End }
        } else {
            Next::End
        }
    }

    fn deliver_source_if_due(&mut self) {
        let mailbox = self.header.lock_to_run();
        if mailbox.may_call() && mailbox.has_due_source() {
            self.deliver_source(mailbox);
        }
    }

    /// For a concurrent handler it is a hint, since another runner may take the message.
    #[inline(always)]
    fn has_message(&mut self, taking: Taking) -> bool {
        let Some(head) = self.token.as_ref().map(Token::head) else { return false };
        match taking {
            Taking::Serial(_) => head != self.pace.limit || self.look_again(head),
            Taking::Concurrent(_) => self.wait_for_batch(head) != head,
        }
    }

    /// Reads the real tail, and returns whether a message waits.
    fn look_again(&mut self, head: Count) -> bool {
        if head == self.pace.tail {
            self.pace.tail = self.wait_for_batch(head);
        }
        // Stop at a mark, so that the loop over messages need not look out for it.
        let known = self.header.before_mark(head, self.pace.tail).unwrap_or_else(|| {
            self.note_wait(head);
            1
        });
        self.pace.limit = head.wrapping_add(known);
        known > 0
    }

    /// After a call: whether something of higher priority waits.
    #[inline(always)]
    pub(super) fn should_yield(&mut self) -> bool {
        let scheduler = self.scheduler;
        let is_disturbed = scheduler.ready.has(self.outranked_by() | bits::UNWATCHED)
            || scheduler.outlook.polls_above(self.lane);
        is_disturbed && {
            // A turn that is over leaves the clock to the pass.
            if self.may_find_more() {
                self.look_at_clock();
            }
            self.is_outranked()
        }
    }

    /// After a call, serves the deadlines that have come, and looks for events. A limit, or
    /// anything of higher priority, may wait for only one call. Any other timer can wait for a few,
    /// while calls are short.
    fn look_at_clock(&mut self) {
        let (scheduler, pace) = (self.scheduler, &mut self.pace);
        let polls = scheduler.outlook.polls_above(self.lane);
        if !polls && !scheduler.ready.has(bits::UNWATCHED | bits::SWEEP) {
            return;
        }
        if !polls && !scheduler.outlook.times_above(self.lane) && pace.clock.skips() {
            return;
        }
        let now = scheduler.read_clock();
        scheduler.serve_if_due(now);
        if polls {
            scheduler.poll_events_now_and_then(now);
        }
        pace.clock.note_reading(now);
    }

    /// Looks at the clock however short the calls have been.
    pub(super) fn look_at_clock_afresh(&mut self) {
        self.pace.clock.stop_skipping();
        self.look_at_clock();
    }

    /// Lets a source make its call.
    #[inline(always)]
    pub(in crate::kernel) fn lend(&mut self, deliver: impl FnOnce(Lent<'_, 'a>) -> Taken) {
        deliver(Lent(self));
    }

    /// Calls the handler with a source's message. No lock is held.
    ///
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and the turn has its token.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn call_with<M>(&mut self, message: M) {
        let (slot, call) = (Slot::new(MaybeUninit::new(message)), self.begin_call(None));
        // SAFETY: the function is the mailbox's, and the caller vouches for the type and the token.
        unsafe { (self.vtable().calls.call)(self, NonNull::from(&slot).cast()) };
        self.end_delivery();
        self.end_call(call);
    }
}
