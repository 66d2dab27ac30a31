//! The short way through most turns, which is what a hop from handler to handler costs.
//!
//! A turn is *plain* if a serial handler has messages and there is nothing to sample, time, trace or
//! wait for. Plain turns follow each other within one call to `Platform::contain`, and keep no
//! books but the head's position. One that turns out to need more is handed on as it stands, to be
//! finished as any other [`Turn`].

use super::batching::Traffic;
use super::calls::Taking;
use super::clock_pace::ClockPace;
use super::pass::{Pass, Picked};
use super::shard::Shard;
use super::turn::Pace;
use crate::features::RECOVERY;
use crate::kernel::header::MailboxGuard;
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::token::Token;
use crate::kernel::turn::{Tally, Turn};
use crate::options::Priority;
use crate::sync::Count;
use crate::sync::lock::Guard;
use crate::unwind::guarded;

/// A turn that has not ended.
pub(super) struct Begun<'a> {
    token: Token<'a>,
    lane: Priority,
    /// Where the head was when it began, if it may have made plain calls.
    start: Option<Count>,
    panicked: bool,
}

/// Plain turns in one lane.
struct Series<'a> {
    scheduler: &'a Scheduler,
    shard: &'a Shard,
    lane: Priority,
    /// The most messages in a turn.
    turn: Count,
    /// How many more messages may begin one.
    left: isize,
    /// That of the current turn, which is the one that a panic would end.
    token: Option<Token<'a>>,
    /// Where its head was.
    start: Count,
    clock: ClockPace,
    /// How many tokens it has left expecting. Nobody reads the shard's count during a pass.
    expecting: usize,
}

impl<'a> Begun<'a> {
    /// One that has made no call.
    #[inline(always)]
    pub(super) fn new((token, lane): Picked<'a>) -> Self {
        Self { token, lane, start: None, panicked: false }
    }

    /// Makes the rest of its calls, and ends it.
    #[inline(never)]
    pub(super) fn finish(self, pass: &Pass<'a>) -> Tally {
        let panicked = self.panicked;
        let mut turn = self.into_turn(pass);
        match panicked && RECOVERY {
            true => turn.note_panic(),
            false => turn.serve(),
        }
        turn.end(turn.header.lock_to_run())
    }

    #[inline(always)]
    fn into_turn(self, pass: &Pass<'a>) -> Turn<'a> {
        let Self { token, lane, start, .. } = self;
        let taken = start.map_or(0, |start| token.head().wrapping_sub(start) as usize);
        let pace = Pace::new(pass.scheduler, pass.shard, &token, pass.turn);
        let mut turn = Turn::new(pass.scheduler, token, lane, pass.turn, pace);
        turn.tally.taken = taken;
        turn
    }
}

impl<'a> Pass<'a> {
    /// Serves a token and those after it in its lane while their turns are plain, until `spent` has
    /// reached `budget`. Returns the turn that it could not end.
    #[inline]
    pub(super) fn serve_plain_turns(
        &mut self,
        (token, lane): Picked<'a>,
        budget: usize,
    ) -> Option<Begun<'a>> {
        let Self { scheduler, shard, .. } = *self;
        if !token.may_be_plain() || scheduler.outlook.polls_above(lane) {
            return Some(Begun::new((token, lane)));
        }
        let (turn, left) = (self.turn as Count, (budget - self.spent) as isize);
        let (start, token) = (token.head(), Some(token));
        let mut series = Series {
            scheduler,
            shard,
            lane,
            turn,
            left,
            token,
            start,
            clock: ClockPace::NEW,
            expecting: 0,
        };
        let serve = |series: &mut Series<'a>| scheduler.contain(|| _ = series.serve());
        let returned = guarded(&mut series, serve, |series| series.abandon(self));
        self.spent += (left - series.left) as usize;
        series.unfinished(!returned)
    }
}

