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
use postlude_std::backend::{give_way, now, spins_in};

const DEFAULT_SPIN: Duration = Duration::from_micros(100);
/// A nap is this fraction of the time waited so far, which bounds the delay that it adds.
const NAP_DIVISOR: u32 = 8;
const LONGEST_NAP: Duration = Duration::from_millis(1);
const IDLE_SPINS: u32 = 64;
const LEASE_NANOS: u64 = 6_000;

/// The thread reads it without pause, so it shares its cache lines with nothing.
#[repr(align(128))]
pub(crate) struct Pace {
    pub thread: OnceLock<Thread>,
    /// Something has happened that the thread has not looked at.
    news: AtomicBool,
    spin_nanos: AtomicU64,
    /// When something last happened, in nanoseconds.
    last_news: AtomicU64,
    /// When the thread is to take over from a worker.
    lease_end: AtomicU64,
}

impl Pace {
    pub fn new() -> Self {
        let (thread, news, spin_nanos, lease_end) = Default::default();
        let pace = Self { thread, news, spin_nanos, last_news: now().as_nanos().into(), lease_end };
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

    /// For a worker. Returns whether it is still the time to spin.
    pub fn take_lease(&self, time: Instant) -> bool {
        let (is_spinning, time) = (self.is_spinning(time), time.as_nanos());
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
        if self.is_spinning(time) {
            // With nothing to query, it stays off the lock that the next submission needs, and
            // offers its CPU to the worker that it may just have posted to.
            if !must_return || self.is_leased(time) {
                let spins = (0..IDLE_SPINS).take_while(|_| !self.news.load(Relaxed));
                spins.for_each(|_| std::hint::spin_loop());
                give_way();
            }
        } else if must_return {
            let waited = Duration::from_nanos(self.nanos_waited(time));
            thread::park_timeout((waited / NAP_DIVISOR).min(LONGEST_NAP));
        } else if !self.news.load(SeqCst) {
            thread::park();
        }
    }

    fn is_spinning(&self, time: Instant) -> bool {
        self.nanos_waited(time) < self.spin_nanos.load(Relaxed)
    }

    fn nanos_waited(&self, time: Instant) -> u64 {
        time.as_nanos().saturating_sub(self.last_news.load(Relaxed))
    }
}
