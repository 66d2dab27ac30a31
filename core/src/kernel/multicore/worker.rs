//! A runner with a shard of its own.
//!
//! ```text
//!              its shard runs dry               its rounds run out
//!   serving ───────────────────────▶ searching ────────────────────▶ asleep, or napping
//!      ▲                                │  ▲                               │
//!      └────────────────────────────────┘  └───────────────────────────────┘
//!       a token, its own or one to steal          a wake-up, or its alarm
//! ```
//!
//! While handlers post to each other on one worker, every post would wake a second, which would find
//! nothing worth stealing. So that one naps instead, as the lookout: such posts wake nobody, and it
//! gets up by itself to see whether the first has stalled.

use super::here::work_at;
use super::pass::Pass;
use super::shard::Shard;
use super::stealing::Thief;
use crate::kernel::pass::Status;
use crate::kernel::ready::{ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::vtable::Runnable;
use crate::time::Instant;
use crate::unwind::insist;

/// How often a busy worker looks for a shard that needs help, if its calls are shorter.
const LOOK_NANOS: u64 = 50_000;
/// The most messages between two readings of the clock for that.
const LONGEST_STRETCH: usize = 64;
/// A driver takes about half a microsecond to answer.
const POLLS_A_ROUND: usize = 4;
const NAP_NANOS: u64 = 50_000;
/// After so many naps it tries sleeping, in case the posts that would wake it have ended.
const MOST_NAPS: u32 = 100;

/// What a worker keeps from one spell of work to the next.
pub(crate) struct Working {
    shard: u8,
    /// How many times it lingers before it sleeps.
    rounds: u32,
    thief: Thief,
    /// The ready queue counts it as searching.
    is_counted: bool,
    /// Its naps since it last worked or slept.
    naps: u32,
}

impl Working {
    pub(crate) fn new(scheduler: &Scheduler, rounds: u32) -> Self {
        let shard = scheduler.ready.lock().add_worker();
        Self { shard, rounds, thief: Thief::new(shard), is_counted: false, naps: 0 }
    }

    /// Serves and searches until it has prepared to sleep, or shutdown has finished.
    pub(crate) fn work(
        &mut self,
        runnable: &Runnable<'_>,
        give_way: &mut dyn FnMut(bool) -> bool,
    ) -> Status {
        let own = runnable.ready.shards.get(self.shard);
        let mut ready = runnable.ready.lock();
        self.count_as_searching(&mut ready);
        ready.set_lookout(false);
        drop(ready);
        work_at(runnable, own, || {
            loop {
                while let Some(from) = self.search(runnable, own, give_way) {
                    self.serve(runnable, own, from);
                }
                match self.prepare_to_sleep(runnable, own) {
                    Status::Busy => {}
                    status => return status,
                }
            }
        })
    }

    /// For a worker that is dropped, perhaps by a panic in the middle of a search.
    pub(crate) fn leave(&mut self, scheduler: &Scheduler) {
        scheduler.ready.lock().set_lookout(false);
        self.get_help(scheduler);
    }

    fn count_as_searching(&mut self, ready: &mut ReadyGuard<'_>) {
        if !core::mem::replace(&mut self.is_counted, true) {
            ready.begin_search();
        }
    }

    /// Stops searching, and wakes another runner for whatever that leaves unseen to.
    fn get_help(&mut self, scheduler: &Scheduler) {
        if !core::mem::take(&mut self.is_counted) {
            return scheduler.get_help();
        }
        let mut ready = scheduler.ready.lock();
        ready.end_search();
        scheduler.unlock_and_get_help(ready);
    }

    /// One pass, which begins with a token of `from` and lasts until its own shard runs dry.
    fn serve<'a>(&mut self, runnable: &'a Runnable<'_>, own: &'a Shard, from: &'a Shard) {
        let shards = &runnable.ready.shards;
        let mut pass = Pass::begin(runnable, own, runnable.turn());
        let (mut from, mut stretch, mut last_look) = (Some(from), 1, None);
        loop {
            pass.look_up();
            // It leaves its own tokens behind for a stolen one.
            let first = from.take().or_else(|| self.thief.look_again(runnable));
            let first = first.and_then(|from| pass.pick(from));
            let needs_help = first.is_some() || self.is_counted;
            let Some(picked) = first.or_else(|| pass.pick(own)) else { break };
            if needs_help {
                self.get_help(runnable);
                self.naps = 0;
            }
            own.note_progress(1);
            if self.thief.has_left_some() {
                pass.serve(picked, 1);
                (pass.spent, pass.uncalled) = (0, 0);
                continue;
            }
            pass.serve(picked, stretch);
            if pass.spent < stretch {
                continue;
            }
            (pass.spent, pass.uncalled, pass.turn) = (0, 0, runnable.turn());
            stretch = (stretch * 2).min(LONGEST_STRETCH);
            if shards.all().len() > 1 {
                let now = runnable.read_clock();
                let waited = now.nanos_since(*last_look.get_or_insert(now));
                if waited >= LOOK_NANOS {
                    (from, last_look) = (self.thief.look(runnable, own, now, false), Some(now));
                }
                if waited >= 2 * LOOK_NANOS || from.is_some() {
                    stretch = 1;
                }
            }
        }
        pass.end();
    }

    fn is_eager(&self, scheduler: &Scheduler) -> bool {
        self.rounds == 0 || scheduler.ready.shards.linger == 0
    }

    /// Returns the shard to begin a pass from.
    fn search<'a>(
        &mut self,
        scheduler: &'a Scheduler,
        own: &'a Shard,
        give_way: &mut dyn FnMut(bool) -> bool,
    ) -> Option<&'a Shard> {
        let shards = &scheduler.ready.shards;
        let has_own_work = || own.length() > 0 || scheduler.ready.has(bits::SURE_WORK);
        let mut rounds = if self.naps > 0 { 1 } else { self.rounds };
        self.thief.saw_progress = false;
        loop {
            if has_own_work() || scheduler.has_due_deadline() {
                return Some(own);
            }
            if shards.all().len() > 1 {
                let (now, is_eager) = (scheduler.read_clock(), self.is_eager(scheduler));
                if let Some(victim) = self.thief.look(scheduler, own, now, is_eager) {
                    return Some(victim);
                }
            }
            // Once it has stopped, nothing else would end a long search.
            if rounds == 0 || scheduler.ready.sleepers.is_shutting_down() {
                return None;
            }
            // A round that goes on asking a device is not counted: the platform limits those.
            if (0..POLLS_A_ROUND).all(|_| self.poll_devices(scheduler) && !has_own_work()) {
                continue;
            }
            // With nobody asleep there is no wake-up to save, and so nothing shared to write.
            if !self.is_counted && scheduler.ready.sleepers.are_any() && !has_own_work() {
                self.count_as_searching(&mut scheduler.ready.lock());
            }
            if has_own_work() || scheduler.spin_until(shards.linger, has_own_work) {
                return Some(own);
            }
            // Spinning is no use if the poster is waiting for this very CPU.
            rounds = if rounds > 1 && give_way(self.thief.saw_progress) { rounds - 1 } else { 0 };
        }
    }

    /// A driver may block, as a handler may. So the worker first stops counting as one that is about
    /// to find new work.
    fn poll_devices(&mut self, scheduler: &Scheduler) -> bool {
        let Some(platform) = scheduler.platform() else { return false };
        insist(|| platform.poll_devices(&mut || self.get_help(scheduler))) == Some(true)
    }

    /// Like [`Scheduler::prepare_to_sleep`], but it may nap beside another worker's tokens.
    fn prepare_to_sleep(&mut self, scheduler: &Scheduler, own: &Shard) -> Status {
        let may_nap = !self.is_eager(scheduler) && scheduler.ready.shards.all().len() > 1;
        let nap_end = may_nap.then(|| scheduler.read_clock().plus_nanos(NAP_NANOS));
        let deadlines = scheduler.lock_deadlines_to_sleep();
        let mut ready = deadlines.nest(&scheduler.ready);
        let (mut is_busy, mut must_watch) = (scheduler.ready.has(bits::SURE_WORK), false);
        ready.strike_off_empty_lanes(|shard| {
            must_watch = true;
            is_busy |= !may_nap || shard.number == own.number || !shard.is_attended();
        });
        if is_busy {
            return Status::Busy;
        }
        if core::mem::take(&mut self.is_counted) {
            ready.end_search();
        }
        if ready.activity.shutdown.has_stopped() {
            return Status::Stopped;
        }
        let would_watch = must_watch || self.thief.saw_progress && self.naps < MOST_NAPS;
        let nap_end = nap_end.filter(|_| would_watch && !ready.has_lookout());
        self.naps = if nap_end.is_some() { self.naps.saturating_add(1) } else { 0 };
        if nap_end.is_some() {
            ready.set_lookout(true);
        }
        ready.add_sleeper();
        Status::idle_until(deadlines.tell_earliest().min(nap_end.unwrap_or(Instant::MAX)))
    }
}
