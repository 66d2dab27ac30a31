//! The cases, each named as the claim that it checks.

mod completions;
mod holds;
mod life;
mod panics;
mod pools;
mod posting;
mod priorities;
mod removal;
mod routing;
mod shutdown;
mod sources;
mod statics;
mod supervision;
mod timeouts;

pub use {
    completions::*, holds::*, life::*, panics::*, pools::*, posting::*, priorities::*, removal::*,
    routing::*, shutdown::*, sources::*, statics::*, supervision::*, timeouts::*,
};

/// What every file of cases uses.
mod prelude {
    pub(super) use core::time::Duration;

    pub(super) use postlude_core::*;

    pub(super) use crate::Rig;
    pub(super) use crate::probe::*;
    pub(super) use crate::rig::{LONG, SHORT, Steps};

    #[track_caller]
    pub(super) fn refusal<T>(result: Result<impl Sized, Refused<T>>) -> Refusal {
        result.err().expect("it should have been refused").reason
    }

    /// Accepted, handled and discarded.
    pub(super) fn books(figures: Figures) -> (u64, u64, u64) {
        (figures.accepted, figures.handled, figures.discarded)
    }
}