impl<'a> Series<'a> {
    #[inline(always)]
    fn unfinished(&mut self, panicked: bool) -> Option<Begun<'a>> {
        if self.expecting > 0 {
            let mut shard = self.shard.lock();
            shard.expecting = shard.expecting.wrapping_add(core::mem::take(&mut self.expecting));
        }
        let token = self.token.take()?;
        // Other runners move a concurrent handler's head.
        let start = token.installed().vtable.calls.is_serial().then_some(self.start);
        Some(Begun { token, lane: self.lane, start, panicked })
    }

    /// For a panic that no platform contains.
    #[cold]
    fn abandon(&mut self, pass: &Pass<'a>) {
        if let Some(begun) = self.unfinished(true).filter(|_| RECOVERY) {
            begun.into_turn(pass).abandon();
        }
    }

    #[inline(always)]
    fn serve(&mut self) -> Option<()> {
        let Self { scheduler, shard, lane, .. } = *self;
        let disturbed_by = bits::outranking(lane) | bits::UNWATCHED;
        let mut token = self.token.as_ref()?;
        loop {
            let (header, start) = (token.header(), token.head());
            self.start = start;
            make_plain_calls(token, scheduler, start, self.turn, disturbed_by)?;

            let mut mailbox = Guard::try_new(header).filter(MailboxGuard::may_rest_plainly)?;
            // SAFETY: `token` borrows from it.
            let own = unsafe { self.token.take().unwrap_unchecked() };
            let taken = mailbox.rest_plainly(own, start, shard);
            if mailbox.room.reserved() != 0 {
                crate::hint::cold_path();
                self.expecting += usize::from(mailbox.expect_if_owed());
            }
            drop(mailbox);
            shard.note_progress(1);
            self.left -= taken as isize;
            if self.left <= 0 || scheduler.ready.has(disturbed_by) && self.must_look_up() {
                return None;
            }
            token = self.token.insert(shard.lock().pop(lane)?);
        }
    }

    /// Whether the summary tells of more than a deadline that is still to come.
    #[inline(never)]
    fn must_look_up(&mut self) -> bool {
        let Self { scheduler, lane, .. } = *self;
        self.finds_deadline_due()
            || scheduler.ready.has(bits::outranking(lane))
            || scheduler.outlook.polls_above(lane)
    }

    /// While there is a deadline, each plain turn is one call.
    #[inline(always)]
    fn finds_deadline_due(&mut self) -> bool {
        let outlook = &self.scheduler.outlook;
        if !outlook.may_have_deadline()
            || !outlook.times_every_turn_of(self.lane) && self.clock.skips()
        {
            return false;
        }
        let now = self.scheduler.read_clock();
        self.clock.note_reading(now);
        outlook.is_due(now)
    }
}

/// Makes up to `turn` calls, if the turn is plain. `head` is the token's.
#[inline(always)]
fn make_plain_calls(
    token: &Token<'_>,
    scheduler: &Scheduler,
    head: Count,
    turn: Count,
    disturbed_by: u8,
) -> Option<()> {
    let (header, calls) = (token.header(), &token.installed().vtable.calls);
    if !token.may_be_plain() {
        return None;
    }
    let waiting = header.published().wrapping_sub(head);
    // Read after the tail, so that a message posted after a hold is never seen without it.
    if header.attention.get() != 0 {
        return None;
    }
    let to_mark = token.next_mark().wrapping_sub(head);
    if waiting == 1 && to_mark != 0 {
        // SAFETY: the function is the mailbox's own, its token is in hand, and a message waits.
        unsafe { calls.run_one?(header, scheduler) };
        return Some(());
    }
    let (Taking::Serial(run), count @ 1..) = (calls.taking, waiting.min(turn).min(to_mark)) else {
        return None;
    };
    // SAFETY: as above, with that many messages.
    unsafe { run(header, scheduler, head.wrapping_add(count), disturbed_by) };
    Some(())
}

impl Token<'_> {
    #[inline(always)]
    fn may_be_plain(&self) -> bool {
        let is_observed = self.installed().times_every_call() | crate::trace::hook().is_some();
        (self.traffic() == Traffic::Plain) & !is_observed
    }
}

impl<'a> MailboxGuard<'a> {
    /// Whether all that the end of a turn has to do is to let the token rest.
    #[inline(always)]
    fn may_rest_plainly(&self) -> bool {
        let header = self.header();
        // Under the lock, the attention is exact.
        debug_assert!(header.attention.get() != 0 || !self.has_due_source());
        self.depth() == 0
            && header.attention.get() == 0
            && self.hooks().is_none()
            // With no hooks there is no hold or removal for anyone else to wait for.
            && !header.room_waiters.is_occupied()
    }

    /// Returns how many messages were taken since the head was at `start`.
    #[inline(always)]
    fn rest_plainly(&mut self, mut token: Token<'a>, start: Count, shard: &Shard) -> Count {
        let taken = self.rewind(&mut token).wrapping_sub(start);
        self.book_calls(taken);
        *self.home = shard.number;
        self.return_token(token);
        taken
    }
}
