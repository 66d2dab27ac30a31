//! The cases, each named as the claim that it checks.

mod adapted;
mod back_pressure;
mod building;
mod completions;
mod futures;
mod holds;
mod joins;
mod life;
mod panics;
mod pools;
mod posting;
mod priorities;
mod removal;
mod requests;
mod routing;
mod second_mailboxes;
mod short_forms;
mod shutdown;
mod sources;
mod statics;
mod supervision;
mod timeouts;
mod topics;

pub use {
    adapted::*, back_pressure::*, building::*, completions::*, futures::*, holds::*, joins::*,
    life::*, panics::*, pools::*, posting::*, priorities::*, removal::*, requests::*, routing::*,
    second_mailboxes::*, short_forms::*, shutdown::*, sources::*, statics::*, supervision::*,
    timeouts::*, topics::*,
};

/// What every file of cases uses.
mod prelude {
    pub(super) use core::pin::{Pin, pin};
    use core::task::{self, Waker};
    pub(super) use core::time::Duration;

    pub(super) use postlude_core::*;

    pub(super) use crate::Rig;
    pub(super) use crate::either::*;
    pub(super) use crate::probe::*;
    pub(super) use crate::rig::{LONG, SHORT, Steps};

    #[track_caller]
    pub(super) fn refusal<T>(result: Result<impl Sized, Refused<T>>) -> Refusal {
        result.err().expect("it should have been refused").reason
    }

    pub(super) fn is_pending(future: Pin<&mut impl Future>) -> bool {
        future.poll(&mut task::Context::from_waker(Waker::noop())).is_pending()
    }

    /// Accepted, handled and discarded.
    pub(super) fn books(figures: Figures) -> (u64, u64, u64) {
        (figures.accepted, figures.handled, figures.discarded)
    }
}
