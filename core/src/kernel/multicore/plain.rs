//! The short way through most turns, which is what a hop from handler to handler costs.
//!
//! A turn is *plain* if a serial handler has messages and there is nothing to sample, time, trace or
//! wait for. Plain turns follow each other within one call to `Platform::contain`, and keep no
//! books but the head's position. One that turns out to need more is handed on as it stands, to be
//! finished as any other [`Turn`].

use super::batching::Traffic;
use super::calls::{Run, Taking};
use super::pass::{Pass, Picked};
use super::turn::Pace;
use crate::features::RECOVERY;
use crate::kernel::header::MailboxGuard;
use crate::kernel::ready::bits;
use crate::kernel::token::Token;
use crate::kernel::turn::{Tally, Turn};
use crate::options::Priority;
use crate::sync::Count;
use crate::sync::lock::Guard;

/// A turn that has not ended.
pub(super) struct Begun<'a> {
    token: Token<'a>,
    lane: Priority,
    /// Where the head was when it began, if it has made plain calls.
    start: Option<Count>,
    panicked: bool,
}

impl<'a> Begun<'a> {
    #[inline(always)]
    pub(super) fn new((token, lane): Picked<'a>) -> Self {
        Self { token, lane, start: None, panicked: false }
    }

    /// Makes the rest of its calls, and ends it.
    #[inline(never)]
    pub(super) fn finish(self, pass: &Pass<'a>) -> Tally {
        let Self { token, lane, start, panicked } = self;
        let taken = start.map_or(0, |start| token.head().wrapping_sub(start) as usize);
        let pace = Pace::new(pass.scheduler, pass.shard, &token, pass.turn);
        let mut turn = Turn::new(pass.scheduler, token, lane, pass.turn, pace);
        turn.tally.taken = taken;
        match panicked && RECOVERY {
            true => turn.note_panic(),
            false => turn.serve(),
        }
        turn.end(Guard::promptly(turn.header))
    }
}

impl<'a> Pass<'a> {
    /// Serves `first` and the turns after it while they are plain, until `spent` has reached
    /// `budget`. Returns the turn that it could not end.
    #[inline(never)]
    pub(super) fn serve_plain_turns(
        &mut self,
        first: Begun<'a>,
        budget: usize,
    ) -> Option<Begun<'a>> {
        let Some(calls) = self.plain_calls(&first.token) else { return Some(first) };
        if self.scheduler.outlook.polls_above(first.lane) {
            return Some(first);
        }
        let (scheduler, mut current) = (self.scheduler, Some(first));
        let returned = scheduler.contain(|| _ = self.take_plain_turns(&mut current, calls, budget));
        current.map(|begun| Begun { panicked: !returned, ..begun })
    }

    /// `current` is the turn that `calls` are for. It always says whose turn a panic would end.
    #[inline(always)]
    fn take_plain_turns(
        &mut self,
        current: &mut Option<Begun<'a>>,
        mut calls: (Run, Count),
        budget: usize,
    ) -> Option<()> {
        loop {
            let begun = current.as_mut()?;
            let (header, start, (run, count)) = (begun.token.header(), begun.token.head(), calls);
            begun.start = Some(start);
            let disturbed_by = bits::outranking(begun.lane) | bits::UNWATCHED;
            // SAFETY: the function is the mailbox's own, its token is in hand, and `plain_calls`
            // has seen that many messages.
            unsafe { run(header, self.scheduler, start.wrapping_add(count), disturbed_by) };

            let mailbox = Guard::promptly(header);
            if !mailbox.may_rest_plainly() {
                return None;
            }
            let token = current.take()?.token;
            let taken = token.head().wrapping_sub(start) as usize;
            self.rest(mailbox, token, taken);
            if self.spent >= budget {
                return None;
            }
            let begun = current.insert(Begun::new(self.pick_plainly()?));
            calls = self.plain_calls(&begun.token)?;
        }
    }

    /// The way to make the calls of a plain turn, and how many there are.
    #[inline(always)]
    fn plain_calls(&self, token: &Token<'_>) -> Option<(Run, Count)> {
        let (installed, head) = (token.installed(), token.head());
        let Taking::Serial(run) = installed.vtable.calls.taking else { return None };
        if token.traffic() != Traffic::Plain || installed.times_every_call() {
            return None;
        }
        let count = token.header().published().wrapping_sub(head).min(self.turn as Count);
        // Read after the tail, so that a message posted after a hold is never seen without it.
        let is_plain = token.header().attention.get() == 0
            && count > 0
            && token.next_mark().wrapping_sub(head) >= count
            && crate::trace::hook().is_none();
        is_plain.then_some((run, count))
    }

    #[inline(always)]
    fn rest(&mut self, mut mailbox: MailboxGuard<'a>, mut token: Token<'a>, taken: usize) {
        mailbox.totals.handled.add(taken as u64);
        mailbox.rewind(&mut token);
        *mailbox.home = self.shard.number;
        mailbox.return_token(token);
        self.spent += taken;
    }

    /// Takes the shard's next token, if nothing else is to be done first.
    #[inline(always)]
    fn pick_plainly(&self) -> Option<Picked<'a>> {
        let scheduler = self.scheduler;
        if scheduler.ready.has(bits::SERVICE | bits::SWEEP | bits::UNWATCHED) {
            let is_due = scheduler.outlook.is_due(scheduler.read_clock());
            if is_due || scheduler.ready.has(bits::SERVICE | bits::SWEEP) {
                return None;
            }
        }
        let mut shard = self.shard.lock();
        let lane = bits::highest_lane(scheduler.ready.summary())?;
        if scheduler.outlook.polls_above(lane) {
            return None;
        }
        self.shard.note_progress(1);
        Some((shard.pop(lane)?, lane))
    }
}

impl MailboxGuard<'_> {
    /// Whether all that the end of a turn has to do is to let the token rest.
    #[inline(always)]
    fn may_rest_plainly(&self) -> bool {
        let header = self.header();
        // Under the lock, the attention is exact.
        debug_assert!(header.attention.get() != 0 || !self.has_due_source());
        self.depth() == 0
            && header.attention.get() == 0
            && self.hooks().is_none()
            && self.room.reserved() == 0
            && !header.has_waiters()
    }
}
