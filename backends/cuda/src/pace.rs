//! When a device's streams are looked at, and by whom.
//!
//! ```text
//!                    no news for a spell                   nothing is outstanding
//!   the thread spins ───────────────────▶ it naps ────────────────────────────────▶ it sleeps
//!     │          ▲    ◀────────────────────────────────── news ─────────────────────────┘
//!     ▼          │ the worker's lease runs out
//!   an idle worker asks in its place
//! ```
//!
//! A worker promises nothing and hands nothing back: it may go and run a handler at any moment.
//! The thread only keeps out of its way, for a few microseconds from each time that it asks.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, Thread};
use std::time::Duration;

use postlude_core::Instant;
use postlude_std::backend::{give_way, spins_in};

const DEFAULT_SPIN: Duration = Duration::from_micros(100);
/// A nap is this fraction of the time waited so far, which bounds the delay that it adds.
const NAP_DIVISOR: u32 = 8;
const LONGEST_NAP: Duration = Duration::from_millis(1);
const IDLE_SPINS: u32 = 64;
const LEASE_NANOS: u64 = 6_000;

/// The thread reads it without pause, so it shares its cache lines with nothing.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Pace {
    pub thread: OnceLock<Thread>,
    /// Something has happened that the thread has not looked at.
    news: AtomicBool,
    spin_nanos: AtomicU64,
    /// When something last happened, in nanoseconds.
    last_news: AtomicU64,
    /// When a completion was last queued.
    last_listener: AtomicU64,
    /// When the thread is to take over from a worker.
    lease_end: AtomicU64,
}

impl Pace {
    pub fn new() -> Self {
        let pace = Self::default();
        pace.set_spin(DEFAULT_SPIN);
        pace
    }

    pub fn set_spin(&self, spin: Duration) {
        let nanos = spin.as_nanos().try_into().unwrap_or(u64::MAX);
        self.spin_nanos.store(if spins_in(spin) == 0 { 0 } else { nanos }, Relaxed);
    }

    pub fn rouse(&self) {
        self.news.store(true, SeqCst);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    pub fn take_news(&self) -> bool {
        self.news.load(Relaxed) && self.news.swap(false, SeqCst)
    }

    /// Begins a new spell of spinning.
    pub fn note_news(&self, time: Instant) {
        self.last_news.store(time.as_nanos(), Relaxed);
    }

    /// Begins a new spell for a worker.
    pub fn note_listener(&self, time: Instant) {
        self.last_listener.store(time.as_nanos(), Relaxed);
    }

    /// For a worker. Returns whether its spell is still on.
    pub fn take_lease(&self, time: Instant) -> bool {
        let (is_spinning, time) = (self.is_within_spin(&self.last_listener, time), time.as_nanos());
        // Each write costs the worker a cache miss.
        if is_spinning && self.lease_end.load(Relaxed) < time + LEASE_NANOS / 2 {
            self.lease_end.store(time + LEASE_NANOS, Relaxed);
        }
        is_spinning
    }

    pub fn is_leased(&self, time: Instant) -> bool {
        time.as_nanos() < self.lease_end.load(Relaxed)
    }

    /// For the thread, when nothing has happened. Unless it `must_return`, only news ends a sleep.
    pub fn wait(&self, time: Instant, must_return: bool) {
        if self.is_within_spin(&self.last_news, time) {
            // With nothing to query, it stays off the lock that the next submission needs, and
            // offers its CPU to the worker that it may just have posted to.
            if !must_return || self.is_leased(time) {
                let spins = (0..IDLE_SPINS).take_while(|_| !self.news.load(Relaxed));
                spins.for_each(|_| std::hint::spin_loop());
                give_way();
            }
        } else if must_return {
            let waited = Duration::from_nanos(nanos_since(&self.last_news, time));
            thread::park_timeout((waited / NAP_DIVISOR).min(LONGEST_NAP));
        } else if !self.news.load(SeqCst) {
            thread::park();
        }
    }

    fn is_within_spin(&self, start: &AtomicU64, time: Instant) -> bool {
        nanos_since(start, time) < self.spin_nanos.load(Relaxed)
    }
}

fn nanos_since(start: &AtomicU64, time: Instant) -> u64 {
    time.as_nanos().saturating_sub(start.load(Relaxed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_thread_stands_back_while_a_worker_asks_and_a_worker_asks_for_one_spell() {
        let at = |micros| Instant::ZERO + Duration::from_micros(micros);
        let pace = Pace { spin_nanos: 100_000.into(), ..Pace::default() };
        pace.note_listener(at(1000));
        assert!(!pace.is_leased(at(1000)));
        for micros in (1000..1100).step_by(2) {
            pace.note_news(at(micros));
            assert!(pace.take_lease(at(micros)) && pace.is_leased(at(micros + 2)), "at {micros}");
        }
        assert!(!pace.take_lease(at(1100)) && !pace.is_leased(at(1110)));
    }
}
