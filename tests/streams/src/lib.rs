//! The cases that every [`Stream`](postlude::stream::Stream) must pass.
//!
//! Implement [`Rig`] for a backend. Then [`tests!`] makes a `#[test]` of each case, or a program of
//! your own goes through [`cases()`]. Each case gets a rig of its own, and fails by panicking.
//!
//! `docs/streams.md`, in the `postlude` package, has a whole stream with its rig.

mod bench;
mod cases;
mod list;
mod rig;

pub use list::{Case, cases};
pub use rig::{DEPTH, Ending, Gate, Rig};
