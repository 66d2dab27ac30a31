//! Measures how long messages wait, without reading the clock for each.
//!
//! Now and then a post leaves a *mark*: its position and the time. The turn that reaches a mark
//! knows that message's wait exactly, and a reader knows that every message up to a mark has waited
//! at least since then. Marks are kept half a backlog apart, so that both figures keep up with one
//! that grows. In a burst they run out, and on a host the front ones then make way for more, since
//! the waits that matter are the long ones at the back.

use super::build::keep;
use super::header::{Header, Locked, MailboxGuard};
use super::scheduler::Scheduler;
use crate::features::{FIGURES, HOST, IfFigures};
use crate::storage::Packed;
use crate::storage::counted::Borrowed;
use crate::storage::hook::OnDemand;
use crate::sync::Count;
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::Relaxed;
use crate::time::Instant;

/// The fewest messages from one mark to the next.
const CLOSEST: usize = 4;
const MARKS: usize = if HOST { 4 } else { 2 };
/// How many posts go by between samples that are close. On a host it doubles each time.
const FEWEST_SKIPPED: u8 = if HOST { 1 } else { 15 };
/// Samples closer than this, in units of 1,024 ns, are made rarer.
const BUSY_GAP: u32 = if HOST { 50 } else { 50_000 };
/// After a wait this long, a host samples the very next post, or the figure could outlive its
/// backlog by 255 posts.
const LONG_WAIT_NANOS: u64 = 1_000_000;

/// There is nothing to sample with until some dispatcher has a clock.
static SAMPLING: OnDemand<Code> = OnDemand::new();
static CODE: Code = Code { mark_next_post, note_wait, note_call };

