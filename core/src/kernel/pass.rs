//! How a pass ends. How it picks its turns is up to `build`.

use super::ready::{ReadyGuard, bits};
use super::scheduler::Scheduler;
use crate::features::LIFECYCLE;
use crate::sync::lock::Section;
use crate::time::Instant;

/// What remains after a pass, and when to call again.
///
/// ```
/// # use postlude_core::*;
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// while DISPATCHER.poll() == Status::Busy {}
/// assert_eq!(DISPATCHER.poll(), Status::Idle);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Status {
    /// There is more to do. Call again at once.
    Busy,
    /// Nothing happens until someone posts.
    Idle,
    /// Nothing happens until someone posts, or until this time.
    IdleUntil(Instant),
    /// Shutdown has finished.
    Stopped,
}

impl Status {
    #[inline(always)]
    pub(super) fn idle_until(deadline: Instant) -> Self {
        if deadline == Instant::MAX { Self::Idle } else { Self::IdleUntil(deadline) }
    }
}

impl Scheduler {
    #[inline]
    pub(super) fn end_pass<'a>(&'a self, mut ready: ReadyGuard<'a>) -> Status {
        if LIFECYCLE {
            ready.activity.end_pass();
            if let Some(reporter) = self.reporter(&ready) {
                return (reporter.end_pass)(self, ready);
            }
        }
        self.busy_or_idle(ready.into_section())
    }

    /// For a pass that the ready queue counts, and that a panic is unwinding through.
    #[cold]
    pub(super) fn abandon_pass(&self) {
        self.ready.lock().activity.end_pass();
        self.ask_for_pass();
    }

    /// Has a runner make a pass, though no token may be queued.
    pub(super) fn ask_for_pass(&self) {
        self.alert_within(Section::enter(), bits::SERVICE);
    }

    #[inline(always)]
    pub(super) fn busy_or_idle(&self, section: Section) -> Status {
        if self.has_work() { Status::Busy } else { Status::idle_until(self.next_deadline(section)) }
    }
}
