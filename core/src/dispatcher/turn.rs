//! One mailbox's turn: holding its token, and taking messages with no lock.

use super::queue::bit;
use crate::mailbox::{Header, Seat, Tally, attention};
use crate::storage::counted::Borrowed;
use crate::sync::Count;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Address, Priority, Scheduler};

pub(super) struct Turn<'a> {
    pub(super) header: Borrowed<'a, Header>,
    pub(super) scheduler: &'a Scheduler,
    /// Messages before this position are known to be there.
    #[cfg(feature = "lifecycle")]
    pub(super) limit: Count,
    /// The most messages to take.
    pub(super) budget: Count,
    /// The bits of the ready mask that end the turn.
    outranked_by: u8,
    pub(super) tally: Tally,
    /// The next call is to be timed.
    #[cfg(feature = "figures")]
    timed: bool,
    // These two are copied from the seat, which a concurrent batch has left.
    #[cfg(feature = "figures")]
    time_every_call: bool,
    #[cfg(feature = "trace")]
    name: Option<&'static str>,
    #[cfg(feature = "host")]
    pub(super) patience: super::patience::Patience,
}

/// Where a message came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    #[cfg(feature = "trace")]
    position: Count,
    #[cfg(feature = "sources")]
    source: bool,
}

impl Origin {
    #[inline]
    pub(super) fn is_source(self) -> bool {
        #[cfg(feature = "sources")]
        return self.source;
        #[cfg(not(feature = "sources"))]
        false
    }
}

impl<'a> Turn<'a> {
    /// # Safety
    ///
    /// The caller holds `header`'s token, and gives it up. The handler may be called and dropped
    /// in the caller's context.
    #[inline]
    pub(super) unsafe fn run(
        scheduler: &'a Scheduler,
        header: Borrowed<'a, Header>,
        lane: Priority,
        budget: Count,
    ) -> Tally {
        // SAFETY: the token guards the seat.
        let seat = header.front.seat.with(|seat| unsafe { *seat });
        // SAFETY: a mailbox is queued only while it has a handler.
        let binding = unsafe { seat.binding.unwrap_unchecked() };
        let mut turn = Self {
            header,
            scheduler,
            #[cfg(feature = "lifecycle")]
            limit: header.head(),
            budget,
            outranked_by: bit(lane) - 1,
            tally: Tally::default(),
            #[cfg(feature = "figures")]
            timed: seat.time_every_call,
            #[cfg(feature = "figures")]
            time_every_call: seat.time_every_call,
            #[cfg(feature = "trace")]
            name: seat.name,
            #[cfg(feature = "host")]
            patience: super::patience::Patience::new(scheduler.crew.linger(), budget, lane),
        };

        #[cfg(feature = "lifecycle")]
        if header.attention() & attention::DISCARD != 0 {
            // SAFETY: the binding is this mailbox's, and the caller vouches for the context.
            return unsafe { turn.dismantle(binding) };
        }
        // SAFETY: the binding is this mailbox's, and the caller vouches for the context.
        turn.contain(|turn| unsafe { (binding.serve)(turn) });
        turn.end()
    }

    /// Drops a share of the backlog and the sources, and the handler once they have all gone.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run), and `binding` is the mailbox's.
    #[cfg(feature = "lifecycle")]
    #[cold]
    unsafe fn dismantle(mut self, binding: &super::Binding) -> Tally {
        self.limit = self.header.published();
        // SAFETY: the binding is for this mailbox's messages.
        self.contain(|turn| unsafe { (binding.discard)(turn) });
        #[cfg(feature = "sources")]
        self.scheduler.release_sources(self.header, self.budget);
        if !self.header.begin_dropping() {
            return self.end();
        }
        // SAFETY: no call is under way, and after `begin_dropping` none will be made.
        self.contain(|turn| unsafe { (binding.drop_handler)(&turn.header) });
        self.header.close(&self.tally, self.scheduler);
        self.tally
    }

    #[inline]
    fn end(&mut self) -> Tally {
        self.header.end_turn(&self.tally);
        self.tally
    }

    /// # Safety
    ///
    /// The token is still held.
    #[inline]
    unsafe fn seat<R>(&self, change: impl FnOnce(&mut Seat) -> R) -> R {
        // SAFETY: the token guards the seat.
        self.header.front.seat.with_mut(|seat| change(unsafe { &mut *seat }))
    }

    /// Gives the token back, so that other runners can serve the same concurrent handler.
    /// Nothing may be taken after this, unless the token is retaken.
    ///
    /// # Safety
    ///
    /// The token is still held.
    #[cfg(feature = "lifecycle")]
    pub(super) unsafe fn begin_batch(&mut self) {
        let first = !core::mem::replace(&mut self.tally.batched, true);
        // SAFETY: the caller vouches for the token, and the mailbox counts this turn's batch.
        #[cfg(feature = "host")]
        if !first && unsafe { self.pass_on() } {
            return;
        }
        self.header.begin_batch(first);
    }

    /// Runs user code, and books a panic in it.
    #[inline]
    pub(super) fn contain(&mut self, mut user_code: impl FnMut(&mut Self)) {
        let scheduler = self.scheduler;
        if !scheduler.contain(|| user_code(self)) {
            #[cfg(feature = "lifecycle")]
            {
                self.tally.panicked += 1;
            }
            #[cfg(feature = "sources")]
            if !self.tally.is_batch() {
                self.header.front.delivering.store(0, Relaxed);
            }
            #[cfg(feature = "trace")]
            self.header.trace(crate::trace::Kind::Panic, self.name, None);
        }
    }

    #[inline]
    pub(super) fn is_outranked(&self) -> bool {
        self.scheduler.ready.load(Relaxed) & self.outranked_by != 0
    }