struct Code {
    mark_next_post: fn(MailboxGuard<'_>) -> MailboxGuard<'_>,
    note_wait: fn(Borrowed<'_, Header>, &Scheduler, Count),
    note_call: fn(Borrowed<'_, Header>, &Scheduler, Instant),
}

#[inline(always)]
pub(super) fn is_linked() -> bool {
    FIGURES && SAMPLING.get(&CODE).is_some()
}

#[cfg(feature = "platform")]
#[inline]
pub(super) fn link() {
    if FIGURES {
        SAMPLING.link(&CODE);
    }
}

/// For the token's holder, who is about to take the marked message at `position`.
#[inline(always)]
pub(super) fn end_wait(header: Borrowed<'_, Header>, scheduler: &Scheduler, position: Count) {
    if let Some(code) = SAMPLING.get(&CODE) {
        (code.note_wait)(header, scheduler, position);
    }
}

/// Books a call that has just ended.
#[inline(always)]
pub(super) fn end_call(header: Borrowed<'_, Header>, scheduler: &Scheduler, start: Instant) {
    if let Some(code) = SAMPLING.get(&CODE) {
        (code.note_call)(header, scheduler, start);
    }
}

#[cold]
fn note_call(header: Borrowed<'_, Header>, scheduler: &Scheduler, start: Instant) {
    let nanos = scheduler.read_clock().nanos_since(start);
    header.lock().totals.note_call(nanos);
}

#[cold]
fn note_wait(header: Borrowed<'_, Header>, scheduler: &Scheduler, position: Count) {
    let now = scheduler.read_clock();
    let wait = header.lock_to_run().note_wait(position, now);
    if let Some(wait) = wait {
        scheduler.note_last_wait(wait, now);
    }
}

/// When a wait was last sampled, in wrapping units of 1,024 ns.
pub(super) struct SampleClock(IfFigures<AtomicU32>);

impl SampleClock {
    const_fn! {
        pub(super) const fn new() -> Self {
            Self(optional!(FIGURES, AtomicU32::new(0)))
        }
    }

    /// Two at once may both get the same time, which costs a sample at most.
    #[inline(always)]
    fn replace(&self, now: u32) -> u32 {
        let before = self.0.load(Relaxed);
        self.0.store(now, Relaxed);
        before
    }
}

/// How many posts to let by before the next sample.
#[derive(Clone, Copy)]
pub(super) struct Countdown(u8);

impl Countdown {
    pub(super) const NEW: Self = Self(0);
}

#[derive(Clone, Copy)]
pub(super) struct Sampler {
    /// The marks of messages that wait, oldest first.
    times: [Packed<Instant>; MARKS],
    positions: [Count; MARKS],
    marks: u8,
    /// What the countdown starts from.
    skipped: u8,
    /// With no mark to go by, a reading notes the newest message and the time, for the next
    /// reading. That is not when it was posted, so it is never taken for a mark.
    seen_position: Count,
    /// That time, plus one nanosecond. Zero is none.
    seen_time: Packed<u64>,
    last_wait_nanos: Packed<u64>,
}

impl Sampler {
    pub(super) const NEW: Self = Self {
        times: [Packed(Instant::ZERO); MARKS],
        positions: [0; MARKS],
        marks: 0,
        skipped: 0,
        seen_position: 0,
        seen_time: Packed(0),
        last_wait_nanos: Packed(0),
    };

    pub(super) fn forget_last_wait(&mut self) {
        self.last_wait_nanos = Packed(0);
    }

    pub(super) fn last_wait_nanos(&self) -> u64 {
        self.last_wait_nanos.get()
    }

    /// The position of the oldest mark.
    #[inline(always)]
    pub(super) fn next_mark(&self) -> Option<Count> {
        (self.marks > 0).then_some(self.positions[0])
    }

    fn newest_mark(&self) -> Option<Count> {
        self.positions.get(usize::from(self.marks).wrapping_sub(1)).copied()
    }

    #[inline(always)]
    fn remove_mark(&mut self, at: usize) {
        for index in at + 1..MARKS {
            self.times[index - 1] = self.times[index];
            self.positions[index - 1] = self.positions[index];
        }
        self.marks -= 1;
    }
}

impl<'a> Borrowed<'a, Header> {
    /// Locks the mailbox for a post, which now and then is marked with the time.
    #[inline(always)]
    pub(super) fn lock_to_post(self) -> MailboxGuard<'a> {
        self.right_of_way.give();
        let mut mailbox = self.lock();
        if !mailbox.lets_post_by()
            && let Some(code) = SAMPLING.get(&CODE)
        {
            mailbox = (code.mark_next_post)(mailbox);
        }
        mailbox
    }
}

#[cold]
fn mark_next_post(mut mailbox: MailboxGuard<'_>) -> MailboxGuard<'_> {
    // A post that will be refused leaves the sample to the next.
    if mailbox.free_slots() == 0 {
        return mailbox;
    }
    *mailbox.countdown = Countdown(mailbox.sampler.skipped);
    let Some(scheduler) = mailbox.scheduler.as_ref().filter(|_| mailbox.wants_mark()).map(keep)
    else {
        mailbox.allow_interrupts();
        return mailbox;
    };
    let header = mailbox.header();
    drop(mailbox);
    let now = scheduler.read_clock();
    let busy = sampled_lately(&scheduler, now);
    drop(scheduler);

    let mut mailbox = header.lock();
    let doubled = if HOST { mailbox.sampler.skipped.saturating_mul(2) } else { 0 };
    let skipped = if busy { doubled | FEWEST_SKIPPED } else { 0 };
    (mailbox.sampler.skipped, *mailbox.countdown) = (skipped, Countdown(skipped));
    // The lock is kept from here to the post, or another could be given this one's time.
    let tail = mailbox.tail_position();
    let sampler = &mut *mailbox.sampler;
    if HOST && usize::from(sampler.marks) == MARKS {
        // Not the oldest, which a turn may be about to reach.
        sampler.remove_mark(1);
    }
    let index = usize::from(sampler.marks);
    if index < MARKS {
        (sampler.times[index], sampler.positions[index]) = (Packed(now), tail);
        sampler.marks += 1;
        mailbox.publish_next_mark();
    }
    mailbox
}

/// Notes a sample, and returns whether the last one was only just before it, or turns have come
/// thick and fast since.
fn sampled_lately(scheduler: &Scheduler, now: Instant) -> bool {
    let now = (now.as_nanos() >> 10) as u32;
    let before = scheduler.sample_clock().replace(now);
    (now.wrapping_sub(before) as i32).unsigned_abs() < BUSY_GAP.max(scheduler.busy_time())
}

impl Locked<'_> {
    /// Counts a post, unless it is one to sample.
    #[inline(always)]
    pub(super) fn lets_post_by(&mut self) -> bool {
        let Some(Countdown(left)) = self.countdown.get_mut() else { return true };
        left.checked_sub(1).map(|fewer| *left = fewer).is_some()
    }

    /// Whether the message at `position` has the oldest mark.
    #[cfg(not(feature = "host"))]
    #[inline(always)]
    pub(super) fn is_marked(&self, position: Count) -> bool {
        let mark = self.sampler.get().and_then(Sampler::next_mark);
        mark.is_some_and(|mark| is_linked() && mark == position)
    }

    /// For a mailbox whose backlog has been dropped.
    pub(super) fn restart_sampling(&mut self) {
        self.countdown.set(Countdown::NEW);
        if let Some(sampler) = self.sampler.get_mut() {
            (sampler.marks, sampler.skipped, sampler.seen_time) = (0, 0, Packed(0));
        }
        self.publish_next_mark();
    }

    fn wants_mark(&self) -> bool {
        let spacing = (self.depth() / 2).max(CLOSEST);
        let far_enough = |newest| self.tail_position().wrapping_sub(newest) as usize >= spacing;
        (HOST || usize::from(self.sampler.marks) < MARKS)
            && self.sampler.newest_mark().is_none_or(far_enough)
    }

    /// Takes the mark back from a post that was not made after all.
    #[cfg_attr(any(feature = "host", not(feature = "figures")), inline)]
    #[cfg_attr(all(not(feature = "host"), feature = "figures"), inline(never))]
    pub(super) fn withdraw_sample(&mut self) {
        if is_linked() && self.sampler.newest_mark() == Some(self.tail_position()) {
            self.sampler.marks -= 1;
            self.publish_next_mark();
        }
    }

    fn note_wait(&mut self, position: Count, now: Instant) -> Option<u64> {
        let sampler = &mut *self.sampler;
        if sampler.next_mark() != Some(position) {
            return None;
        }
        let wait = now.nanos_since(sampler.times[0].get());
        sampler.remove_mark(0);
        sampler.last_wait_nanos = Packed(wait);
        if HOST && wait >= LONG_WAIT_NANOS {
            *self.countdown = Countdown::NEW;
        }
        // Positions wrap, so one that has been passed must not be kept for long.
        if !self.is_waiting(self.sampler.seen_position) {
            self.sampler.seen_time = Packed(0);
        }
        self.publish_next_mark();
        Some(wait)
    }

    /// How long the oldest message has waited, at least.
    pub(super) fn oldest_wait(&mut self, now: Instant) -> u64 {
        let Sampler { times, seen_position, seen_time, .. } = *self.sampler;
        let since = if seen_time.get() > 0 && self.is_waiting(seen_position) {
            Instant::from_nanos(seen_time.get() - 1)
        } else if self.sampler.next_mark().is_some_and(|mark| self.is_waiting(mark)) {
            times[0].get()
        } else {
            let time = if self.depth() > 0 { now.plus_nanos(1).as_nanos() } else { 0 };
            let newest = self.tail_position().wrapping_sub(1);
            (self.sampler.seen_position, self.sampler.seen_time) = (newest, Packed(time));
            now
        };
        now.nanos_since(since)
    }
}
