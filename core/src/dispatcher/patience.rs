//! What a turn does so as not to slow down posters on other CPUs.
//!
//! Each look at the tail, and each end of a turn, takes the posters' cache line from them, and a
//! post that finds the token resting takes several. So a runner that keeps up with its posters
//! message by message holds them to a fraction of their speed. It does better to wait a little.

use super::turn::Turn;
use crate::Priority;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Count, spin_loop};

/// A batch below this may be worth a pause.
const SHORT_BATCH: Count = 64;
/// Where pauses are in vain, one short batch in this many still gets one.
const RAREST_PAUSE: Count = 512;
/// How many turns may follow the first before they are all booked.
const RENEWALS: u8 = 15;

pub(super) struct Patience {
    /// The longest that any one wait may be. Zero switches everything here off.
    spins: u32,
    /// What one more turn adds to the budget.
    turn: Count,
    /// How many more there may be.
    renewals: u8,
    /// Where the token came from.
    lane: Priority,
}

impl Patience {
    #[inline]
    pub(super) fn new(spins: u32, turn: Count, lane: Priority) -> Self {
        // A turn of one message is a single step.
        let renewals = if spins > 0 && turn > 1 { RENEWALS } else { 0 };
        Self { spins, turn, renewals, lane }
    }

    #[inline]
    pub(super) fn remains(&self) -> bool {
        self.spins > 0
    }
}

impl Turn<'_> {
    /// Starts another turn with the token still in hand, if it would come straight back anyway.
    #[inline(never)]
    pub(super) fn renew(&mut self) -> bool {
        self.may_go_on() && !self.scheduler.has_work() && self.go_on()
    }

    /// After a concurrent batch, takes the token again if it is next in the ready queue.
    pub(super) fn retake(&mut self) -> bool {
        if !self.may_go_on() {
            return false;
        }
        let mut queue = self.scheduler.queue().lock();
        let next = !self.is_outranked() && queue.is_first(self.header, self.patience.lane);
        if !next || self.header.attention() != 0 {
            return false;
        }
        self.scheduler.pop(&mut queue);
        self.scheduler.unlock_and_get_help(queue);
        // Other runners may have moved the head past what this one knew of.
        self.limit = self.header.head();
        self.go_on()
    }

    /// Puts the token straight back in the ready queue, if that is all that giving it back under
    /// the mailbox's lock would do.
    ///
    /// # Safety
    ///
    /// The token is held, and is given up if this returns `true`. The mailbox counts a batch of
    /// this turn's, whose end will move the token if a removal wants it elsewhere.
    pub(super) unsafe fn pass_on(&mut self) -> bool {
        if self.waiting() == 0 || self.header.front.delivering.load(Relaxed) != 0 {
            return false;
        }
        let mut queue = self.scheduler.queue().lock();
        // Whoever asks for attention then takes this lock to look for the token. So either they
        // will find it, or this sees what they asked.
        if self.header.attention() != 0 {
            return false;
        }
        // SAFETY: the caller vouches for the token, and this is the lane that it came from.
        unsafe { self.scheduler.push(&mut queue, self.header, self.patience.lane) };
        self.scheduler.unlock_and_get_help(queue);
        true
    }

    fn may_go_on(&self) -> bool {
        self.patience.renewals > 0 && !self.scheduler.has_deadline_due()
    }

    fn go_on(&mut self) -> bool {
        self.patience.renewals -= 1;
        self.budget = self.tally.taken + self.patience.turn;
        true
    }

    /// Waits a little for more messages, and returns the tail.
    pub(super) fn dawdle(&mut self, head: Count, tail: Count) -> Count {
        if tail == head {
            return self.linger(head);
        }
        // A small mailbox would fill, and stop its posters.
        if tail.wrapping_sub(head) < SHORT_BATCH.min(self.header.capacity() / 8) {
            return self.gather(tail);
        }
        tail
    }

    /// Watches an empty mailbox, for as long as there is nothing else to do.
    fn linger(&self, head: Count) -> Count {
        for _ in 0..self.patience.spins {
            if self.scheduler.has_work() || self.header.attention() != 0 {
                break;
            }
            spin_loop();
            let tail = self.header.published();
            if tail != head {
                return tail;
            }
        }
        head
    }

    /// Looks away while a batch forms. That pays only if posts keep coming all the while: a poster
    /// that waits for answers is merely held up. So each pause in vain makes the next one rarer.
    fn gather(&self, tail: Count) -> Count {
        let doubt = self.header.front.doubt.load(Relaxed);
        self.header.front.doubt.store(doubt.wrapping_add(1), Relaxed);
        if !doubt.is_power_of_two() && !doubt.is_multiple_of(RAREST_PAUSE) {
            return tail;
        }
        let halfway = self.pause();
        let tail = self.pause();
        if tail != halfway {
            self.header.front.doubt.store(0, Relaxed);
        }
        tail
    }

    fn pause(&self) -> Count {
        let undisturbed = |_: &u32| !self.is_outranked() && self.header.attention() == 0;
        (0..self.patience.spins).take_while(undisturbed).for_each(|_| spin_loop());
        self.header.published()
    }
}
