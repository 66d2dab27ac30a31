//! What a runner must know between calls about deadlines and events, with no lock.
//!
//! While there is a deadline, runners read the clock and compare it with the earliest, which is
//! published here. They take the deadlines' lock only once that has come.
//!
//! An event that only the OS knows of, such as a descriptor's readiness, interrupts nobody. So the
//! platform is asked for those before a timeout can overtake one, and between calls that one would
//! outrank.

use crate::kernel::expiry::{Deadlines, DeadlinesGuard};
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::options::Priority;
use crate::sync::CacheLine;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::lock::Guard;
use crate::sync::primitives::portable::AtomicU64;
use crate::sync::primitives::spin_loop;
use crate::time::Instant;
use crate::unwind::insist;

/// The least time from one look for events to the next, between calls.
const EVENT_GAP_NANOS: u64 = 50_000;
/// The most, since a look may be slow only because its thread was pre-empted.
const LONGEST_GAP_NANOS: u64 = 1_000_000;
/// How many spins go by between readings of the clock.
const SPINS_UNCHECKED: u32 = 256;

/// All but the last two fields are changed under the deadlines' lock.
#[repr(C)]
pub(crate) struct Outlook {
    /// The summary's bit for each lane that has had a deadline since there was last none,
    /// `SERVICE` for a limit, and `EVERY_TURN`.
    timed: AtomicU8,
    /// The bit for each lane that has had flags which the platform raises.
    polled: AtomicU8,
    /// No deadline is before this. It is inverted, so that zero is never.
    earliest: AtomicU64,
    _written_between_calls: CacheLine,
    next_look_for_events: AtomicU64,
    /// The same, if the last look was slow, or else zero.
    next_look_for_timeouts: AtomicU64,
}

impl Outlook {
    const_fn! {
        pub(in crate::kernel) const fn new() -> Self {
            Self {
                timed: AtomicU8::new(0),
                polled: AtomicU8::new(0),
                earliest: AtomicU64::new(0),
                _written_between_calls: CacheLine,
                next_look_for_events: AtomicU64::new(0),
                next_look_for_timeouts: AtomicU64::new(0),
            }
        }
    }

    #[inline(always)]
    pub(in crate::kernel) fn add_rank(&self, rank: u8) {
        let timed = self.timed.load(Relaxed);
        if timed & rank != rank {
            self.timed.store(timed | rank, Relaxed);
        }
    }

    /// Call it when the earliest deadline has come nearer, when those that had come have been
    /// served, and when a runner is told how long it may sleep.
    #[inline]
    pub(in crate::kernel) fn publish(&self, deadlines: &Deadlines) {
        if !deadlines.has_any() {
            self.timed.store(0, Relaxed);
        }
        // A runner that finds nothing due here must see what the limit that has just passed did.
        self.earliest.store(!deadlines.earliest().as_nanos(), Release);
    }

    /// Whether the runners are to look at the deadlines by `at` in any case, if only for one that has
    /// been cancelled. So a stream of timeouts that never fire wakes nobody.
    #[inline(always)]
    pub(in crate::kernel) fn covers(&self, at: Instant) -> bool {
        self.is_due(at)
    }

    #[inline(always)]
    pub(in crate::kernel) fn may_have_deadline(&self) -> bool {
        self.timed.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn is_due(&self, now: Instant) -> bool {
        !self.earliest.load(Acquire) <= now.as_nanos()
    }

    /// Whether a limit, or a timer that outranks `lane`, may be armed.
    #[inline]
    pub(super) fn times_above(&self, lane: Priority) -> bool {
        self.timed.load(Relaxed) & bits::outranking(lane) != 0
    }

    /// The same, or any other deadline that no turn may end without a look at.
    #[inline]
    pub(super) fn times_every_turn_of(&self, lane: Priority) -> bool {
        self.timed.load(Relaxed) & (bits::outranking(lane) | bits::EVERY_TURN) != 0
    }

    /// Whether an event may outrank `lane`.
    #[inline(always)]
    pub(super) fn polls_above(&self, lane: Priority) -> bool {
        self.polled.load(Relaxed) & bits::outranking(lane) != 0
    }
}

impl Scheduler {
    /// Notes that the platform raises some flags of this priority.
    pub(in crate::kernel) fn expect_events(&self, lane: Priority) {
        let deadlines = Guard::new(self);
        let polled = self.outlook.polled.load(Relaxed);
        if polled & bits::lane(lane) == 0 {
            self.outlook.polled.store(polled | bits::lane(lane), Relaxed);
            // The turns that are under way look up after their current calls.
            deadlines.nest(&self.ready).raise(bits::UNWATCHED);
        }
    }

    /// Serves the deadlines that have come by `now`, and whatever else the summary asks for.
    #[inline]
    pub(super) fn serve_if_due(&self, now: Instant) {
        if self.outlook.is_due(now) || self.ready.has(bits::SERVICE | bits::SWEEP) {
            self.serve(now);
        }
    }

    #[inline(never)]
    fn serve(&self, now: Instant) {
        if self.outlook.polled.load(Relaxed) != 0 && self.outlook.is_due(now) {
            // Or a tick that comes more often than a look takes would leave no time for calls.
            let has_limit = self.outlook.timed.load(Relaxed) & bits::SERVICE != 0
                || self.ready.has(bits::SERVICE | bits::SWEEP);
            if !has_limit && now.as_nanos() < self.outlook.next_look_for_timeouts.load(Relaxed) {
                return;
            }
            self.poll_events(now);
        }
        self.serve_deadlines_by(now);
    }

    /// Asks the platform for events, unless it has been asked lately.
    pub(super) fn poll_events_now_and_then(&self, now: Instant) {
        if now.as_nanos() >= self.outlook.next_look_for_events.load(Relaxed) {
            self.poll_events(now);
        }
    }

    pub(super) fn poll_events(&self, start: Instant) {
        let Some(platform) = self.platform() else { return };
        insist(|| platform.poll_events());
        // However many events are ready, calls get their share of the time.
        let end = self.read_clock();
        let gap = end.nanos_since(start).clamp(EVENT_GAP_NANOS, LONGEST_GAP_NANOS);
        let next = end.plus_nanos(gap).as_nanos();
        let for_timeouts = if gap > EVENT_GAP_NANOS { next } else { 0 };
        self.outlook.next_look_for_events.store(next, Relaxed);
        self.outlook.next_look_for_timeouts.store(for_timeouts, Relaxed);
    }

    /// Whether a deadline may have come. It reads the clock only if there is one.
    #[inline]
    pub(super) fn has_due_deadline(&self) -> bool {
        self.may_have_deadline() && self.outlook.is_due(self.read_clock())
    }

    /// Spins until `done` or a deadline has come, at most `spins` times, and returns whether either
    /// has.
    #[inline]
    pub(super) fn spin_until(&self, spins: u32, mut done: impl FnMut() -> bool) -> bool {
        (1..=spins).any(|spin| {
            spin_loop();
            done() || spin.is_multiple_of(SPINS_UNCHECKED) && self.has_due_deadline()
        })
    }

    /// If the last timer has been cancelled, this stops runners reading the clock for it.
    pub(in crate::kernel) fn lock_deadlines_to_sleep(&self) -> DeadlinesGuard<'_> {
        let deadlines = Guard::new(self);
        if self.ready.has(bits::UNWATCHED) && !deadlines.has_any() {
            self.outlook.publish(&deadlines);
            deadlines.nest(&self.ready).lower(bits::UNWATCHED | bits::UNTOLD);
        }
        deadlines
    }
}