    /// Messages that are known to wait.
    #[inline]
    pub(super) fn waiting(&self) -> Count {
        self.header.published().wrapping_sub(self.header.head())
    }

    /// How long a batch may be whose first message has just been taken. With more, one runner would
    /// take the whole of a slow burst.
    #[inline]
    pub(super) fn fair_share(&self) -> usize {
        let share = (self.waiting() + 1).div_ceil(self.scheduler.runners());
        share.min(self.budget - self.tally.taken + 1) as usize
    }

    /// The next message for the handler, if the turn goes on.
    ///
    /// # Safety
    ///
    /// `address` is this mailbox's, and the token is still held.
    #[cfg_attr(feature = "host", inline(always))]
    #[cfg_attr(not(feature = "host"), inline)]
    pub(super) unsafe fn next<M>(&mut self, address: &Address<M>) -> Option<(M, Origin)> {
        if self.tally.taken == self.budget && !self.renew() {
            return None;
        }
        let head = self.header.head();
        #[cfg(feature = "lifecycle")]
        let posted = head != self.limit || self.look_again(head);
        #[cfg(not(feature = "lifecycle"))]
        let posted = head != self.header.published();
        // Read after the tail, so that a message posted after a hold is never seen without it.
        let attention = self.header.attention();
        if attention & attention::STOP != 0 {
            return None;
        }
        let origin = Origin {
            #[cfg(feature = "trace")]
            position: head,
            #[cfg(feature = "sources")]
            source: false,
        };
        #[cfg(feature = "sources")]
        if attention & attention::SOURCES != 0 {
            // SAFETY: the caller vouches for the token.
            let source_first = unsafe {
                self.seat(|seat| {
                    seat.posts_first = !(posted && seat.posts_first);
                    seat.posts_first
                })
            };
            if source_first && let Some(delivery) = self.scheduler.take_due(self.header) {
                self.tally.taken += 1;
                #[allow(clippy::needless_update, reason = "`trace` adds a field")]
                let origin = Origin { source: true, ..origin };
                // SAFETY: the source was made through an address of this mailbox, so for `M`.
                return Some((unsafe { delivery.build() }, origin));
            }
        }
        // SAFETY: the caller vouches for the address and the token, and a message is there.
        posted.then(|| (unsafe { self.pop(address, head) }, origin))
    }

    /// Only a host has posters on other CPUs to spare.
    #[cfg(not(feature = "host"))]
    #[inline]
    fn renew(&self) -> bool {
        false
    }

    #[cfg(not(feature = "host"))]
    #[inline]
    pub(super) fn retake(&self) -> bool {
        false
    }

    /// The next message to drop.
    ///
    /// # Safety
    ///
    /// As for [`next`](Self::next).
    #[cfg(feature = "lifecycle")]
    pub(super) unsafe fn next_to_discard<M>(&mut self, address: &Address<M>) -> Option<M> {
        let head = self.header.head();
        (self.tally.taken < self.budget && head != self.limit).then(|| {
            self.tally.discarded += 1;
            // SAFETY: the caller vouches for the address and the token, and a message is there.
            unsafe { self.pop(address, head) }
        })
    }

    /// # Safety
    ///
    /// As for [`next`](Self::next), and `head` is the mailbox's head, where a message waits.
    #[inline]
    unsafe fn pop<M>(&mut self, address: &Address<M>, head: Count) -> M {
        // SAFETY: the message at the head is published, and the head moves past it at once.
        let message = unsafe { address.take(self.seat(|seat| seat.advance(&self.header))) };
        self.tally.taken += 1;
        self.header.vacate(head.wrapping_add(1));
        #[cfg(feature = "async")]
        if self.header.notices.room.is_occupied() {
            self.header.notices.room.wake(1);
        }
        message
    }

    /// Reads the real tail, and returns whether a message waits.
    #[cfg(feature = "lifecycle")]
    #[inline]
    fn look_again(&mut self, head: Count) -> bool {
        self.limit = self.header.published();
        #[cfg(feature = "host")]
        if self.patience.remains() {
            self.limit = self.dawdle(head, self.limit);
        }
        #[cfg(feature = "figures")]
        {
            let sampled = self.header.sampled().load(Relaxed);
            match sampled.wrapping_sub(head) {
                ahead if ahead >= self.limit.wrapping_sub(head) => {}
                0 => self.note_wait(),
                // Stop there, so that the loop over messages need not look out for it.
                _ => self.limit = sampled,
            }
        }
        head != self.limit
    }

    #[cfg(feature = "figures")]
    #[cold]
    fn note_wait(&mut self) {
        self.header.note_wait(self.header.head(), self.scheduler.now());
        self.timed = true;
    }

    /// Makes one call to the handler.
    #[inline]
    pub(super) fn call(&mut self, _origin: Origin, handle: impl FnOnce()) {
        #[cfg(feature = "trace")]
        let position = (!_origin.is_source()).then_some(_origin.position);
        #[cfg(feature = "trace")]
        self.header.trace(crate::trace::Kind::Start, self.name, position);
        #[cfg(feature = "figures")]
        let start = self.timed.then(|| self.scheduler.now());

        handle();

        #[cfg(feature = "figures")]
        if let Some(start) = start {
            let nanos = self.scheduler.now().nanos_since(start);
            self.tally.slowest_nanos = self.tally.slowest_nanos.max(nanos);
            self.timed = self.time_every_call;
        }
        #[cfg(feature = "sources")]
        if _origin.source && !self.tally.is_batch() {
            self.header.front.delivering.store(0, crate::sync::atomic::Ordering::Release);
        }
        #[cfg(feature = "trace")]
        self.header.trace(crate::trace::Kind::End, self.name, position);
    }
}
