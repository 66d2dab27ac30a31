//! The books of one stream, shared by every backend.
//!
//! Operations are numbered by tickets, and three counters divide them:
//!
//! ```text
//! 0 ...  settled  ...  head  ...  tail
//!   over      being told    in the slots
//! ```
//!
//! `push` moves `tail`. `advance` moves `head` once the engine has finished with an operation, and
//! `settled` once its packets are released and its listener told. Whoever has taken the head's
//! `Work` out of its slot is the only one advancing, until it puts that back or settles.

use core::task::Poll;
use core::{fmt, mem};

use super::entry::{Entry, Hold, Listener};
use super::{Buffer, Engine, Rejected, StreamError, StreamFigures, Work};
use crate::completion::Failure;
use crate::pool::Owned;
use crate::sync::lock::Lock;

type Status = Result<(), Failure>;

/// Room for one operation in a [`Queue`].
pub struct Slot<E: Engine> {
    work: Option<Work<E>>,
    entry: Option<Entry>,
}

impl<E: Engine> Slot<E> {
    /// An empty slot.
    pub const EMPTY: Self = Self { work: None, entry: None };
}

/// What [`Queue::advance`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    /// Something changed. Call again.
    Advanced,
    /// The oldest operation has not finished, or another thread is seeing to it.
    Waiting,
    /// Nothing is queued.
    Idle,
}

/// The operations that an [`Engine`] has been given, with their packets and completions.
pub struct Queue<E: Engine> {
    /// Held across `Engine::submit`, so that the engine sees tickets in order. It is apart from
    /// `books`, so that a slow driver call does not hold up completions.
    submitting: Lock<()>,
    books: Lock<Books<E>>,
    /// Taken inside another stream's `books`, so nothing is ever locked inside it.
    waiting: Lock<Waiting<E>>,
}

struct Books<E: Engine> {
    slots: E::Slots,
    settled: u64,
    head: u64,
    tail: u64,
    /// The first ticket that failed, and why. Every later one fails too.
    fault: Option<(u64, Failure)>,
    /// Someone wanted to advance while another thread was at it.
    contended: bool,
    first_waiter: Option<E>,
    /// Closures that were accepted and have not returned.
    closures: u64,
    peak: u64,
    refused: u64,
    quarantined: u64,
}

/// A stream's place in the list of those that wait for another.
struct Waiting<E> {
    listed: bool,
    next: Option<E>,
}

impl<E: Engine> Books<E> {
    fn slot(&mut self, ticket: u64) -> Option<&mut Slot<E>> {
        let slots = self.slots.as_mut();
        let index = ticket.checked_rem(slots.len() as u64)?;
        slots.get_mut(index as usize)
    }

    fn next_ticket(&mut self) -> Result<u64, StreamError> {
        match self.fault {
            Some((_, Failure::ShuttingDown)) => Err(StreamError::Closed),
            Some((_, failure)) => Err(StreamError::Faulted(failure)),
            None if self.tail - self.head < self.slots.as_mut().len() as u64 => Ok(self.tail),
            None => Err(StreamError::Full),
        }
    }

    fn append(&mut self, work: Work<E>, entry: Entry) {
        self.closures += u64::from(matches!(entry.listener, Listener::Run(..)));
        if let Some(slot) = self.slot(self.tail) {
            *slot = Slot { work: Some(work), entry: Some(entry) };
        }
        self.tail += 1;
        self.peak = self.peak.max(self.tail - self.head);
    }

    fn status(&self, ticket: u64) -> Result<(), Failure> {
        match self.fault {
            Some((first, failure)) if ticket >= first => Err(failure),
            _ => Ok(()),
        }
    }

    fn outcome(&self, ticket: u64) -> Poll<Result<(), Failure>> {
        match self.status(ticket) {
            Ok(()) if ticket >= self.settled => Poll::Pending,
            status => Poll::Ready(status),
        }
    }

    fn claim(&mut self) -> Result<(u64, Work<E>, Status), Progress> {
        if self.settled == self.tail {
            return Err(Progress::Idle);
        }
        let (head, free) = (self.head, self.settled == self.head);
        let work = self.slot(head).and_then(|slot| slot.work.take_if(|_| free));
        self.contended = work.is_none();
        work.map(|work| (head, work, self.status(head))).ok_or(Progress::Waiting)
    }

