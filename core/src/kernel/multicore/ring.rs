//! Which slots hold messages, for posters that append under the lock and a token's holder that
//! takes with none.
//!
//! The head and the tail are wrapping positions, each written by one side and on that side's cache
//! line. The slots from the head to the tail hold messages. A release of the tail hands a slot to
//! the consumer, and a release of the head hands it back.

use crate::kernel::admission::Capacity;
use crate::kernel::header::{Header, Locked};
use crate::kernel::slots::read;
use crate::kernel::token::Token;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicCount, Count, UnsafeCell};

/// The posters' end, under the lock.
pub(crate) struct Ring {
    /// The slot that the tail is in.
    index: Count,
    /// A value that the head once had.
    head_seen: Count,
}

/// What posters tell the token's holder. It is changed only under the lock.
pub(crate) struct Tail {
    /// The position of the next post.
    position: AtomicCount,
    /// That of the next message whose wait is being measured, or one that has been passed.
    next_mark: AtomicCount,
}

/// The consumer's end, which only the token reaches.
pub(crate) struct Cursor {
    /// The position of the next message to take.
    head: AtomicCount,
    /// The slot that the head is in.
    index: UnsafeCell<Count>,
    /// Short batches since a pause last made a longer one.
    pub(super) short_batches: AtomicCount,
}

/// What the token's holder must notice between calls. It is set under the lock, and read without.
pub(crate) struct Attention(AtomicU8);

impl Attention {
    /// Make no further call: the handler is held, or on its way out.
    pub(super) const STOP: u8 = 1;
    /// Drop what a batch has claimed. It is never set without `STOP`.
    pub(super) const DISCARD: u8 = 2;
    /// A timer or flags may be due.
    pub(super) const SOURCES: u8 = 4;

    const_fn! {
        pub(in crate::kernel) const fn new() -> Self {
            Self(AtomicU8::new(0))
        }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> u8 {
        self.0.load(Relaxed)
    }
}

impl Ring {
    pub(in crate::kernel) const fn new(start: Count) -> Self {
        Self { index: 0, head_seen: start }
    }
}

impl Tail {
    const_fn! {
        pub(in crate::kernel) const fn new(start: Count) -> Self {
            let next_mark = AtomicCount::new(start.wrapping_sub(1));
            Self { position: AtomicCount::new(start), next_mark }
        }
    }
}

impl Cursor {
    const_fn! {
        pub(in crate::kernel) const fn new(start: Count) -> Self {
            let (head, index) = (AtomicCount::new(start), UnsafeCell::new(0));
            Self { head, index, short_batches: AtomicCount::new(0) }
        }
    }
}

impl Header {
    #[inline(always)]
    fn slot_after(&self, index: Count) -> Count {
        if index + 1 == self.capacity() as Count { 0 } else { index + 1 }
    }
}

impl Locked<'_> {
    /// The head is exact for the token's holder, and perhaps behind for anyone else.
    #[inline(always)]
    pub(in crate::kernel) fn head_position(&self) -> Count {
        self.header().cursor.head.load(Relaxed)
    }

    #[inline(always)]
    pub(in crate::kernel) fn tail_position(&self) -> Count {
        self.header().tail.position.load(Relaxed)
    }

    #[inline(always)]
    pub(in crate::kernel) fn depth(&self) -> usize {
        self.tail_position().wrapping_sub(self.head_position()) as usize
    }

    /// No less than the depth. Every slot beyond this many may be written.
    #[inline(always)]
    pub(in crate::kernel) fn estimate_depth(&self) -> usize {
        self.tail_position().wrapping_sub(self.ring.head_seen) as usize
    }

    /// Brings the estimate up to date, and returns it.
    #[inline(always)]
    pub(in crate::kernel) fn measure_depth(&mut self) -> usize {
        self.ring.head_seen = self.header().cursor.head.load(Acquire);
        self.estimate_depth()
    }

    /// The slot for the next message.
    #[inline(always)]
    pub(in crate::kernel) fn tail_index(&self, capacity: Capacity) -> usize {
        debug_assert!(self.depth() < capacity.get());
        self.ring.index as usize
    }

    #[inline(always)]
    pub(in crate::kernel) fn advance_tail(&mut self) {
        self.ring.index = self.header().slot_after(self.ring.index);
        self.header().tail.position.store(self.tail_position().wrapping_add(1), Release);
    }

    /// Gives up the oldest message's slot, which the lock keeps posters from, and returns its
    /// index.
    pub(in crate::kernel) fn pop(&mut self, token: &mut Token<'_>) -> usize {
        debug_assert!(self.depth() > 0);
        let index = token.advance_index();
        token.pass(token.head());
        index
    }

    /// Starts an empty ring again at its first slot. One that seldom holds much then stays within a
    /// few slots, which stay in the cache.
    #[inline]
    pub(in crate::kernel) fn rewind(&mut self, token: &mut Token<'_>) {
        if self.depth() == 0 {
            self.ring.index = 0;
            // SAFETY: the token guards the cursor.
            token.header().cursor.index.with_mut(|index| unsafe { *index = 0 });
        }
    }

    #[inline]
    pub(in crate::kernel) fn publish_attention(&self) {
        let attention = match () {
            () if self.may_call() => u8::from(self.has_due_source()) * Attention::SOURCES,
            () if self.life.discards() => Attention::STOP | Attention::DISCARD,
            () => Attention::STOP,
        };
        let published = &self.header().get().attention;
        if published.get() != attention {
            published.0.store(attention, Relaxed);
        }
    }

    pub(in crate::kernel) fn publish_next_mark(&self) {
        let mark = self.sampler.next_mark().unwrap_or(self.head_position().wrapping_sub(1));
        self.header().tail.next_mark.store(mark, Relaxed);
    }
}

impl Token<'_> {
    #[inline(always)]
    pub(super) fn head(&self) -> Count {
        self.header().cursor.head.load(Relaxed)
    }

    /// The tail: every message before it is visible.
    #[inline(always)]
    pub(super) fn published(&self) -> Count {
        self.header().tail.position.load(Acquire)
    }

    #[inline(always)]
    pub(super) fn next_mark(&self) -> Count {
        self.header().tail.next_mark.load(Relaxed)
    }

    /// Messages that are known to wait.
    #[inline(always)]
    pub(in crate::kernel) fn waiting(&self) -> usize {
        self.published().wrapping_sub(self.head()) as usize
    }

    /// Moves the oldest message out, with its position, and gives its slot back to the posters.
    ///
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and the head is before a tail that has been published.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn take<M>(&mut self) -> (M, Count) {
        let (position, index) = (self.head(), self.advance_index());
        // SAFETY: a published slot has a message, and no poster writes it until the head has
        // passed.
        let message = unsafe { read(self.header().slot::<M>(index)) };
        self.pass(position);
        (message, position)
    }

    #[inline(always)]
    fn advance_index(&mut self) -> usize {
        let header = self.header();
        // SAFETY: the token guards the cursor.
        let advance = |index: *mut Count| unsafe { index.replace(header.slot_after(*index)) };
        header.cursor.index.with_mut(advance) as usize
    }

    #[inline(always)]
    fn pass(&mut self, head: Count) {
        self.header().cursor.head.store(head.wrapping_add(1), Release);
    }
}
