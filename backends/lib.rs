//! Post work from anywhere (an interrupt, a thread, a socket, a timer, a CUDA stream), have a
//! handler run it later, and hear back exactly once, with no heap after start-up.
//!
//! This crate re-exports the `no_std` core, and one backend for each feature that is on.
#![no_std]

#[cfg(feature = "bare-metal")]
pub use postlude_bare_metal as bare_metal;
pub use postlude_core::*;
#[cfg(all(feature = "epoll", target_os = "linux"))]
pub use postlude_epoll::{self as epoll, EventLoop};
#[cfg(feature = "sim")]
pub use postlude_sim as sim;
#[cfg(feature = "sim")]
pub use postlude_sim::Sim;
#[cfg(all(feature = "regions", target_os = "linux"))]
pub use postlude_std::SharedRegion;
#[cfg(feature = "std")]
pub use postlude_std::{
    AddressExt, IntoMailbox, PoolExt, Report, Runtime, Snapshot, WaitError, mailbox, pool, wait,
};
#[cfg(feature = "threads")]
pub use postlude_threads as threads;
#[cfg(feature = "threads")]
pub use postlude_threads::ThreadPool;

/// In-order queues of asynchronous work on packets: a GPU's, a thread pool's or a DMA engine's.
#[cfg(feature = "std")]
pub mod stream {
    pub use postlude_core::stream::*;
    pub use postlude_std::stream::*;
}

/// What only the author of a backend needs.
pub mod backend {
    pub use postlude_core::backend::*;
    #[cfg(feature = "std")]
    pub use postlude_std::backend::*;
}

/// One hook that sees every post, call, refusal, completion and panic.
#[cfg(feature = "trace")]
pub mod trace {
    pub use postlude_core::trace::*;
    #[cfg(feature = "tracing")]
    pub use postlude_std::to_tracing;
}
