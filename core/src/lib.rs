//! The `no_std` core of postlude: post work from anywhere, have a handler run it later, and hear
//! back exactly once. It never allocates by itself and knows no backend.
//!
//! Applications depend on the `postlude` crate, which re-exports everything here. Where a method
//! is marked as needing `std`, that is `postlude`'s feature, which turns on `host` here.
//!
//! ```
//! # use postlude_core::*;
//! static SAMPLES: Mailbox<u16, 16> = Mailbox::new();
//! static DISPATCHER: Dispatcher = Dispatcher::new();
//!
//! DISPATCHER.register_with(&SAMPLES, Priority::High, |sample: u16| assert_eq!(sample, 7))?;
//! SAMPLES.post(7)?; // from an interrupt, say
//! while DISPATCHER.poll() == Status::Busy {}
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![no_std]
// For `.ci/doc`. A module's `cfg` does not reach the pages of `postlude`, so the public items and
// `impl` blocks in it state theirs, in the names of that crate's features.
#![cfg_attr(postlude_docs, feature(doc_cfg), allow(unexpected_cfgs))]

// The layers, from the bottom up: a module imports only from its own group and earlier ones.
#[macro_use]
mod features;
#[macro_use]
mod sync;
#[allow(unsafe_code)]
#[cfg_attr(not(feature = "simulation"), allow(dead_code, reason = "nobody can direct"))]
mod director;
mod error;
mod failure;
mod figures;
mod fork;
mod hint;
#[cfg_attr(not(feature = "lifecycle"), allow(dead_code, reason = "nobody can ask for one"))]
mod life_event;
mod options;
mod platform;
mod storage;
mod time;
#[cfg(feature = "trace")]
pub mod trace;
#[cfg(not(feature = "trace"))]
#[allow(dead_code, reason = "the kernel names its events, and nothing can set a hook to hear them")]
mod trace;
mod unwind;
#[allow(unsafe_code)]
mod wait_list;

#[allow(unsafe_code)]
mod pool;

mod kernel;

#[cfg(all(feature = "std", not(target_os = "none")))]
mod boxed;
mod dispatcher;
mod handler;
mod mailbox;
mod registration;
#[cfg(feature = "lifecycle")]
mod wrappers;

mod completion;
mod region;
mod router;
#[cfg(feature = "statics")]
mod source;
#[cfg(all(feature = "async", feature = "lifecycle"))]
mod spawn;
#[cfg(feature = "stream")]
pub mod stream;
mod task;
mod topic;
#[cfg(postlude_observe_writes)]
pub mod writes;

// rustdoc lists methods in the order of their modules, so this is last.
#[cfg(feature = "host")]
mod heap_mailbox;

pub use completion::{Completion, Done, Join, Loan, Outcomes, Returned, Scatter, borrowing};
#[cfg(feature = "async")]
pub use completion::{Pending, Reply};
pub use dispatcher::runner::Runner;
pub use dispatcher::statics::{Dispatcher, LocalDispatcher};
pub use error::{Refusal, Refused, RefusedExt, SetupError};
pub use failure::Failure;
pub use figures::{Figures, PoolFigures};
pub use handler::{
    ConcurrentHandler, Context, Handler, by_ref, concurrent_with_context, with_context,
};
pub use kernel::Status;
#[cfg(feature = "liveness")]
pub use kernel::liveness::stall::Stall;
pub use kernel::scheduler::Scheduler;
pub use mailbox::{AdaptedAddress, AdaptedPermit, Address, Mailbox, Permit};
pub use options::{Options, Priority};
#[cfg(any(feature = "platform", feature = "statics"))]
pub use platform::Platform;
pub use pool::{Owned, Pool, PoolHandle, Shared, Vacancy};
pub use region::{Region, RegionError, Word};
pub use registration::Registration;
pub use router::{IdTable, Route, RouteError, Router};
#[cfg(feature = "sources")]
pub use source::{flags::Flags, timer::Timer};
#[cfg(all(feature = "async", feature = "lifecycle"))]
pub use spawn::{AsyncDelay, Futures, HasRoom, Spawned, Spawner};
pub use task::Task;
pub use time::Instant;
pub use topic::{Fanout, Published, Subscription, Topic, WhenFull};
#[cfg(all(feature = "sources", feature = "lifecycle"))]
pub use {
    completion::{Request, RequestError},
    source::monitor::{Gone, Monitor},
};
#[cfg(feature = "lifecycle")]
pub use {
    error::ControlError,
    figures::HandlerInfo,
    life_event::LifeEvent,
    registration::control::{Hold, Removal},
    registration::keep_alive::KeepAlive,
    wrappers::{WithLife, restarting, with_life},
};
#[cfg(any(feature = "statics", all(feature = "async", feature = "lifecycle")))]
pub use {error::SourceError, kernel::source::Race};
#[cfg(feature = "statics")]
pub use {
    kernel::source::standing::Rearm,
    source::{
        events::{Raised, Tick},
        statics::{DispatcherClock, StaticFlags, StaticTimer, TimerClock},
    },
};

/// What only the author of a backend needs.
pub mod backend {
    #[cfg(all(feature = "host", not(loom)))]
    pub use crate::dispatcher::fork::{after_fork, before_fork};
    pub use crate::dispatcher::runner::{Admits, Anywhere, Local};
    #[cfg(feature = "platform")]
    pub use crate::kernel::run_loop::status_with_alarm;
    #[cfg(feature = "stream")]
    pub use crate::stream::{
        books::Slot,
        engine::{Engine, Spans, Work},
        enqueue::Enqueued,
        queue::{Progress, Queue},
    };
    #[cfg(feature = "simulation")]
    pub use crate::{
        director::{Callee, Director, Origin, direct},
        dispatcher::stepper::{Stepper, Upcoming},
    };
    #[cfg(feature = "host")]
    pub use crate::{
        dispatcher::hosted::{Remote, Settings, inside_pass},
        dispatcher::worker::Worker,
        source::ticket::Ticket,
        storage::heap::Heap,
        sync::lock::set_back_off,
    };
    #[cfg(feature = "statics")]
    pub use crate::{platform::AlarmClock, source::statics::expire};
}
