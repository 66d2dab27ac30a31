//! A runtime for unit tests: no threads, no statics and no sleeps.

mod clock;
mod sim;

pub use clock::Clock;
pub use sim::Sim;
