//! The checksum that every contender's handlers feed.
//!
//! It is static, so that no contender pays to capture it, and each thread writes to a cache line
//! of its own, so that it adds no contention. Samples therefore run one at a time.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

/// How long to wait for work that should long have finished.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The 16 bytes that most scenarios send.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub sequence: u64,
    value: u64,
}

impl Message {
    #[inline]
    pub fn new(sequence: u64) -> Self {
        let value = sequence.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { sequence, value }
    }

    /// Not linear in `sequence`, so that repeats cannot make up for losses.
    #[inline]
    fn digest(self) -> u64 {
        self.value.rotate_left(29) ^ self.sequence
    }
}

#[repr(align(128))]
struct Lane {
    count: AtomicU64,
    sum: AtomicU64,
}

static LANES: [Lane; 32] =
    [const { Lane { count: AtomicU64::new(0), sum: AtomicU64::new(0) } }; 32];
static LANES_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// The sequence numbers that have been posted.
fn expected() -> MutexGuard<'static, Vec<Range<u64>>> {
    static EXPECTED: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());
    EXPECTED.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static LANE: Cell<Option<&'static Lane>> = const { Cell::new(None) };
}

#[cold]
fn take_lane() -> &'static Lane {
    let lane = &LANES[LANES_TAKEN.fetch_add(1, Relaxed)];
    LANE.set(Some(lane));
    lane
}

/// Starts a sample. The threads of the one before have ended.
pub fn reset() {
    expected().clear();
    LANES_TAKEN.store(0, Relaxed);
    for lane in &LANES {
        lane.count.store(0, Relaxed);
        lane.sum.store(0, Relaxed);
    }
}

/// Notes that these messages were posted.
pub fn expect(sequences: Range<u64>) {
    expected().push(sequences);
}

/// Notes that `message` was handled.
#[inline]
pub fn record(message: Message) {
    let Lane { count, sum } = LANE.get().unwrap_or_else(take_lane);
    sum.store(sum.load(Relaxed).wrapping_add(message.digest()), Relaxed);
    count.store(count.load(Relaxed) + 1, Release);
}

/// How many messages have been recorded.
pub fn count() -> u64 {
    LANES.iter().map(|lane| lane.count.load(Acquire)).sum()
}

fn expected_count() -> u64 {
    expected().iter().map(|range| range.end - range.start).sum()
}

/// Waits for `times` records of each message posted, asleep so as to leave the CPUs to others.
pub fn wait(times: u64) -> Result<()> {
    let messages = expected_count() * times;
    let start = Instant::now();
    while count() < messages {
        if start.elapsed() > PATIENCE {
            return Err(format!("only {} of {messages} messages arrived", count()).into());
        }
        thread::sleep(Duration::from_micros(20));
    }
    Ok(())
}

/// Checks that each message posted was recorded `times` times, and nothing else.
pub fn verify(times: u64) -> Result<()> {
    let sequences = expected().clone().into_iter().flatten();
    let digests = sequences.map(|sequence| Message::new(sequence).digest());
    let sum = digests.fold(0, u64::wrapping_add);
    let expected = (expected_count() * times, sum.wrapping_mul(times));
    let sums = LANES.iter().map(|lane| lane.sum.load(Relaxed));
    let found = (count(), sums.fold(0, u64::wrapping_add));
    if found != expected {
        return Err(format!("count and checksum are {found:?}, not {expected:?}").into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(sequences: &[u64]) -> bool {
        reset();
        thread::scope(|scope| {
            for part in sequences.chunks(2) {
                scope.spawn(move || part.iter().map(|&n| Message::new(n)).for_each(record));
            }
        });
        expect(0..5);
        verify(1).is_ok()
    }

    #[test]
    fn only_each_message_once_passes_the_check() {
        assert!(passes(&[3, 0, 4, 1, 2]));
        assert!(!passes(&[1, 2, 3, 4]), "one was lost");
        assert!(!passes(&[0, 0, 1, 2, 3, 4]), "one was repeated");
        assert!(!passes(&[0, 2, 2, 2, 4]), "repeats hid losses");
    }
}
