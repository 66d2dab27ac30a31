//! The `no_std` core of postlude: post work from anywhere, have a handler run it later, and hear
//! back exactly once. It never allocates by itself and knows no backend.
//!
//! Applications depend on the `postlude` crate, which re-exports everything here.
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
// The parts that features switch on share helpers, which a smaller build leaves unused.
#![cfg_attr(not(feature = "host"), allow(dead_code))]

#[macro_use]
mod sync;

mod completion;
mod dispatcher;
mod error;
mod figures;
mod handler;
#[allow(unsafe_code)]
mod mailbox;
#[cfg(feature = "platform")]
mod platform;
#[allow(unsafe_code)]
mod pool;
mod region;
mod registration;
mod router;
#[cfg(feature = "sources")]
mod source;
#[allow(unsafe_code)]
mod storage;
#[cfg(feature = "stream")]
pub mod stream;
mod time;
#[cfg(feature = "trace")]
pub mod trace;

pub use completion::{Completion, Done, Failure, Loan, Returned, borrowing};
#[cfg(feature = "async")]
pub use completion::{Pending, Reply};
#[cfg(feature = "lifecycle")]
pub use dispatcher::HandlerInfo;
pub use dispatcher::{Dispatcher, LocalDispatcher, Options, Priority, Runner, Scheduler, Status};
pub use error::{Refusal, Refused, SetupError};
pub use figures::{Figures, PoolFigures};
pub use handler::{ConcurrentHandler, Context, Handler, with_context};
#[cfg(feature = "async")]
pub use mailbox::Permit;
pub use mailbox::{Address, Mailbox};
#[cfg(feature = "platform")]
pub use platform::Platform;
pub use pool::{Owned, Pool, PoolHandle, Shared, Vacancy};
pub use region::{Region, RegionError, Word};
pub use registration::Registration;
#[cfg(feature = "lifecycle")]
pub use registration::{ControlError, Hold, Removal};
pub use router::{Route, RouteError, Router};
#[cfg(feature = "sources")]
pub use source::{Flags, Race, Raised, SourceError, Tick, Timer};
pub use storage::task::Task;
pub use time::Instant;

/// What only the author of a backend needs.
pub mod backend {
    pub use crate::dispatcher::{Admits, Anywhere, Local};
    #[cfg(feature = "stream")]
    pub use crate::stream::{
        engine::{Engine, Spans, Work},
        queue::{Progress, Queue, Slot},
    };
    #[cfg(feature = "host")]
    pub use crate::{
        dispatcher::{Remote, Settings},
        source::Ticket,
        storage::heap::Heap,
        sync::set_back_off,
    };
}
