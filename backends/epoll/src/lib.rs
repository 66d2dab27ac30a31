//! An event loop that serves descriptors, timers, signals and posts on one thread. It is empty on
//! any system but Linux.
#![cfg(target_os = "linux")]

mod alarm;
mod bell;
mod builder;
#[allow(unsafe_code)]
mod disposition;
mod doorbell;
mod driver;
mod error;
mod event_loop;
mod interest;
mod loop_thread;
#[allow(unsafe_code)]
mod mask;
#[allow(unsafe_code)]
mod poller;
#[allow(unsafe_code)]
mod signal;
mod simulated;
mod watch;

pub use builder::Builder;
pub use error::{BuildError, WatchError};
pub use event_loop::EventLoop;
pub use interest::{Interest, Ready};
pub use loop_thread::LoopThread;
pub use signal::{Caught, Signal};
pub use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
pub use watch::{Watch, Watcher};

/// What only the author of a simulator needs.
pub mod simulation {
    pub use crate::simulated::SimulatedLoop;
}
