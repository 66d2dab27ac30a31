//! A pass on one shard: picking each turn by priority, from there or from another.

use core::mem::ManuallyDrop;

use super::shard::Shard;
use crate::kernel::pass::Status;
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::token::Token;
use crate::kernel::vtable::Runnable;
use crate::options::Priority;
use crate::sync::lock::Section;

/// While it lasts, its shard is attended and the dispatcher is not idle.
#[must_use]
pub(super) struct Pass<'a> {
    pub(super) scheduler: &'a Scheduler,
    pub(super) shard: &'a Shard,
    /// The most messages in a turn.
    pub(super) turn: usize,
    /// The messages taken so far, where an empty turn counts as one.
    pub(super) spent: usize,
    /// How many of those were no call.
    pub(super) uncalled: usize,
}

/// A token that has been taken for a turn, and the lane that it came from.
pub(super) type Picked<'a> = (Token<'a>, Priority);

impl<'a> Runnable<'a> {
    /// Gives turns of up to `turn` messages, until that many have been taken in all. Returns the
    /// number of calls too. It is for a runner with no shard of its own, which takes any token.
    #[inline(never)]
    pub(crate) fn pass(&self, turn: usize) -> (Status, usize) {
        let shards = &self.ready.shards;
        let mut pass = Pass::begin(self, shards.get(0), turn);
        let mut is_first = true;
        loop {
            pass.look_up();
            if pass.spent >= turn {
                break;
            }
            let own = pass.pick(pass.shard);
            let needs_help = core::mem::take(&mut is_first) || own.is_none();
            let others = || shards.in_use().filter(|shard| shard.length() > 0);
            let Some(picked) = own.or_else(|| others().find_map(|shard| pass.pick(shard))) else {
                break;
            };
            if needs_help {
                self.get_help();
            }
            pass.serve(picked, turn);
        }
        let calls = pass.spent - pass.uncalled;
        (pass.end().unwrap_or_else(|| self.busy_or_idle(Section::enter())), calls)
    }
}

/// Only a panic that no platform contains drops one.
impl Drop for Pass<'_> {
    #[cold]
    fn drop(&mut self) {
        self.shard.lock().end_pass();
        self.scheduler.ask_for_pass();
    }
}

impl<'a> Pass<'a> {
    #[inline]
    pub(super) fn begin(runnable: &'a Runnable<'_>, shard: &'a Shard, turn: usize) -> Self {
        // First, so that a timer between its store and its mailbox does not let it seem idle.
        shard.lock().begin_pass();
        Self { scheduler: runnable, shard, turn, spent: 0, uncalled: 0 }
    }

    /// Returns what remains, if someone was to be told of that.
    #[inline]
    pub(super) fn end(self) -> Option<Status> {
        let Self { scheduler, shard, .. } = *ManuallyDrop::new(self);
        shard.lock().end_pass();
        let ready = scheduler.is_watched().then(|| scheduler.ready.lock())?;
        scheduler.reporter(&ready).map(|reporter| (reporter.end_pass)(scheduler, ready))
    }

    /// Between turns, serves deadlines and shutdown.
    #[inline(always)]
    pub(super) fn look_up(&self) {
        if self.scheduler.ready.has(bits::SERVICE | bits::SWEEP | bits::UNWATCHED) {
            self.scheduler.serve_if_due(self.scheduler.read_clock());
        }
    }

    /// Takes the first token of `shard`, if it has any, or else one that outranks that.
    #[inline]
    pub(super) fn pick(&self, shard: &'a Shard) -> Option<Picked<'a>> {
        let mut held = shard.lock();
        if shard.length() == 0 {
            return None;
        }
        let lane = bits::highest_lane(self.scheduler.ready.summary())?;
        if !self.scheduler.outlook.polls_above(lane)
            && let Some(token) = held.pop(lane)
        {
            return Some((token, lane));
        }
        drop(held);
        self.pick_with_care(shard)
    }

    /// Like [`pick`](Self::pick), when an event or another shard's token may come first.
    #[inline(never)]
    fn pick_with_care(&self, shard: &'a Shard) -> Option<Picked<'a>> {
        let (scheduler, mut has_polled) = (self.scheduler, false);
        loop {
            let mut held = shard.lock();
            let lane = bits::highest_lane(scheduler.ready.summary())?;
            if shard.length() == 0 {
                return None;
            }
            if scheduler.outlook.polls_above(lane) && !core::mem::replace(&mut has_polled, true) {
                drop(held);
                scheduler.poll_events_now_and_then(scheduler.read_clock());
            } else if let Some(token) = held.pop(lane) {
                return Some((token, lane));
            } else {
                drop(held);
                let mut ready = scheduler.ready.lock();
                if let Some(token) = ready.fetch(lane) {
                    scheduler.unlock_and_get_help(ready);
                    return Some((token, lane));
                }
            }
        }
    }

    /// Gives `picked` its turn, and perhaps more of the shard's own theirs, until `spent` has reached
    /// `budget`.
    #[inline]
    pub(super) fn serve(&mut self, picked: Picked<'a>, budget: usize) {
        if let Some(begun) = self.serve_plain_turns(picked, budget) {
            let tally = begun.finish(self);
            self.shard.note_progress(1);
            self.spent += tally.taken.max(1);
            self.uncalled += tally.taken.max(1) - tally.handled();
        }
    }
}
