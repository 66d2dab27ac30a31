//! With thousands of timers armed, cancel one, add one and reset one. All deadlines are random.

use std::time::Duration;

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample, Scenario};
use crate::tally::{self, Message};

/// Every step is on the same timer.
static TIMERS_1000: Scenario = Scenario::new("timers-1000");
static TIMERS_100000: Scenario = Scenario::new("timers-100000");
/// The steps are on timers chosen at random from all that are armed, which no cache holds.
static COLD_TIMERS_1000: Scenario = Scenario::new("cold-timers-1000");
static COLD_TIMERS_100000: Scenario = Scenario::new("cold-timers-100000");

/// Armed timers, by index. The changes say whether the timer was still waiting.
pub trait Timers: Sized {
    /// Arms a timer for each delay, and lends them to `then`.
    fn arm(delays: Vec<Duration>, then: impl FnOnce(&mut Self) -> Result<Sample>)
    -> Result<Sample>;

    /// Cancels a timer, and adds a new one in its place.
    fn replace(&mut self, index: usize, delay: Duration) -> Result<bool>;

    fn reset(&mut self, index: usize, delay: Duration) -> Result<bool>;
}

pub fn entries<T: Timers>() -> Entries {
    vec![
        (&TIMERS_1000, sample::<T, 1000, false>),
        (&TIMERS_100000, sample::<T, 100_000, false>),
        (&COLD_TIMERS_1000, sample::<T, 1000, true>),
        (&COLD_TIMERS_100000, sample::<T, 100_000, true>),
    ]
}

/// For a contender that takes too long to arm 100,000.
pub fn small_entries<T: Timers>() -> Entries {
    vec![(&TIMERS_1000, sample::<T, 1000, false>), (&COLD_TIMERS_1000, sample::<T, 1000, true>)]
}

fn sample<T: Timers, const ARMED: usize, const COLD: bool>(budget: Budget) -> Result<Sample> {
    let (mut choices, mut delays) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(2));
    let mut delay = move || Duration::from_micros(delays.u64(3_600_000_000..7_200_000_000));
    let mut choose = || if COLD { choices.usize(..ARMED) } else { 0 };
    T::arm((0..ARMED).map(|_| delay()).collect(), |timers| {
        budget.time(|| {
            for sequence in budget.sequences() {
                if !(timers.replace(choose(), delay())? && timers.reset(choose(), delay())?) {
                    return Err("a timer was not waiting".into());
                }
                tally::record(Message::new(sequence));
            }
            Ok(())
        })
    })
}
