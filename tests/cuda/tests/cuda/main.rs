//! The shipped backend, through unmodified cudarc.
//!
//! The driver is the double, unless `POSTLUDE_TEST_GPU` is set. Only the tests in `anywhere` can
//! run on a GPU, and each with `fault` in its name then needs a process of its own.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod allocations;
mod anywhere;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../../../streams/src/bench.rs"]
mod bench;
mod contexts;
mod doubled;
#[path = "../../../example/mod.rs"]
mod example;
mod rig;
mod scan;
mod shutdown;
mod workers;

use postlude_stream_conformance::Rig;
