//! Models of the code that ships, run by loom through every interleaving and every outcome that
//! the memory model allows, up to a number of preemptions. `.ci/loom` runs them on both builds.
//! Those that free storage, have two runners asleep, or use streams are for the multicore build
//! alone.
//!
//! Besides what a model asserts, loom fails it for a data race, a leaked block, or a thread that
//! is left asleep.
#![cfg(loom)]

#[cfg(feature = "host")]
mod batching;
mod building;
#[cfg(feature = "host")]
mod claims;
mod completions;
#[cfg(feature = "host")]
mod credits;
#[cfg(feature = "host")]
mod direct;
mod futures;
mod holds;
#[cfg(feature = "host")]
mod idleness;
mod joins;
mod life;
#[cfg(feature = "host")]
mod limits;
mod pools;
mod posting;
#[cfg(feature = "host")]
mod priorities;
mod removal;
mod requests;
mod rig;
mod second;
mod shutdown;
mod sleeping;
mod sources;
mod statics;
#[cfg(feature = "host")]
mod stealing;
#[cfg(feature = "host")]
mod streams;
mod topics;
mod waiting;
