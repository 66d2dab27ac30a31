//! A pool of named worker threads that all serve one dispatcher.

mod builder;
mod pool;
mod sleepers;
#[allow(unsafe_code)]
mod stream;
mod worker;

pub use builder::{BuildError, Builder};
pub use pool::ThreadPool;
pub use stream::ThreadStream;
