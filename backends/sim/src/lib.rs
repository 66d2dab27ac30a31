//! A runtime for unit tests: no threads, no statics and no sleeps.

mod clock;
mod sim;
#[allow(unsafe_code)]
mod stream;

pub use clock::Clock;
pub use sim::Sim;
pub use stream::SimStream;
