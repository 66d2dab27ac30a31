//! The short way from an event to its handler: a pass of one call, which never queues.

use super::binding::Call;
use super::{Runner, Scheduler, Status};
use crate::mailbox::{Header, Tally};
use crate::source::{Delivery, Ticket};
use crate::storage::counted::Borrowed;
use crate::sync::atomic::Ordering::{Relaxed, Release};

impl<K> Runner<K> {
    /// Serves events that come one at a time to an idle dispatcher. For each, this has the effect
    /// of [`cancel_sleep`], [`raise`], [`poll`](Self::poll) and [`prepare_to_sleep`] at a fraction
    /// of their cost. It never reads the clock, so a deadline must come as an event too.
    ///
    /// It is for the only runner that sleeps, once `prepare_to_sleep` has given it an idle
    /// `status`. `next` sleeps as that status says, and returns the flags and bits that woke it.
    ///
    /// It ends when `next` returns `None`, or there is anything else to do; the caller then takes
    /// the usual steps. It returns `true` if the last event is still to be raised.
    ///
    /// ```
    /// # use postlude_core::*;
    /// static INBOX: Mailbox<Raised, 1> = Mailbox::new();
    /// static DISPATCHER: Dispatcher<1> = Dispatcher::new();
    ///
    /// let inbox = DISPATCHER.register(&INBOX, |_: Raised| {})?;
    /// let ticket = DISPATCHER.ticket(&inbox.flags(0, |raised| raised)?).unwrap();
    /// let (runner, mut events) = (DISPATCHER.runner(), [(ticket, 1); 3].into_iter());
    /// assert!(!runner.deliver(runner.prepare_to_sleep(), |_| events.next()));
    /// assert_eq!(inbox.figures().handled, 3);
    ///
    /// let _hold = inbox.hold()?;
    /// assert!(runner.deliver(runner.prepare_to_sleep(), |_| Some((ticket, 1))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// [`cancel_sleep`]: Scheduler::cancel_sleep
    /// [`raise`]: crate::Flags::raise
    /// [`prepare_to_sleep`]: Scheduler::prepare_to_sleep
    #[inline]
    pub fn deliver(
        &self,
        status: Status,
        next: impl FnMut(Status) -> Option<(Ticket, u32)>,
    ) -> bool {
        let scheduler: &Scheduler = self;
        let (mut token, mut refused) = (None, false);
        // Catching panics costs as much as all the rest, so it is set up once for all the calls.
        let finished = scheduler.contain(|| {
            let (mut next, mut status, mut delivery) = (next, status, Delivery::NONE);
            while let Some((ticket, bits)) = next(status) {
                let Some((header, call)) = scheduler.begin_direct(ticket, bits, &mut delivery)
                else {
                    refused = true;
                    return;
                };
                token = Some(header);
                #[cfg(feature = "trace")]
                trace(header, crate::trace::Kind::Start);
                // SAFETY: the token is held, and `call` and the source are this mailbox's. Its
                // handler is `Send`, or was registered by this runner, which is not.
                unsafe { call(header, scheduler, &delivery) };
                #[cfg(feature = "trace")]
                trace(header, crate::trace::Kind::End);
                header.front.delivering.store(0, Release);
                let Some(idle) = scheduler.end_direct(header) else { return };
                (token, status) = (None, idle);
            }
        });
        if let Some(header) = token {
            scheduler.end_as_a_turn(header, finished);
        }
        refused
    }
}

/// For the token's holder.
#[cfg(feature = "trace")]
#[inline]
fn trace(header: Borrowed<'_, Header>, kind: crate::trace::Kind) {
    // SAFETY: the token guards the seat.
    header.trace(kind, header.front.seat.with(|seat| unsafe { (*seat).name }), None);
}

impl Scheduler {
    /// Begins a pass and takes the mailbox's token, if nothing should come before this event.
    #[inline(always)]
    fn begin_direct(
        &self,
        ticket: Ticket,
        bits: u32,
        delivery: &mut Delivery,
    ) -> Option<(Borrowed<'_, Header>, Call)> {
        let mut table = self.sources.lock();
        let header = table.foresee(ticket, bits, delivery)?;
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
        queue.sleepers = 0;
        queue.running += 1;
        state.scheduled = true;
        state.accepted.add(1);
        header.front.delivering.store(ticket.id(), Relaxed);
        Some((header, call))
    }

    /// Undoes `begin_direct` and books the call, if that has left nothing to do and nobody to tell.
    #[inline(always)]
    fn end_direct(&self, header: Borrowed<'_, Header>) -> Option<Status> {
        let mut state = header.lock();
        let mut queue = self.queue().lock_within(&*state);
        if self.has_work() || self.is_watched(&queue) || !header.rest_after_a_call(&mut state) {
            return None;
        }
        queue.running -= 1;
        queue.sleepers = 1;
        Some(queue.deadline.map_or(Status::Idle, Status::IdleUntil))
    }

    #[inline(never)]
    fn end_as_a_turn(&self, header: Borrowed<'_, Header>, finished: bool) {
        #[cfg(feature = "trace")]
        if !finished {
            trace(header, crate::trace::Kind::Panic);
        }
        header.front.delivering.store(0, Release);
        header.end_turn(&Tally { taken: 1, panicked: (!finished).into(), ..Tally::default() });
        self.leave(self.queue().lock());
    }
}
