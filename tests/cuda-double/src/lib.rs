//! A strict stand-in for `libcuda`, on which unmodified cudarc runs.
//!
//! It has two devices. Queued work runs only when a call forces it to, or by a seeded chance on
//! each query, on whichever stream the seed picks. A call that breaks one of the driver's rules is
//! recorded as a violation, even where a real driver would let it pass, and a [`Double`] that ends
//! with violations fails its test.
//!
//! It checks logic against our reading of the rules. It says nothing about speed, or about what a
//! real driver does.
#![cfg(target_os = "linux")]

#[allow(unsafe_code)]
mod api;
pub mod code;
#[allow(unsafe_code)]
mod control;
#[allow(unsafe_code)]
mod kernels;
mod machine;
#[allow(unsafe_code)]
mod memory;
#[allow(unsafe_code)]
mod schedule;
mod thread;

pub use control::{Double, library_path};
pub use thread::Thread;

/// What every device of the double calls itself, so that a run on a GPU can tell them apart.
pub const DEVICE_NAME: &str = "postlude test double";

/// How many launches, copies and records a stream holds before the next call waits for room.
pub const STREAM_ROOM: usize = 1024;
