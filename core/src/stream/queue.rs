//! Queues one stream's operations and retires them, for every backend.
//!
//! It keeps its [books](super::books) right whichever of an engine's methods panics. In a forked
//! child every way in returns before it takes a lock.

use core::task::Poll;
use core::{fmt, mem};

use super::books::Books;
use super::contain::{Handle, ask, finally, queue_of, wake, with_rescue};
use super::entry::{Entry, Hold};
use super::waiters::{Place, wake_all};
use super::{Buffer, Engine, Rejected, StreamError, StreamFigures, Work, this_thread};
use crate::failure::Failure;
use crate::fork::Origin;
use crate::pool::Owned;
use crate::sync::lock::Lock;
use crate::trace::Kind;
use crate::unwind::{Panic, catch, guarded, shield};

/// What [`Queue::advance`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub enum Progress {
    /// Something changed. Call again.
    Advanced,
    /// The oldest operation has not finished, or another thread is seeing to it.
    Waiting,
    /// Nothing is queued.
    Idle,
}

/// The right to give an engine the operation with this ticket.
pub(super) struct Turn(u64);

impl Turn {
    pub fn ticket(self) -> u64 {
        self.0
    }
}

/// The operations that an [`Engine`] has been given, with their packets and completions.
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub struct Queue<E: Engine> {
    /// Held across `Engine::submit`, so that the engine sees tickets in order. It is apart from
    /// `books`, so that a slow driver call does not hold up completions.
    submitting: Lock<()>,
    pub(super) books: Lock<Books<E>>,
    /// Taken inside another stream's `books`, so nothing is ever locked inside it.
    pub(super) place: Lock<Place<E>>,
    origin: Origin,
}

impl<E: Engine> Queue<E> {
    const_fn! {
        /// An empty queue, as deep as there are `slots`. It belongs to the process that first uses
        /// it, and is inert in that one's forked children.
        pub const fn new(slots: E::Slots) -> Self {
            Self {
                submitting: Lock::new(()),
                books: Lock::new(Books::new(slots)),
                place: Lock::new(Place::UNLISTED),
                origin: Origin::new(),
            }
        }
    }

    /// Checks on `stream`'s oldest operation and, if it is over, releases its packets and completes
    /// its completion. Whoever gets [`Progress::Advanced`] must see that it is called again.
    ///
    /// # Panics
    ///
    /// A panic in a destructor or a constructor goes on to the caller, once the operation is
    /// settled and the stream woken. With `std` it does not if the thread is unwinding already.
    ///
    /// # Interrupts
    ///
    /// It may be called from one, if [`Engine::check`] and [`Engine::wake`] may.
    pub fn advance(stream: &E) -> Progress {
        let (progress, panic) = Self::step(stream);
        if let Some(panic) = panic.filter(|_| !this_thread::is_unwinding()) {
            wake(stream);
            panic.resume();
        }
        progress
    }

    /// Faults `stream`: what is unfinished fails with `failure`, its packets are quarantined, and
    /// new work is refused. An earlier fault stands.
    pub fn abort(stream: &E, failure: Failure) {
        let queue = queue_of(stream);
        let waiters = queue.unless_inherited(|books| {
            books.fail(failure);
            books.waiters.take()
        });
        let fail_the_rest = |_: &mut ()| while Self::step(stream).0 == Progress::Advanced {};
        finally(&mut (), |_| wake_all(waiters.flatten()), fail_the_rest);
    }

    /// For a driver that keeps its runtime awake while `stream` has work. If an operation is
    /// unfinished and `is_wanted` agrees, this returns `true`, and [`Engine::wake`] is called once
    /// when the next one ends, whoever ends it. A submission that is under way is waited for.
    ///
    /// `is_wanted` is given the stream that the oldest operation waits for, if any. It runs under
    /// no lock, but that wait cannot end until it has returned.
    #[doc(hidden)]
    pub fn wake_on_progress(stream: &E, is_wanted: impl FnOnce(Option<&E>) -> bool) -> bool {
        let queue = queue_of(stream);
        if queue.is_inherited() {
            return false;
        }
        drop(queue.submitting.lock());
        // Anyone can supply `is_wanted`. So the wait is claimed, which keeps its stream there.
        let Some(wait) = queue.books.with(|books| (!books.is_idle()).then(|| books.claim_wait()))
        else {
            return false;
        };
        let decide = |wait: &mut Option<Work<E>>| match wait {
            Some(Work::Wait { stream: awaited, .. }) => is_wanted(Some(awaited)),
            _ => is_wanted(None),
        };
        let put_back = |wait: Option<Work<E>>| {
            let progress = wait.map(|wait| queue.books.with(|books| books.put_back(wait)));
            if progress == Some(Progress::Advanced) {
                wake(stream);
            }
        };
        let (wait, is_wanted) = with_rescue(wait, decide, put_back);
        put_back(wait);
        queue.books.with(|books| {
            books.wakes_itself = is_wanted && !books.is_idle();
            books.wakes_itself
        })
    }

