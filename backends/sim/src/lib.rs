//! A runtime for unit tests: no threads, no statics and no sleeps.
//!
//! [`Sim::new`] runs a test in one plain order. An [`Explorer`] runs it in many.
#![cfg_attr(postlude_docs, feature(doc_cfg))]

mod clock;
#[cfg(all(feature = "epoll", target_os = "linux"))]
mod descriptors;
#[cfg(not(all(feature = "epoll", target_os = "linux")))]
#[path = "no_descriptors.rs"]
mod descriptors;
mod explore;
mod outside;
mod pool;
mod schedule;
mod sim;
#[allow(unsafe_code)]
mod stream;
mod world;

pub use clock::Clock;
#[cfg(all(feature = "epoll", target_os = "linux"))]
pub use descriptors::SignalSender;
pub use explore::{Counterexample, Explorer};
pub use pool::SimThreadPool;
pub use schedule::Fault;
pub use sim::Sim;
pub use stream::SimStream;
