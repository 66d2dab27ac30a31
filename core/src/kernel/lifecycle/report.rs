//! What a dispatcher says of its handlers, and of their load.

use super::Generation;
use super::registry::Walk;
use crate::figures::{Figures, HandlerInfo, Load};
use crate::kernel::header::{Header, Locked};
use crate::kernel::scheduler::Scheduler;
use crate::storage::counted::Borrowed;

impl Locked<'_> {
    pub(super) fn info(&self, figures: Figures) -> HandlerInfo {
        HandlerInfo {
            name: self.name(),
            mailbox: self.header().id(),
            generation: self.generation().number(),
            priority: self.priority,
            held: self.life.is_held(),
            is_second: self.is_second(),
            figures,
        }
    }
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl Scheduler {
    /// Its handlers, in the order of their registration.
    pub fn handlers(&self) -> impl Iterator<Item = HandlerInfo> {
        Walk::new(self).filter_map(|header| self.line_of(header.borrow(), None))
    }

    /// That of the mailbox's handler, if it is one of these, and is of the `generation` if one is
    /// given.
    #[inline]
    pub(crate) fn line_of(
        &self,
        header: Borrowed<'_, Header>,
        generation: Option<Generation>,
    ) -> Option<HandlerInfo> {
        let figures = header.load().into();
        let mailbox = header.lock();
        let is_same = generation.is_none_or(|it| it == mailbox.generation());
        (mailbox.is_served_by(self) && is_same).then(|| mailbox.info(figures))
    }

    /// The load on all its mailboxes, and the totals of those it has had. After shutdown,
    /// `reserved` counts the completions that were leaked.
    ///
    /// It takes time in proportion to the number of handlers. One that is removed meanwhile may
    /// be left out of this reading.
    pub fn figures(&self) -> Figures {
        let registry = self.registry.lock();
        let mut sum = Load {
            totals: registry.retired.totals,
            reserved: registry.retired.reserved,
            peak: registry.retired.peak as usize,
            last_wait_nanos: self.last_wait_nanos(&registry),
            ..Load::default()
        };
        drop(registry);
        for header in Walk::new(self) {
            let load = header.borrow().load();
            if header.borrow().lock().is_served_by(self) {
                sum.capacity += load.capacity;
                sum.depth += load.depth;
                sum.reserved += load.reserved;
                sum.peak = sum.peak.max(load.peak);
                sum.oldest_nanos = sum.oldest_nanos.max(load.oldest_nanos);
                sum.totals.absorb(&load.totals);
            }
        }
        sum.into()
    }
}
