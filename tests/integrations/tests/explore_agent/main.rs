//! `examples/agent` under many schedules. Only its `main` and its listener are replaced.
#![cfg(target_os = "linux")]

#[path = "../../../../examples/agent/connection.rs"]
mod connection;
#[allow(dead_code, reason = "no other process reads them")]
#[path = "../../../../examples/agent/counters.rs"]
mod counters;
#[path = "../../../../examples/shared/entropy.rs"]
mod entropy;
#[allow(dead_code, reason = "nobody asks for help")]
#[path = "../../../../examples/agent/options.rs"]
mod options;
#[path = "../../../../examples/agent/pipeline.rs"]
mod pipeline;
#[path = "../../../../examples/agent/server.rs"]
mod server;

mod client;
mod faults;
mod listener;
mod scene;
mod serving;
mod stopping;

use std::cell::Cell;
use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

fn print(_: impl Display) -> Result<()> {
    Ok(())
}

thread_local! {
    static HAS_DIED: Cell<bool> = const { Cell::new(false) };
}

/// The server's panic fails the schedule, unless its scene allows that.
fn die(error: &dyn Error) -> ! {
    HAS_DIED.set(true);
    std::panic::resume_unwind(Box::new(format!("the agent exits: {error}")))
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}
