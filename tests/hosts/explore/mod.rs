//! The simulator that explores.

mod bugs;
#[cfg(target_os = "linux")]
mod descriptors;
mod faults;
mod guarantees;
mod orders;
mod planted;
mod pools;
mod reports;

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use postlude::Sim;
use postlude::sim::Explorer;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// What handlers on any runtime have done, in order.
#[derive(Clone)]
struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Every result that `test` gives under `explorer`.
fn outcomes<T: Ord + Clone + Send + 'static>(
    explorer: Explorer,
    test: impl Fn(&Sim) -> Outcome<T> + Send + 'static,
) -> BTreeSet<T> {
    let all = Log::new();
    let seen = all.clone();
    explorer.run(move |sim| test(sim).map(|outcome| seen.push(outcome)));
    all.take().into_iter().collect()
}

/// Every string that `test` logs, a letter at a time, by the end of a second.
fn orders(
    explorer: Explorer,
    test: impl Fn(&Sim, Log<char>) -> Outcome + Send + 'static,
) -> Vec<String> {
    let all = outcomes(explorer, move |sim| {
        let log = Log::new();
        test(sim, log.clone())?;
        sim.advance(ms(1000));
        Ok(String::from_iter(log.take()))
    });
    all.into_iter().collect()
}

fn logging(log: &Log<char>) -> impl Fn(char) + Send + Sync + use<> {
    let log = log.clone();
    move |letter| log.push(letter)
}
