//! Post work from anywhere (an interrupt, a thread, a socket, a timer, a CUDA stream), have a
//! handler run it later, and hear back exactly once, with no heap after start-up.
//!
//! ```
//! # #[cfg(feature = "threads")] {
//! use postlude::{Completion, Done, ThreadPool};
//!
//! let pool = ThreadPool::builder().workers(2).build()?;
//! let doubler = pool.register(16, |(n, done): (u32, Completion<u32>)| done.complete(2 * n))?;
//! let checker = pool.register(16, |done: Done<u32>| assert_eq!(done.result, Ok(42)))?;
//!
//! doubler.post((21, checker.completion()?))?;
//! assert!(pool.shutdown(std::time::Duration::from_secs(60)).is_clean());
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Where to start
//!
//! | to | see |
//! |---|---|
//! | post a message | [`Address`], [`Mailbox`], and [`Router`] or [`IdTable`] to post by id |
//! | handle one | [`Handler`], [`ConcurrentHandler`], [`Context`], [`Options`] |
//! | hear back | [`Completion`], [`Loan`] |
//! | time out, or ask several | `Request`, [`Join`] |
//! | tell several, or any type of handler | [`Topic`], [`AdaptedAddress`] |
//! | wait for room, or run a future | [`Permit`], `Spawner` |
//! | pass large payloads with no copy | [`Pool`], [`Owned`], [`Shared`] |
//! | hold or remove a handler | [`Registration`] |
//! | start, finish and supervise | `LifeEvent`, `KeepAlive`, `Monitor`, `restarting`, `Group` |
//! | run handlers with no OS | [`Dispatcher`], [`Runner`] |
//! | read the load, or shut down | [`Scheduler`], [`Figures`] |
//! | watch a running program | `Scheduler::stalled`, `Metrics`, `trace::Timeline` |
//! | find ordering bugs in a test | `sim::Explorer` |
//! | write a backend | [`backend`] |
//!
//! # Features
//!
//! Features only add. With none, the crate needs neither `std` nor an allocator. The default is
//! `threads`, and the other backends are `sim`, `epoll`, `cuda` and `bare-metal`. This package's
//! README.md has a table of them all. Built by `.ci/doc`, these pages mark each item with the features
//! that it needs.
//!
//! The manual is in the `docs` folder of this package. Begin with `tutorial.md`.
#![no_std]
#![cfg_attr(postlude_docs, feature(doc_cfg))]

#[cfg(feature = "bare-metal")]
#[doc(inline)]
pub use postlude_bare_metal as bare_metal;
pub use postlude_core::*;
#[cfg(feature = "cuda")]
#[cfg_attr(postlude_docs, doc(inline))]
pub use postlude_cuda as cuda;
#[cfg(all(feature = "epoll", target_os = "linux"))]
#[doc(inline)]
pub use postlude_epoll::{self as epoll, EventLoop};
#[cfg(feature = "sim")]
#[doc(inline)]
pub use postlude_sim::{self as sim, Sim};
#[cfg(feature = "metrics")]
pub use postlude_std::Metrics;
#[cfg(all(feature = "regions", target_os = "linux"))]
pub use postlude_std::SharedRegion;
#[cfg(feature = "std")]
pub use postlude_std::{
    AddressExt, AnyPool, Group, IntoMailbox, Listing, LocalRuntime, PoolExt, Report, Runtime,
    Snapshot, WaitError, mailbox, pool, wait,
};
#[cfg(feature = "threads")]
#[doc(inline)]
pub use postlude_threads::{self as threads, ThreadPool};

/// In-order queues of asynchronous work on packets: a GPU's, a thread pool's or a DMA engine's.
#[cfg(feature = "stream")]
pub mod stream {
    // Through a glob, rustdoc would copy every page of `bytemuck`, and of `core` with it.
    #[doc(no_inline)]
    pub use postlude_core::stream::bytemuck;
    pub use postlude_core::stream::{
        Buffer, DeviceId, HostStream, InFlight, Input, Link, Location, MAX_INPUTS, MAX_OUTPUTS,
        Output, Packets, Span, Stream, StreamError, StreamFigures,
    };
    #[cfg(feature = "std")]
    pub use postlude_std::stream::*;
}

/// What only the author of a backend needs.
///
/// A backend decides who polls a dispatcher, and how it sleeps. An application needs nothing here but
/// `Settings`, inside an async executor, and `Local`, nor any method under the heading "For backends".
/// `docs/own-backend.md` and `docs/streams.md`, in this package, each have a whole backend.
///
/// | to | see |
/// |---|---|
/// | run handlers on an OS | `Runtime::new`, with a `Platform` and `Settings` |
/// | read the clock, or spin | `now`, `spins_in`, `give_way` |
/// | sleep on a microcontroller | `status_with_alarm` |
/// | run them on several threads | `Worker`, `Threads`, `Remote` |
/// | deliver an OS's events with no queueing | `Ticket` |
/// | shut down in a `Group` | `Member` |
/// | tell where a call comes from | `inside_handler`, `inside_pass`, `Caller`, `Process` |
/// | take storage from another allocator | `Heap`, and the methods that end in `_in` |
/// | keep static timers by a hardware alarm | `AlarmClock`, `expire` |
/// | write a stream | `Engine`, `Queue`, `Work`, and on an OS `Pump`, `Polled`, `Slab` |
/// | choose the order of calls, as the simulator does | `Director`, `Stepper` |
/// | say whether handlers must be `Send` | [`Anywhere`](backend::Anywhere), [`Local`](backend::Local) |
pub mod backend {
    pub use postlude_core::backend::*;
    #[cfg(feature = "std")]
    pub use postlude_std::backend::*;
}

/// One hook that sees every post, call, refusal, completion and panic.
#[cfg(feature = "trace")]
pub mod trace {
    pub use postlude_core::trace::*;
    #[cfg(feature = "timeline")]
    pub use postlude_std::Timeline;
    #[cfg(feature = "tracing")]
    pub use postlude_std::to_tracing;
}
