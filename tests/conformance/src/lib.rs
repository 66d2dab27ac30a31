//! The cases that every postlude backend must pass. They need neither `std` nor a heap, so
//! firmware runs them too.
//!
//! Implement [`Rig`] for a backend. Then, on a host, [`tests!`] makes a `#[test]` of each case;
//! elsewhere, go through [`cases`]. Each case gets a rig of its own, and fails by panicking.
#![no_std]

#[doc(hidden)]
pub mod cases;
mod either;
mod list;
mod probe;
mod rig;

pub use list::{Case, Need, cases};
pub use rig::Rig;
