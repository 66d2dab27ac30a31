//! The books of one stream: plain data, under its queue's lock.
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

use core::fmt;
use core::task::Poll;

use super::entry::{Entry, Listener};
use super::queue::Progress;
use super::waiters::Waiters;
use super::{Engine, StreamError, StreamFigures, Work, this_thread};
use crate::failure::Failure;
use crate::unwind::shield;

type Status = Result<(), Failure>;

/// Room for one operation in a [`Queue`](super::Queue).
#[cfg_attr(postlude_docs, doc(cfg(feature = "stream")))]
pub struct Slot<E: Engine> {
    work: Option<Work<E>>,
    pub(super) entry: Option<Entry>,
}

impl<E: Engine> Slot<E> {
    /// An empty slot.
    pub const EMPTY: Self = Self { work: None, entry: None };
}

impl<E: Engine> fmt::Debug for Slot<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

pub(super) struct Books<E: Engine> {
    slots: E::Slots,
    pub settled: u64,
    pub head: u64,
    tail: u64,
    /// The first ticket that failed, and why. Every later one fails too.
    fault: Option<(u64, Failure)>,
    /// Someone wanted to advance while another thread was at it.
    contended: bool,
    pub waiters: Waiters<E>,
    /// Its own engine is to be woken when the next operation settles.
    pub wakes_itself: bool,
    /// Closures that were accepted and have not returned.
    pub closures: u64,
    peak: u64,
    pub refused: u64,
    pub quarantined: u64,
}

impl<E: Engine> Books<E> {
    pub const fn new(slots: E::Slots) -> Self {
        Self {
            slots,
            settled: 0,
            head: 0,
            tail: 0,
            fault: None,
            contended: false,
            waiters: Waiters::NONE,
            wakes_itself: false,
            closures: 0,
            peak: 0,
            refused: 0,
            quarantined: 0,
        }
    }

    /// Fails all that is unfinished. An earlier fault stands.
    pub fn fail(&mut self, failure: Failure) {
        self.fault.get_or_insert((self.head, failure));
    }

    pub fn slot(&mut self, ticket: u64) -> Option<&mut Slot<E>> {
        let slots = self.slots.as_mut();
        let index = ticket.checked_rem(slots.len() as u64)?;
        slots.get_mut(index as usize)
    }

    pub fn next_ticket(&mut self) -> Result<u64, StreamError> {
        match self.fault {
            Some((_, Failure::ShuttingDown)) => Err(StreamError::Closed),
            Some((_, failure)) => Err(StreamError::Faulted(failure)),
            None if self.tail - self.head < self.slots.as_mut().len() as u64 => Ok(self.tail),
            None => Err(StreamError::Full),
        }
    }

    pub fn append(&mut self, work: Work<E>, entry: Entry) {
        self.closures += u64::from(matches!(entry.listener, Listener::Run(..)));
        if let Some(slot) = self.slot(self.tail) {
            *slot = Slot { work: Some(work), entry: Some(entry) };
        }
        self.tail += 1;
        self.peak = self.peak.max(self.tail - self.head);
    }

    pub fn status(&self, ticket: u64) -> Result<(), Failure> {
        match self.fault {
            Some((first, failure)) if ticket >= first => Err(failure),
            _ => Ok(()),
        }
    }

    pub fn outcome(&self, ticket: u64) -> Poll<Result<(), Failure>> {
        match self.status(ticket) {
            Ok(()) if ticket >= self.settled => Poll::Pending,
            status => Poll::Ready(status),
        }
    }

    pub fn claim(&mut self) -> Result<(u64, Work<E>, Status), Progress> {
        if self.is_idle() {
            return Err(Progress::Idle);
        }
        let (head, free) = (self.head, self.settled == self.head);
        let work = self.slot(head).and_then(|slot| slot.work.take_if(|_| free));
        self.contended = work.is_none();
        work.map(|work| (head, work, self.status(head))).ok_or(Progress::Waiting)
    }

    pub fn put_back(&mut self, work: Work<E>) -> Progress {
        if let Some(slot) = self.slot(self.head) {
            slot.work = Some(work);
        }
        if self.contended { Progress::Advanced } else { Progress::Waiting }
    }

    /// An abort may have come since the claim, so the books have the last word on the status.
    pub fn pop(&mut self, verdict: Result<(), Failure>) -> Option<(Entry, Result<(), Failure>)> {
        if let Err(failure) = verdict {
            self.fail(failure);
        }
        let status = self.status(self.head);
        let entry = self.slot(self.head)?.entry.take()?;
        self.head += 1;
        if status.is_err() {
            self.quarantined += entry.packets();
        }
        Some((entry, status))
    }

    pub fn is_idle(&self) -> bool {
        self.settled == self.tail
    }

    /// Claims the oldest operation if it is a wait, and nobody is advancing.
    pub fn claim_wait(&mut self) -> Option<Work<E>> {
        let is_free = self.settled == self.head;
        let is_wait = |work: &mut Work<E>| is_free && matches!(work, Work::Wait { .. });
        self.slot(self.head)?.work.take_if(is_wait).inspect(|_| self.contended = false)
    }

    pub fn figures(&self) -> StreamFigures {
        StreamFigures {
            pending: self.tail - self.settled + self.closures,
            peak: self.peak,
            accepted: self.tail,
            failed: self.fault.map_or(0, |(first, _)| self.head - first),
            refused: self.refused,
            quarantined: self.quarantined,
            fault: self.fault.map(|(_, failure)| failure),
        }
    }
}

/// Only a stream that nobody drives is dropped with work in it.
impl<E: Engine> Drop for Books<E> {
    fn drop(&mut self) {
        for slot in self.slots.as_mut() {
            shield(|| slot.entry = None);
            match slot.work.take() {
                Some(Work::Wait { stream, .. }) => this_thread::drop_in_turn(stream),
                other => shield(|| drop(other)),
            }
        }
    }
}
