//! What a mailbox's lock guards.

use super::Tally;
use super::life::Life;
#[cfg(feature = "figures")]
use super::sampler::Sampler;
use crate::figures::{Counter, Optional};
use crate::storage::counted::Ref;
use crate::sync::{Count, Locked};
use crate::{Priority, Scheduler};

/// What a post touches comes first, in one cache line with the lock and the tail.
#[repr(C)]
pub(crate) struct State {
    /// The slot that `tail` is in.
    pub(super) index: Count,
    pub(crate) reserved: Count,
    /// A value that `head` once had.
    #[cfg(feature = "figures")]
    pub(super) head_seen: Count,
    #[cfg(feature = "figures")]
    pub(super) peak: Count,
    pub(crate) accepted: Optional,
    /// Stays after a removal, to count what comes late.
    pub(crate) scheduler: Option<Ref<Scheduler>>,
    /// The token is out: queued, or held by a turn.
    pub(crate) scheduled: bool,
    pub(crate) priority: Priority,
    /// Posts to let by before the next sample.
    #[cfg(feature = "figures")]
    pub(super) countdown: u8,
    /// With no cache to please, it fills what would be padding.
    #[cfg(target_os = "none")]
    pub(super) refused: Counter,
    pub(crate) life: Life,
    #[cfg(feature = "figures")]
    pub(super) sampler: Sampler,
    #[cfg(not(target_os = "none"))]
    pub(super) refused: Counter,
    pub(super) handled: Optional,
    #[cfg(feature = "sources")]
    pub(crate) sources: crate::source::Chains,
    #[cfg(any(feature = "lifecycle", feature = "trace"))]
    pub(crate) name: Option<&'static str>,
}

impl Locked for State {}

impl State {
    /// `_start` is the position of the first post.
    pub(super) const fn new(_start: Count) -> Self {
        Self {
            index: 0,
            reserved: 0,
            #[cfg(feature = "figures")]
            head_seen: _start,
            #[cfg(feature = "figures")]
            peak: 0,
            scheduled: false,
            priority: Priority::High,
            accepted: Counter::ZERO,
            life: Life::NEW,
            #[cfg(feature = "figures")]
            countdown: 0,
            #[cfg(feature = "figures")]
            sampler: Sampler::NEW,
            scheduler: None,
            refused: Counter::ZERO,
            handled: Counter::ZERO,
            #[cfg(feature = "sources")]
            sources: crate::source::Chains::EMPTY,
            #[cfg(any(feature = "lifecycle", feature = "trace"))]
            name: None,
        }
    }

    #[inline]
    pub(super) fn book(&mut self, tally: &Tally) {
        self.handled.add(tally.handled().into());
        #[cfg(feature = "figures")]
        self.sampler.note_call(tally.slowest_nanos);
        #[cfg(feature = "lifecycle")]
        self.life.book(tally);
    }

    #[inline]
    pub(super) fn has_due_source(&self) -> bool {
        #[cfg(feature = "sources")]
        return self.sources.any_due();
        #[cfg(not(feature = "sources"))]
        false
    }
}
