//! The core by itself, on one thread: against reference models, against the rules of order, against
//! misuse from safe code, and against programs that must or must not compile.
//!
//! `cargo test --workspace` runs these on the multicore build, and `.ci/small` on the small one.

// It builds both for itself, so once is enough.
#[cfg(feature = "host")]
mod both_builds;
#[cfg(feature = "sources")]
mod by_ref;
mod compile_fail;
mod features;
#[cfg(feature = "host")]
mod listeners;
#[cfg(feature = "host")]
mod mailbox_layout;
mod misuse;
mod model;
#[cfg(any(feature = "sources", feature = "lifecycle"))]
mod order;
#[cfg(feature = "host")]
mod pool_layout;
mod programs;
mod system;
