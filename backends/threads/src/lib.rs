//! A pool of named worker threads that all serve one dispatcher.

mod builder;
mod dormitory;
mod pool;
mod worker;

pub use builder::{BuildError, Builder};
pub use pool::ThreadPool;
