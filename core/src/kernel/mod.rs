//! The kernel: mailboxes, the token that passes between them and the ready queue, and what a runner
//! does while it holds one. It knows no public handle and no handler trait.
//!
//! A *pass* is one call to `poll`. It serves the deadlines that have come, and gives ready
//! mailboxes a *turn* each, highest priority first, until its budget is spent.
//!
//! Everything here is written once, but for what `build` supplies. That is chosen below, and its
//! two versions have one interface:
//!
//! | `build` supplies | `small` | `multicore` |
//! |---|---|---|
//! | `Ring`, `Tail`, `Cursor` | an index and a length, under the lock | a head and a tail on their own cache lines |
//! | `Credits` | nothing | slots reserved ahead, which a reservation takes with no lock |
//! | `Shards`, `Sleepers` | three lanes and a count, under the ready queue's lock | lanes for each worker, under locks of their own |
//! | `run`, `Calls`, `Pace`, `Lent` | one loop for every handler, which pops under the lock | a loop for each, which pops with no lock |
//! | `TimerStore`, `Rank` | a sorted list | an indexed heap, and a linked one for deadlines outside the table |
//! | `Outlook` | nothing | the earliest deadline, for runners to read with no lock |
//!
//! `docs/architecture.md` draws the states, and says where a new feature goes.

// Not one `mod` with `cfg_attr`, which cargo-mutants does not follow.
#[cfg(not(feature = "host"))]
#[path = "small/mod.rs"]
pub(crate) mod build;
#[cfg(feature = "host")]
#[path = "multicore/mod.rs"]
pub(crate) mod build;

mod admission;
pub(crate) mod deadline;
#[cfg(all(feature = "host", feature = "std", not(target_os = "none"), not(loom)))]
#[allow(unsafe_code)]
mod disposal;
#[allow(unsafe_code)]
mod expiry;
#[allow(unsafe_code)]
pub(crate) mod header;
#[allow(unsafe_code)]
pub(crate) mod leaving;
#[cfg_attr(not(feature = "lifecycle"), allow(dead_code, reason = "only its entry points are off"))]
pub(crate) mod lifecycle;
pub(crate) mod liveness;
mod metrics;
mod pass;
pub(crate) mod ready;
#[cfg(feature = "platform")]
pub(crate) mod run_loop;
mod sampler;
pub(crate) mod scheduler;
mod sleep;
#[allow(unsafe_code)]
pub(crate) mod slots;
#[cfg_attr(not(feature = "sources"), allow(dead_code, reason = "only its entry points are off"))]
pub(crate) mod source;
#[cfg(all(feature = "lifecycle", any(feature = "sources", feature = "async")))]
pub(crate) mod timekeeper;
#[allow(unsafe_code)]
mod token;
mod turn;
#[allow(unsafe_code)]
pub(crate) mod vtable;
#[cfg(all(feature = "lifecycle", feature = "async"))]
#[allow(unsafe_code)]
mod wake_after;

pub(crate) use admission::{Arrival, Attempt};
pub use pass::Status;