    /// One `advance`, with the first panic that it caught.
    fn step(stream: &E) -> (Progress, Option<Panic>) {
        // A caller that is unwound cannot call again.
        guarded(&mut (), |_| Self::retire_oldest(stream), |_| wake(stream))
    }

    fn retire_oldest(stream: &E) -> (Progress, Option<Panic>) {
        let queue = queue_of(stream);
        let claimed = queue.unless_inherited(Books::claim).unwrap_or(Err(Progress::Idle));
        let (ticket, work, status) = match claimed {
            Ok(claimed) => claimed,
            Err(progress) => return (progress, None),
        };
        let (work, verdict) = with_rescue(
            work,
            |work| {
                if status.is_ok() { Self::check(stream, ticket, work) } else { Poll::Ready(status) }
            },
            |work| {
                let _ = queue.books.with(|books| {
                    books.fail(Failure::Panicked);
                    books.put_back(work)
                });
            },
        );
        let Poll::Ready(verdict) = verdict else {
            return (queue.books.with(|books| books.put_back(work)), None);
        };
        let Some((entry, status)) = queue.books.with(|books| books.pop(verdict)) else {
            return (Progress::Advanced, None);
        };
        let finish = |_: &mut ()| {
            let operation = work.name();
            let panic = entry.finish(work, status);
            queue.trace(Kind::Retire, operation, ticket);
            panic
        };
        (Progress::Advanced, finally(&mut (), finish, |_| Self::settle(stream)))
    }

    /// For whoever has claimed `work`.
    fn check(stream: &E, ticket: u64, work: &mut Work<E>) -> Poll<Result<(), Failure>> {
        let check = || {
            let verdict = match work {
                Work::Wait { stream: other, ticket } => queue_of(other).watch(*ticket, stream),
                // SAFETY: this is the queue, and holding the head's work keeps other callers out.
                _ => unsafe { stream.check(ticket, work) },
            };
            match (verdict, work) {
                // SAFETY: it is the oldest operation, whose packets are kept at least until this
                // returns, and its engine has let it through.
                (Poll::Ready(Ok(())), Work::Enqueued(own)) => Poll::Ready(unsafe { own.run() }),
                _ => verdict,
            }
        };
        catch(check).unwrap_or(Poll::Ready(Err(Failure::Panicked)))
    }

    fn settle(stream: &E) {
        let (waiters, wakes_itself) = queue_of(stream).books.with(|books| {
            books.settled += 1;
            (books.waiters.take(), mem::take(&mut books.wakes_itself))
        });
        wake_all(waiters);
        if wakes_itself {
            wake(stream);
        }
    }

    /// Queues `work`. If the engine takes it, `enter` turns the payload into what the stream keeps
    /// and what the caller gets; it runs under a lock, so it only moves things.
    pub(super) fn push<T, R>(
        stream: &E,
        work: Work<E>,
        payload: T,
        enter: impl FnOnce(T, u64) -> (Entry, R),
    ) -> Result<R, Rejected<T>> {
        Self::push_by(stream, Self::offer, work, payload, enter)
    }

    /// The usual way for an engine to be given work.
    pub(super) fn offer(stream: &E, turn: Turn, work: &mut Work<E>) -> Result<(), StreamError> {
        // SAFETY: only `push_by` makes a turn, under the lock that keeps the tickets in order.
        unsafe { stream.submit(turn.ticket(), work) }
    }

    /// Like `push`, with `submit` to give the engine the work. An engine that panics may have
    /// started it. So that is queued too, and then fails.
    pub(super) fn push_by<T, R, F: FnOnce(T, u64) -> (Entry, R)>(
        stream: &E,
        submit: impl FnOnce(&E, Turn, &mut Work<E>) -> Result<(), StreamError>,
        work: Work<E>,
        payload: T,
        enter: F,
    ) -> Result<R, Rejected<T>> {
        let (queue, operation) = (queue_of(stream), work.name());
        let (ticket, submitting) = match Self::next_ticket(stream) {
            Ok(next) => next,
            Err(error) => {
                shield(|| drop(work));
                return Err(Rejected::new(error, payload));
            }
        };
        let accept = |(submitting, work, payload, enter): (_, _, T, F), panicked: bool| {
            let (entry, result) = enter(payload, ticket);
            queue.books.with(|books| {
                books.append(work, entry);
                if panicked {
                    books.fail(Failure::Panicked);
                }
            });
            let announce = |_: &mut ()| {
                shield(|| drop(submitting));
                queue.trace(Kind::Submit, operation, ticket);
            };
            finally(&mut (), announce, |_| wake(stream));
            result
        };
        let (offer, answer) = with_rescue(
            (submitting, work, payload, enter),
            |(_, work, ..)| catch(|| submit(stream, Turn(ticket), work)),
            |offer| drop(accept(offer, true)),
        );
        let Ok(Err(error)) = answer else { return Ok(accept(offer, answer.is_err())) };
        let (submitting, work, payload, _) = offer;
        shield(|| drop(submitting));
        // The engine may have made ready for the work before it turned it down.
        wake(stream);
        shield(|| drop(work));
        Err(Rejected::new(error, payload))
    }

