//! Cutting a schedule that fails down to the departures that it needs, and making those short.

use crate::schedule::{Delay, Departure, Script};

/// It stops after replays of this many steps in all. That is not a time, so that a seed's report is
/// the same on every machine.
const MOST_STEPS: u64 = 2_000_000;
/// What making a simulator counts as.
const STEPS_A_REPLAY: u64 = 200;

pub(super) struct Replay {
    pub(super) steps: u64,
    /// The departures that were made, if it failed in the same way.
    pub(super) failing: Option<Script>,
}

pub(super) fn shrink(script: Script, replay: impl FnMut(&Script) -> Replay) -> Script {
    let mut shrinker = Shrinker { script, replay, steps: 0 };
    shrinker.remove_departures();
    shrinker.lessen_departures();
    shrinker.remove_departures();
    shrinker.script
}

struct Shrinker<F> {
    script: Script,
    replay: F,
    steps: u64,
}

impl<F: FnMut(&Script) -> Replay> Shrinker<F> {
    /// Keeps the script as `change` leaves it, if that still fails.
    fn tries(&mut self, change: impl FnOnce(&mut Script)) -> bool {
        if self.steps > MOST_STEPS {
            return false;
        }
        let mut changed = self.script.clone();
        change(&mut changed);
        let Replay { steps, failing } = (self.replay)(&changed);
        self.steps += steps + STEPS_A_REPLAY;
        failing.map(|script| self.script = script).is_some()
    }

    /// Tries without all of them, then without each half, and so on down to single ones.
    fn remove_departures(&mut self) {
        let mut length = self.script.len();
        while length > 0 {
            let (before, mut start) = (self.script.len(), 0);
            while start < self.script.len() {
                let end = self.script.len().min(start + length);
                if !self.tries(|script| drop(script.drain(start..end))) {
                    start = end;
                }
            }
            // One that goes can make an earlier one needless.
            length = if length == 1 { usize::from(self.script.len() < before) } else { length / 2 };
        }
    }

    fn lessen_departures(&mut self) {
        for index in (0..self.script.len()).rev() {
            let lesser: Vec<_> = match self.script.get(index) {
                Some(&(_, Departure::Delay(delay))) => {
                    shorter(delay).into_iter().map(Departure::Delay).collect()
                }
                Some(&(_, Departure::Choice(number))) => {
                    let smaller = [1, number / 4, number / 2, number - 1].into_iter();
                    smaller.filter(|it| (1..number).contains(it)).map(Departure::Choice).collect()
                }
                _ => continue,
            };
            lesser.into_iter().any(|lesser| self.tries(|script| script[index].1 = lesser));
        }
    }
}

/// Delays that say less than `delay`, from the least.
fn shorter(delay: Delay) -> Vec<Delay> {
    let below = |most| [1, 2, 3, 4, 6, 8, 16, 32].into_iter().filter(move |&steps| steps < most);
    match delay {
        Delay::Steps(steps) => below(steps).map(Delay::Steps).collect(),
        Delay::Calls(calls) => below(calls).map(Delay::Calls).collect(),
        Delay::Time(time) => {
            let times = [100, 10, 4, 2].map(|parts| Delay::Time(time / parts));
            below(u32::MAX).map(Delay::Steps).chain(times).collect()
        }
    }
}
