//! The conformance suite on each host backend, and the cases that need an OS.

mod batching;
mod boxed;
mod conformance;
#[cfg(target_os = "linux")]
mod epoll;
mod explore;
#[cfg(target_os = "linux")]
mod fairness;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod fork;
mod futures;
mod life;
#[cfg(target_os = "linux")]
mod limits;
mod order;
mod panics;
mod platform;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod regions;
mod sim;
mod threads;
#[cfg(target_os = "linux")]
mod trace;

use std::time::Duration;

/// A limit for waits that should succeed.
const PATIENCE: Duration = Duration::from_secs(60);
