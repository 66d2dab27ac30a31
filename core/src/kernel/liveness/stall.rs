//! Asking which handlers have stalled, which is what puts the marks on.

use core::cell::Cell;
use core::time::Duration;

use super::{EPOCH, IS_SET};
use crate::features::HOST;
use crate::kernel::header::Locked;
use crate::kernel::lifecycle::registry::Walk;
use crate::kernel::scheduler::Scheduler;
use crate::storage::Packed;
use crate::sync::lock::Guard;
use crate::time::{Instant, nanos};

/// A handler that has had work, and has neither begun nor ended a call.
///
/// See [`Scheduler::stalled`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "liveness")))]
pub struct Stall {
    /// Its name, or `"(timers)"` if the dispatcher has left a deadline unserved.
    pub name: &'static str,
    /// Its mailbox's [`id`](crate::Address::id), which the timers lack.
    pub mailbox: Option<usize>,
    /// When it was first found so.
    pub since: Instant,
    /// Whether it is stuck in a call. If not, it is held, or waits for a runner.
    pub running: bool,
    /// Whether it is on hold.
    pub held: bool,
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "liveness")))]
impl Scheduler {
    /// The handlers that have had work and made no progress for at least `limit`. Feed a
    /// watchdog only while there are none. They come in the order of registration, and those that
    /// wait behind a stuck call are among them: the culprit is the one that is
    /// [`running`](Stall::running). A dispatcher with no clock finds none that has lasted.
    ///
    /// Work is a message, a timer or flags that wait, or a call that has not returned. Progress
    /// is the start or the end of a call. On a host, one call of a concurrent handler's that is
    /// stuck counts however well its others go.
    ///
    /// A stall is timed from the first asking that finds it, so ask regularly. It is then told no
    /// sooner than `limit` after it began, and at most two periods later than that. Asking takes time
    /// in proportion to the number of handlers.
    ///
    /// # Interrupts
    ///
    /// It may be called from one, as from any thread, while a handler is stuck.
    ///
    /// ```
    /// # use postlude_core::*;
    /// # use core::time::Duration;
    /// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
    /// # static DISPATCHER: Dispatcher = Dispatcher::new();
    /// DISPATCHER.register_with(&INBOX, "radio", |_: u8| {})?.post(1)?;
    /// assert!(DISPATCHER.stalled(Duration::ZERO).map(|stall| stall.name).eq(["radio"]));
    /// DISPATCHER.poll();
    /// assert_eq!(DISPATCHER.stalled(Duration::ZERO).next(), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn stalled(&self, limit: Duration) -> impl Iterator<Item = Stall> {
        let (limit, mut walk, mut has_ended) = (nanos(limit), Walk::new(self), false);
        core::iter::from_fn(move || {
            // Read afresh, since the caller may have taken its time over the last.
            let now = self.read_clock();
            while !has_ended {
                let header = walk.next();
                has_ended = header.is_none();
                let has_lasted = |since: &Instant| now.nanos_since(*since) >= limit;
                let stall = match header {
                    Some(header) => {
                        let since = header.borrow().lock().stalled_since(self, now);
                        since.filter(has_lasted).map(|since| header.borrow().lock().describe(since))
                    }
                    None => self.unserved_since(now).filter(has_lasted).map(Stall::of_timers),
                };
                if stall.is_some() {
                    return stall;
                }
            }
            None
        })
    }

    /// A timer whose dispatcher is not polled gives no handler any work.
    fn unserved_since(&self, now: Instant) -> Option<Instant> {
        let mut deadlines = Guard::new(self);
        let due = Some(deadlines.earliest()).filter(|&due| due <= now.min(Instant::LAST))?;
        Some(deadlines.unserved_since.get_or_insert(Packed(now)).get().max(due))
    }
}

impl Stall {
    fn of_timers(since: Instant) -> Self {
        Self { name: "(timers)", mailbox: None, since, running: false, held: false }
    }
}

impl Locked<'_> {
    /// A second mailbox's messages are its first's work, unless they are held.
    fn stalled_since(&mut self, scheduler: &Scheduler, now: Instant) -> Option<Instant> {
        if !self.is_served_by(scheduler) || self.is_second() {
            return None;
        } else if !self.has_anything_to_do() {
            self.note_progress();
            self.publish_attention();
            return None;
        } else if !self.has_mark() {
            self.put_mark(now);
        }
        Some(Cell::get(&self.header().marked_at).get())
    }

    fn describe(&self, since: Instant) -> Stall {
        let running = self.life.has_batches() || self.token_is_held();
        let (name, mailbox, held) = (self.name(), self.header().id(), self.life.is_held());
        Stall { name, mailbox: Some(mailbox), since, running, held }
    }

    fn put_mark(&mut self, now: Instant) {
        let header = self.header();
        Cell::set(&header.marked_at, Packed(now));
        self.mark.bits |= IS_SET;
        // With more calls at once than this counts, any that ends is progress.
        if HOST && let Ok(batches) = u8::try_from(self.life.batches()) {
            Cell::set(&header.old_batches, batches);
            self.mark.bits ^= EPOCH;
        }
        self.publish_attention();
    }
}
