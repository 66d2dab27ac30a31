//! rayon's thread pool, with a spawned closure for each message. Its queue is unbounded.

use std::sync::mpsc;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::workers::{self, Job, Runtime, Workers};
use crate::scenarios::*;
use crate::tally::{self, Message};

pub fn entries() -> Entries {
    let own: Entries = vec![(&ROUND_TRIP, round_trip)];
    [own, workers::entries::<Rayon>()].concat()
}

struct Rayon {
    pool: ThreadPool,
    // Dropped after the pool, which stops its threads but does not wait for them.
    _exits: Exits,
}

struct Exits(std::sync::Mutex<mpsc::Receiver<()>>, usize);

impl Drop for Exits {
    fn drop(&mut self) {
        if let Ok(exits) = self.0.get_mut() {
            exits.iter().take(self.1).for_each(drop);
        }
    }
}

impl Rayon {
    fn new(workers: usize) -> Result<Self> {
        let (exit, exits) = mpsc::channel();
        let builder = ThreadPoolBuilder::new().num_threads(workers);
        let pool = builder.exit_handler(move |_| _ = exit.send(())).build()?;
        let _exits = Exits(exits.into(), workers);
        Ok(Self { pool, _exits })
    }
}

impl Runtime for Rayon {
    type Workers<J: Job> = Self;
}

impl<J: Job> Workers<J> for Rayon {
    fn start(workers: usize) -> Result<Self> {
        Self::new(workers)
    }

    #[inline]
    fn post(&self, message: Message) -> Result<()> {
        self.pool.spawn(move || J::run(message));
        Ok(())
    }
}

fn round_trip(budget: Budget) -> Result<Sample> {
    let rayon = Rayon::new(1)?;
    budget.time(|| {
        for message in budget.sequences().map(Message::new) {
            tally::record(rayon.pool.install(move || message));
        }
        Ok(())
    })
}
