//! The short way from an event to its handler: a pass of one call, which never queues.

use super::binding::Call;
use super::{Runner, Scheduler, Status};
use crate::mailbox::{Header, Tally};
use crate::source::{Delivery, Ticket};
use crate::storage::counted::Borrowed;
use crate::sync::atomic::Ordering::{Relaxed, Release};

impl<K> Runner<K> {
    /// For the only runner that sleeps, when one event has woken it. If the flags' handler is free
    /// and no other has anything to do, this has the effect of [`cancel_sleep`], [`raise`],
    /// [`poll`](Self::poll) and [`prepare_to_sleep`] at a fraction of their cost, and returns what
    /// the last would. It does not read the clock.
    ///
    /// Otherwise it does nothing and returns `None`, and the caller takes those steps.
    ///
    /// ```
    /// # use postlude_core::*;
    /// static INBOX: Mailbox<Raised, 1> = Mailbox::new();
    /// static DISPATCHER: Dispatcher<1> = Dispatcher::new();
    ///
    /// let inbox = DISPATCHER.register(&INBOX, Priority::Normal, |_: Raised| {})?;
    /// let ticket = DISPATCHER.ticket(&inbox.flags(0, |raised| raised)?).unwrap();
    /// assert_eq!(DISPATCHER.runner().deliver(ticket, 1), Some(Status::Idle));
    /// assert_eq!(inbox.figures().handled, 1);
    ///
    /// let _hold = inbox.hold()?;
    /// assert_eq!(DISPATCHER.runner().deliver(ticket, 1), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// [`cancel_sleep`]: Scheduler::cancel_sleep
    /// [`raise`]: crate::Flags::raise
    /// [`prepare_to_sleep`]: Scheduler::prepare_to_sleep
    #[inline]
    pub fn deliver(&self, ticket: Ticket, bits: u32) -> Option<Status> {
        let scheduler: &Scheduler = self;
        let (header, call, delivery) = scheduler.begin_direct(ticket, bits)?;

        #[cfg(feature = "trace")]
        // SAFETY: the token guards the seat.
        let name = header.front.seat.with(|seat| unsafe { (*seat).name });
        #[cfg(feature = "trace")]
        header.trace(crate::trace::Kind::Start, name, None);
        // SAFETY: the token is held, and `call` and the source are this mailbox's. Its handler is
        // `Send`, or was registered by this runner, which is not.
        let finished = scheduler.contain(|| unsafe { call(header, scheduler, &delivery) });
        #[cfg(feature = "trace")]
        header.trace(
            if finished { crate::trace::Kind::End } else { crate::trace::Kind::Panic },
            name,
            None,
        );

        header.front.delivering.store(0, Release);
        header.end_turn(&Tally { taken: 1, panicked: (!finished).into(), ..Tally::default() });
        scheduler.leave(scheduler.queue().lock());
        Some(scheduler.prepare_to_sleep())
    }
}

impl Scheduler {
    /// Begins a pass and takes the mailbox's token, if nothing should come before this event.
    #[inline]
    fn begin_direct(
        &self,
        ticket: Ticket,
        bits: u32,
    ) -> Option<(Borrowed<'_, Header>, Call, Delivery)> {
        let mut table = self.sources.lock();
        let (header, delivery) = table.foresee(ticket, bits)?;
        // SAFETY: a mailbox lives while it has an entry, and then while its token is held.
        let header = unsafe { Borrowed::from_raw(header) };
        let mut state = header.state().lock_within(&*table);
        // Open, not held and at rest, it has neither a backlog nor another source that is due.
        if state.scheduled || !state.life.is_open() || header.attention() != 0 {
            return None;
        }
        // SAFETY: the token rests, and cannot be taken while the mailbox is locked.
        let seat = header.front.seat.with(|seat| unsafe { &*seat });
        let call = seat.binding?.call.filter(|_| !seat.time_every_call)?;

        let mut queue = self.queue().lock_within(&*state);
        if self.has_work() {
            return None;
        }
        queue.claim_sleeper();
        queue.running += 1;
        state.scheduled = true;
        state.accepted.add(1);
        header.front.delivering.store(ticket.id(), Relaxed);
        Some((header, call, delivery))
    }
}
