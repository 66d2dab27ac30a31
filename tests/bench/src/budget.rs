//! How long a sample lasts, and the timing of it.
//!
//! New threads often share one CPU until the scheduler spreads them, which takes tens of
//! milliseconds and can cost a spinning peer 20x. So a sample is one unbroken stream of
//! operations, and the clock starts part of the way in.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::case::Sample;
use crate::{Result, tally};

pub const WARM_UP: Duration = Duration::from_millis(25);

#[repr(align(128))]
struct Flag(AtomicBool);

static TIME_IS_UP: Flag = Flag(AtomicBool::new(false));

#[derive(Clone, Copy)]
pub enum Budget {
    /// As many operations as fit in the warm-up and this time after it.
    Time(Duration),
    /// This many operations, all timed.
    Operations(u64),
}

impl Budget {
    /// For scenarios that count their operations: `usual`, unless the user chose a number.
    pub fn operations_or(self, usual: u64) -> u64 {
        match self {
            Self::Time(_) => usual,
            Self::Operations(operations) => operations,
        }
    }

    /// Counts from zero until the budget is spent, and then tells the tally what to expect.
    pub fn sequences(self) -> Sequences {
        self.share_of(1)
    }

    /// The same, for one of several producers.
    pub fn share_of(self, producers: u64) -> Sequences {
        let end = self.operations_or(u64::MAX).div_ceil(producers);
        Sequences { next: 0, end }
    }

    /// Times `post` and the handling of all that it posted, and checks the tally.
    pub fn time(self, post: impl FnOnce() -> Result<()>) -> Result<Sample> {
        self.time_fan_out(1, post)
    }

    /// The same, where each message is recorded `times` times.
    pub fn time_fan_out(self, times: u64, post: impl FnOnce() -> Result<()>) -> Result<Sample> {
        let (finished, finish) = mpsc::channel::<()>();
        let referee = thread::spawn(move || {
            let Self::Time(time) = self else { return None };
            let lasts = |time| finish.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            let mark = lasts(WARM_UP).then(|| (Instant::now(), tally::count()));
            TIME_IS_UP.0.store(lasts(time), Relaxed);
            mark
        });

        let start = Instant::now();
        let outcome = post().and_then(|()| tally::wait(times));
        let end = Instant::now();
        drop(finished);
        let mark = referee.join().map_err(|_| "the referee panicked")?;
        TIME_IS_UP.0.store(false, Relaxed);
        outcome?;
        tally::verify(times)?;

        let (start, early) = mark.unwrap_or((start, 0));
        let operations = (tally::count() - early).div_ceil(times).max(1);
        Ok(Sample::per_operation(end - start, operations))
    }
}

pub struct Sequences {
    next: u64,
    end: u64,
}

impl Sequences {
    /// Calls `post` for up to `length` numbers, and says whether there were any.
    #[inline]
    pub fn batch(
        &mut self,
        length: usize,
        mut post: impl FnMut(u64) -> Result<()>,
    ) -> Result<bool> {
        let first = self.next;
        if self.is_spent() {
            return Ok(false);
        }
        self.next = self.end.min(first + length as u64);
        (first..self.next).try_for_each(&mut post)?;
        Ok(true)
    }

    #[inline]
    fn is_spent(&mut self) -> bool {
        let spent = self.next == self.end || TIME_IS_UP.0.load(Relaxed);
        if spent {
            tally::expect(0..self.next);
            (self.next, self.end) = (0, 0);
        }
        spent
    }
}

impl Iterator for Sequences {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        if self.is_spent() {
            return None;
        }
        self.next += 1;
        Some(self.next - 1)
    }
}