    /// With the guards that keep it the next.
    fn next_ticket(stream: &E) -> Result<(u64, impl Sized), StreamError> {
        let queue = queue_of(stream);
        if queue.is_inherited() {
            return Err(StreamError::Closed);
        }
        let engines = ask(|| stream.before_submit())?;
        let submitting = (queue.submitting.lock(), engines);
        match queue.books.with(Books::next_ticket) {
            Ok(ticket) => Ok((ticket, submitting)),
            Err(error) => {
                shield(|| drop(submitting));
                Err(error)
            }
        }
    }

    fn trace(&self, kind: Kind, operation: &'static str, ticket: u64) {
        let (mailbox, sequence) = (core::ptr::from_ref(self).addr(), Some(ticket as u32));
        if let Some(hook) = crate::trace::hook() {
            shield(|| hook(&crate::trace::Event { kind, mailbox, handler: operation, sequence }));
        }
    }

    /// How `ticket` ended. If it has not, `waiter` is woken when this stream next moves.
    fn watch(&self, ticket: u64, waiter: &E) -> Poll<Result<(), Failure>> {
        let (mut handle, place) = (Some(Handle::to(waiter)), &queue_of(waiter).place);
        self.books.with(|books| {
            let outcome = books.outcome(ticket);
            if outcome.is_pending() {
                place.with(|place| books.waiters.add(&mut handle, place));
            }
            outcome
        })
    }

    /// Keeps `packet` until `stream` has passed `ticket`.
    pub(super) fn keep(stream: &E, ticket: u64, packet: Owned<Buffer>) {
        let (mut packet, mut is_quarantined) = (Some(packet), false);
        let is_free = queue_of(stream).unless_inherited(|books| {
            if ticket < books.head {
                is_quarantined = books.status(ticket).is_err();
                books.quarantined += u64::from(is_quarantined);
                return !is_quarantined;
            }
            if let Some(entry) = books.slot(ticket).and_then(|slot| slot.entry.as_mut()) {
                packet.take().into_iter().for_each(|packet| entry.holds.add(Hold::Written(packet)));
            }
            false
        });
        if is_free != Some(true) {
            mem::forget(packet);
        }
        if is_quarantined {
            // This may be the stream's last handle, and its engine's last chance to count the loss.
            wake(stream);
        }
    }

    /// Whether `ticket` has yet to end.
    pub(super) fn is_pending(&self, ticket: u64) -> Result<bool, StreamError> {
        match self.unless_inherited(|books| books.outcome(ticket)).ok_or(StreamError::Closed)? {
            Poll::Ready(status) => status.map(|()| false).map_err(StreamError::Faulted),
            Poll::Pending => Ok(true),
        }
    }

    /// How `ticket`, which has left the slots, ended.
    pub(super) fn status(&self, ticket: u64) -> Result<(), Failure> {
        self.unless_inherited(|books| books.status(ticket)).unwrap_or(Err(Failure::ShuttingDown))
    }

    pub(super) fn closure_returned(&self) {
        self.unless_inherited(|books| books.closures -= 1);
    }

    pub(super) fn count_refusal(&self) {
        self.unless_inherited(|books| books.refused += 1);
    }

    /// Its stream's [figures](super::Stream::figures).
    #[doc(hidden)]
    pub fn figures(&self) -> StreamFigures {
        self.unless_inherited(|books| books.figures()).unwrap_or(StreamFigures::INERT)
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.origin.is_inherited()
    }

    fn unless_inherited<R>(&self, locked: impl FnOnce(&mut Books<E>) -> R) -> Option<R> {
        (!self.is_inherited()).then(|| self.books.with(locked))
    }
}

impl<E: Engine> fmt::Debug for Queue<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.figures()).finish()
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
            Self::Fill { .. } => "fill",
            Self::Enqueued(_) => "enqueue",
        }
    }
}

impl<T> Lock<T> {
    /// A closure keeps the guards of a stream's three locks properly nested.
    pub(super) fn with<R>(&self, locked: impl FnOnce(&mut T) -> R) -> R {
        locked(&mut self.lock())
    }
}
