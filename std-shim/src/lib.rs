//! What postlude's core needs from an OS, and what the backends on one share.
//!
//! Applications depend on the `postlude` crate, which re-exports what they need from here.
#![cfg_attr(postlude_docs, feature(doc_cfg))]

#[allow(unsafe_code)]
mod back_off;
mod blocking;
mod clock;
mod contain;
mod directory;
#[allow(unsafe_code)]
mod fork;
mod group;
#[allow(unsafe_code)]
mod heap;
mod incidents;
#[cfg(feature = "metrics")]
mod metrics;
#[allow(unsafe_code)]
mod parker;
mod polling;
#[cfg(all(feature = "regions", target_os = "linux"))]
#[allow(unsafe_code)]
mod region;
mod report;
mod room;
mod runtime;
mod snapshot;
mod steward;
pub mod stream;
mod threads;
#[cfg(feature = "timeline")]
mod timeline;
#[cfg(feature = "tracing")]
mod to_tracing;

// rustdoc lists methods in the order of their modules, so this follows `runtime`.
mod naming;

pub use blocking::{WaitError, wait};
pub use directory::Listing;
pub use group::Group;
pub use heap::{IntoMailbox, mailbox, pool};
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use naming::AnyPool;
#[cfg(all(feature = "regions", target_os = "linux"))]
pub use region::SharedRegion;
pub use report::Report;
pub use room::{AddressExt, PoolExt};
pub use runtime::{LocalRuntime, Runtime};
pub use snapshot::Snapshot;
#[cfg(feature = "timeline")]
pub use timeline::Timeline;
#[cfg(feature = "tracing")]
pub use to_tracing::to_tracing;

/// What only the author of a backend needs.
pub mod backend {
    pub use crate::back_off::give_way;
    pub use crate::clock::{now, spins_in};
    pub use crate::contain::{Caller, inside_handler};
    pub use crate::fork::Process;
    pub use crate::group::Member;
    pub use crate::heap::Global;
    pub use crate::polling::{Polled, Polling};
    pub use crate::stream::backend::*;
    pub use crate::threads::Threads;
    #[cfg(feature = "timeline")]
    pub use crate::timeline::TimelineWriter;

    /// How long dropping a runtime lets its handlers finish.
    pub const DEFAULT_SHUTDOWN_LIMIT: std::time::Duration = std::time::Duration::from_secs(5);
}
