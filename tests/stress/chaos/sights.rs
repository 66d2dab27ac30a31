//! What a run must have seen, or its books would balance for want of entries.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! sights {
    ($($sight:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Sight { $($sight),* }

        const ALL: &[Sight] = &[$(Sight::$sight),*];
    };
}

sights![
    AnswerInTime,
    Timeout,
    Withdrawal,
    AllParts,
    FirstPart,
    Output,
    Cancellation,
    FutureCutShort,
    Room,
    ExactMisses,
    RefusedPublisher,
    DropOut,
    HeldSecond,
];

static COUNTS: [AtomicU64; ALL.len()] = [const { AtomicU64::new(0) }; ALL.len()];

impl Sight {
    pub fn note(self) {
        COUNTS[self as usize].fetch_add(1, Relaxed);
    }
}

pub fn forget() {
    COUNTS.iter().for_each(|count| count.store(0, Relaxed));
}

pub fn counts() -> Vec<(Sight, u64)> {
    ALL.iter().map(|&sight| (sight, COUNTS[sight as usize].load(Relaxed))).collect()
}

pub fn missing() -> Vec<Sight> {
    counts().into_iter().filter_map(|(sight, count)| (count == 0).then_some(sight)).collect()
}
