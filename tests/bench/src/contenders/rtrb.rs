//! rtrb, a bare ring between two threads that spin. It cannot sleep, wake or take a second
//! producer, so it is no peer: it shows what moving the messages costs.

use std::hint::spin_loop;
use std::thread;

use rtrb::RingBuffer;

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::{CAPACITY, ONE_TO_ONE_FLOOR};
use crate::tally::{self, Message};

pub fn entries() -> Entries {
    vec![(&ONE_TO_ONE_FLOOR, one_to_one)]
}

fn one_to_one(budget: Budget) -> Result<Sample> {
    let (mut producer, mut consumer) = RingBuffer::new(CAPACITY);
    let worker = thread::spawn(move || {
        loop {
            match consumer.pop() {
                Ok(message) => tally::record(message),
                Err(_) if consumer.is_abandoned() => break,
                Err(_) => spin_loop(),
            }
        }
    });
    let sample = budget.time(|| {
        for message in budget.sequences().map(Message::new) {
            while producer.push(message).is_err() {
                spin_loop();
            }
        }
        Ok(())
    });
    drop(producer);
    worker.join().map_err(|_| "the worker panicked")?;
    sample
}