    fn put_back(&mut self, work: Work<E>) -> Progress {
        if let Some(slot) = self.slot(self.head) {
            slot.work = Some(work);
        }
        if self.contended { Progress::Advanced } else { Progress::Waiting }
    }

    /// An abort may have come since the claim, so the books have the last word on the status.
    fn pop(&mut self, verdict: Result<(), Failure>) -> Option<(Entry, Result<(), Failure>)> {
        if let Err(failure) = verdict {
            self.fault.get_or_insert((self.head, failure));
        }
        let status = self.status(self.head);
        let entry = self.slot(self.head)?.entry.take()?;
        self.head += 1;
        if status.is_err() {
            self.quarantined += entry.packets();
        }
        Some((entry, status))
    }
}

impl<E: Engine> Queue<E> {
    const_fn! {
        /// An empty queue, as deep as there are `slots`.
        pub const fn new(slots: E::Slots) -> Self {
            Self {
                submitting: Lock::new(()),
                books: Lock::new(Books {
                    slots,
                    settled: 0,
                    head: 0,
                    tail: 0,
                    fault: None,
                    contended: false,
                    first_waiter: None,
                    closures: 0,
                    peak: 0,
                    refused: 0,
                    quarantined: 0,
                }),
                waiting: Lock::new(Waiting { listed: false, next: None }),
            }
    }
    }

    /// Checks on `stream`'s oldest operation and, if it is over, releases its packets and completes
    /// its completion. Whoever gets [`Progress::Advanced`] must see that it is called again.
    ///
    /// # Interrupts
    ///
    /// It may be called from one, if [`Engine::check`] and [`Engine::wake`] may.
    pub fn advance(stream: &E) -> Progress {
        let books = &stream.queue().books;
        let (ticket, work, status) = match books.with(Books::claim) {
            Ok(claimed) => claimed,
            Err(progress) => return progress,
        };
        let verdict = match &work {
            _ if status.is_err() => Poll::Ready(status),
            Work::Wait { stream: other, ticket } => other.queue().watch(*ticket, stream),
            // SAFETY: this is the queue, and holding the head's work keeps other callers out.
            _ => unsafe { stream.check(ticket, &work) },
        };
        let Poll::Ready(verdict) = verdict else {
            return books.with(|books| books.put_back(work));
        };
        if let Some((entry, status)) = books.with(|books| books.pop(verdict)) {
            let _settle = Settle(stream.queue());
            let operation = work.name();
            entry.finish(work, status);
            stream.queue().trace(crate::trace::Kind::Retire, operation, ticket);
        }
        Progress::Advanced
    }

    /// Faults `stream`: what is unfinished fails with `failure`, its packets are quarantined, and
    /// new work is refused. An earlier fault stands.
    pub fn abort(stream: &E, failure: Failure) {
        let waiters = stream.queue().books.with(|books| {
            books.fault.get_or_insert((books.head, failure));
            books.first_waiter.take()
        });
        wake_all(waiters);
        while Self::advance(stream) == Progress::Advanced {}
    }

    /// Queues `work`. If the engine takes it, `enter` turns the payload into what the stream keeps;
    /// it runs under a lock, so it only moves things.
    pub(super) fn push<T>(
        stream: &E,
        work: Work<E>,
        payload: T,
        enter: impl FnOnce(T, u64) -> Entry,
    ) -> Result<u64, Rejected<T>> {
        Self::push_quietly(stream, work, payload, enter).map(|queued| queued.announce(stream))
    }

    /// Like `push`, for a caller who has packets to secure before anything can unwind.
    pub(super) fn push_quietly<T>(
        stream: &E,
        work: Work<E>,
        payload: T,
        enter: impl FnOnce(T, u64) -> Entry,
    ) -> Result<Queued, Rejected<T>> {
        let (queue, operation) = (stream.queue(), work.name());
        // Declared after the arguments, so that none of their destructors runs under it.
        let submitting = queue.submitting.lock();
        let ticket = queue.books.with(Books::next_ticket).and_then(|ticket| {
            // SAFETY: this is the queue, and `submitting` keeps the tickets in order.
            unsafe { stream.submit(ticket, &work) }.map(|()| ticket)
        });
        let ticket = match ticket {
            Ok(ticket) => ticket,
            Err(error) => return Err(Rejected::new(error, payload)),
        };
        let entry = enter(payload, ticket);
        queue.books.with(|books| books.append(work, entry));
        drop(submitting);
        Ok(Queued { ticket, operation })
    }

