//! Threads feed records to a pipeline of batching handlers, which runs from an event loop to a pool
//! and back. Somebody asks for shutdown in the middle of it, and then every record must be
//! accounted for. That is one round; rounds go on until enough messages have been handled.
//!
//! `POSTLUDE_MESSAGES` sets how many, and `POSTLUDE_SEED` the first round's seed. A failure names
//! its round's seed, which repeats the plan; the OS has a say in the rest.
//!
//! ```sh
//! POSTLUDE_MESSAGES=100000000 cargo test --release -p postlude-stress --test pipeline -- --nocapture
//! ```
#![cfg(target_os = "linux")]

mod audit;
mod hosts;
mod plan;
mod producer;
mod record;
mod round;
#[path = "../setting.rs"]
mod setting;
mod stage;

use std::panic;
use std::time::Instant;

use audit::Tally;
use plan::Plan;
use postlude::EventLoop;
use postlude::epoll::LoopThread;
use setting::setting;

const MESSAGES: u64 = 500_000;

#[test]
fn the_books_balance_across_a_loop_and_a_pool() {
    let messages = setting("POSTLUDE_MESSAGES", MESSAGES);
    let (start, mut seed, mut tally) =
        (Instant::now(), setting("POSTLUDE_SEED", 1), Tally::default());
    while tally.handled < messages {
        let plan = Plan::new(seed);
        let play =
            if plan.loop_has_thread { round::play::<LoopThread> } else { round::play::<EventLoop> };
        tally += panic::catch_unwind(|| play(&plan))
            .unwrap_or_else(|_| panic!("the round with POSTLUDE_SEED={seed} failed: {plan:?}"));
        seed = seed.wrapping_add(1);
    }
    println!("{tally:?}, {:.1?}", start.elapsed());
    let Tally { clean_rounds, lost, overdue, retries, acknowledged, .. } = tally;
    let saw_everything = ![clean_rounds, lost, overdue, retries, acknowledged].contains(&0);
    assert!(saw_everything || messages < MESSAGES, "some of the books were never put to the test");
}
