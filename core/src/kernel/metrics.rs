//! What a mailbox says of its load, and tells the trace hook.

use super::header::{Header, Locked};
use super::turn::Tally;
use crate::features::FIGURES;
use crate::figures::Load;
use crate::storage::counted::Borrowed;
use crate::sync::Count;
use crate::trace::{Event, Kind};
use crate::unwind::shield;

/// Tells the trace hook, if there is one. No lock may be held.
#[inline(always)]
pub(super) fn trace(kind: Kind, mailbox: usize, handler: &'static str, position: Option<Count>) {
    if let Some(hook) = crate::trace::hook() {
        #[allow(clippy::useless_conversion, reason = "the width depends on the target")]
        let event = Event { kind, mailbox, handler, sequence: position.map(u32::from) };
        shield(|| hook(&event));
    }
}

impl Locked<'_> {
    /// Adds what a turn did to the totals, and to the handler's life.
    #[inline(always)]
    pub(super) fn book(&mut self, tally: &Tally) {
        let unbooked = u64::from(self.unbooked_calls.or(0));
        self.totals.handled.add(tally.handled() as u64 + unbooked);
        self.unbooked_calls.set(0);
        self.totals.discarded.add(tally.discarded.or(0) as u64);
        self.totals.note_call(tally.slowest_nanos.or(0));
        if tally.is_batch() {
            self.life.end_batch();
            self.note_end_of_batch(tally.epoch);
        }
        self.note_progress();
        self.totals.panicked.add(tally.panicked.or(0) as u64);
    }

    /// The same for a turn that only made calls, with no write beyond the lock's cache line.
    #[cfg(feature = "host")]
    #[inline(always)]
    pub(super) fn book_calls(&mut self, calls: Count) {
        let (sum, has_wrapped) = self.unbooked_calls.overflowing_add(calls);
        *self.unbooked_calls = sum;
        if has_wrapped {
            crate::hint::cold_path();
            self.totals.handled.add(1 << Count::BITS);
        }
    }

    /// Everything but how long the oldest message has waited.
    pub(super) fn load(&self) -> Load {
        let mut totals = self.totals;
        totals.handled.add(self.unbooked_calls.or(0).into());
        Load {
            capacity: self.header().capacity(),
            depth: self.depth(),
            reserved: self.reservations(),
            peak: self.room.peak() as usize,
            totals,
            last_wait_nanos: self.sampler.get().map_or(0, |sampler| sampler.last_wait_nanos()),
            oldest_nanos: 0,
        }
    }
}

impl Borrowed<'_, Header> {
    pub(crate) fn load(self) -> Load {
        let now = FIGURES.then(|| self.scheduler()).flatten().map(|clock| clock.read_clock());
        let mut mailbox = self.lock();
        let oldest_nanos = now.map_or(0, |now| mailbox.oldest_wait(now));
        Load { oldest_nanos, ..mailbox.load() }
    }
}

#[cfg(all(test, feature = "host", not(loom)))]
mod tests {
    use super::Count;
    use crate::kernel::slots::Block;

    #[test]
    fn calls_are_counted_on_past_the_end_of_the_short_count() {
        static MAILBOX: Block<u8, 1> = Block::new();
        let handle = MAILBOX.handle();
        let mut mailbox = handle.header().lock();
        mailbox.book_calls(Count::MAX);
        mailbox.book_calls(3);
        assert_eq!(crate::Figures::from(mailbox.load()).handled, u64::from(Count::MAX) + 3);
    }
}