    fn trace(&self, kind: crate::trace::Kind, operation: &'static str, ticket: u64) {
        let (mailbox, sequence) = (core::ptr::from_ref(self).addr(), Some(ticket as u32));
        if let Some(hook) = crate::trace::hook() {
            hook(&crate::trace::Event { kind, mailbox, handler: operation, sequence });
        }
    }

    /// How `ticket` ended. If it has not, `waiter` is woken when this stream next moves.
    fn watch(&self, ticket: u64, waiter: &E) -> Poll<Result<(), Failure>> {
        let (mut waiter_to_list, waiting) = (Some(waiter.clone()), &waiter.queue().waiting);
        self.books.with(|books| {
            let outcome = books.outcome(ticket);
            waiting.with(|waiting| {
                // Already listed means that a wake is on its way, and the waiter will look again.
                if outcome.is_pending() && !mem::replace(&mut waiting.listed, true) {
                    waiting.next = mem::replace(&mut books.first_waiter, waiter_to_list.take());
                }
            });
            outcome
        })
    }

    /// Keeps `packet` until the stream has passed `ticket`.
    pub(super) fn keep(&self, ticket: u64, packet: Owned<Buffer>) {
        let released = self.books.with(|books| {
            if ticket >= books.head {
                match books.slot(ticket).and_then(|slot| slot.entry.as_mut()) {
                    Some(entry) => entry.holds.add(Hold::Written(packet)),
                    None => mem::forget(packet),
                }
            } else if books.status(ticket).is_err() {
                books.quarantined += 1;
                mem::forget(packet);
            } else {
                return Some(packet);
            }
            None
        });
        drop(released);
    }

    pub(super) fn outcome(&self, ticket: u64) -> Poll<Result<(), Failure>> {
        self.books.with(|books| books.outcome(ticket))
    }

    /// How `ticket`, which has left the slots, ended.
    pub(super) fn status(&self, ticket: u64) -> Result<(), Failure> {
        self.books.with(|books| books.status(ticket))
    }

    pub(super) fn closure_returned(&self) {
        self.books.with(|books| books.closures -= 1);
    }

    pub(super) fn count_refusal(&self) {
        self.books.with(|books| books.refused += 1);
    }

    pub(super) fn figures(&self) -> StreamFigures {
        self.books.with(|books| StreamFigures {
            pending: books.tail - books.settled + books.closures,
            peak: books.peak,
            accepted: books.tail,
            failed: books.fault.map_or(0, |(first, _)| books.head - first),
            refused: books.refused,
            quarantined: books.quarantined,
            fault: books.fault.map(|(_, failure)| failure),
        })
    }
}

impl<E: Engine> fmt::Debug for Slot<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

impl<E: Engine> fmt::Debug for Queue<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.figures()).finish()
    }
}

/// An operation that is in its slot, though nobody has been told.
#[must_use]
pub(super) struct Queued {
    pub ticket: u64,
    operation: &'static str,
}

impl Queued {
    /// This can reach a waker, a platform or the trace hook, any of which may panic.
    pub fn announce<E: Engine>(self, stream: &E) -> u64 {
        stream.queue().trace(crate::trace::Kind::Submit, self.operation, self.ticket);
        stream.wake();
        self.ticket
    }
}

impl<E: Engine> Work<E> {
    /// What traces call it.
    fn name(&self) -> &'static str {
        match self {
            Self::Copy { .. } => "copy",
            Self::Launch { .. } => "launch",
            Self::Fence => "fence",
            Self::Wait { .. } => "wait",
            Self::Report => "report",
        }
    }
}

/// Settles an operation and wakes the waiting streams, even if a destructor panics meanwhile.
struct Settle<'a, E: Engine>(&'a Queue<E>);

impl<E: Engine> Drop for Settle<'_, E> {
    fn drop(&mut self) {
        let waiters = self.0.books.with(|books| {
            books.settled += 1;
            books.first_waiter.take()
        });
        wake_all(waiters);
    }
}

fn wake_all<E: Engine>(mut next: Option<E>) {
    while let Some(waiter) = next {
        next = waiter.queue().waiting.with(|waiting| {
            waiting.listed = false;
            waiting.next.take()
        });
        waiter.wake();
    }
}

impl<T> Lock<T> {
    /// A closure keeps the guards of a stream's three locks properly nested.
    fn with<R>(&self, locked: impl FnOnce(&mut T) -> R) -> R {
        locked(&mut self.lock())
    }
}
