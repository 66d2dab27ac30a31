//! Which slots hold messages, for posters that append under the mailbox's lock and a consumer that
//! takes without it.
//!
//! The head and the tail are wrapping positions, each written by one side and on that side's cache
//! line. The slots from the head to the tail hold messages. A release of the tail hands a slot to
//! the consumer, and a release of the head hands it back.
//!
//! The consumer is a serial handler's token, or for a concurrent handler, whoever has locked the
//! cursor.

use crate::kernel::admission::Capacity;
use crate::kernel::header::{Header, Locked};
use crate::kernel::slots::read;
use crate::kernel::token::Token;
use crate::storage::counted::Borrowed;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::lock::{Guard, Lock};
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

/// The consumer's end. It fills the cache line that the handler is on.
pub(crate) struct Cursor {
    /// The position of the next message to take.
    head: AtomicCount,
    /// The slot that the head is in.
    index: UnsafeCell<Count>,
    /// How many messages a concurrent handler's runners know to wait, with no mark among them.
    known: Lock<u8>,
    pub(super) traffic: AtomicU8,
    /// Short batches since a pause last made a longer one, wrapping.
    pub(super) short_batches: AtomicU8,
}

/// The cursor of a concurrent handler, locked.
pub(super) struct SharedCursor<'a> {
    header: Borrowed<'a, Header>,
    known: Guard<'a, &'a Lock<u8>>,
}

/// What the token's holder must notice between calls. It is set under the lock, and read without.
pub(crate) struct Attention(AtomicU8);

impl Attention {
    /// Make no further call: the handler is held, or on its way out.
    pub(super) const STOP: u8 = 1;
    /// A timer or flags may be due.
    pub(super) const SOURCES: u8 = 2;
    /// Someone is waiting to see it make progress.
    pub(super) const MARK: u8 = 4;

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
            let (traffic, short_batches) = (AtomicU8::new(0), AtomicU8::new(0));
            Self { head, index, known: Lock::new(0), traffic, short_batches }
        }
    }

    #[cfg(not(loom))]
    pub(in crate::kernel) fn bare_lock(&self) -> crate::sync::lock::BareLock<'_> {
        self.known.bare()
    }
}

impl Header {
    #[inline(always)]
    fn slot_after(&self, index: Count) -> Count {
        if index + 1 == self.capacity() as Count { 0 } else { index + 1 }
    }

    /// The tail: every message before it is visible.
    #[inline(always)]
    pub(super) fn published(&self) -> Count {
        self.tail.position.load(Acquire)
    }

    /// How many of the messages from `head` to `tail` come before a mark. It is `None` if the
    /// first has one.
    #[inline(always)]
    pub(super) fn before_mark(&self, head: Count, tail: Count) -> Option<Count> {
        let (waiting, to_mark) =
            (tail.wrapping_sub(head), self.tail.next_mark.load(Relaxed).wrapping_sub(head));
        (to_mark > 0 || waiting == 0).then_some(waiting.min(to_mark))
    }
}

impl Locked<'_> {
    /// The head is exact for the consumer, and perhaps behind for anyone else.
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

    /// Gives up the oldest message's slot, if there is one, and returns its index. The lock keeps
    /// posters from it.
    pub(in crate::kernel) fn try_pop(&mut self, _: &mut Token<'_>) -> Option<usize> {
        let header = self.header();
        let mut cursor = header.lock_cursor();
        (self.depth() > 0).then(|| {
            **cursor.known = 0;
            // SAFETY: with the token and the cursor's lock, this is the consumer of either kind.
            let index = unsafe { header.advance_index() };
            header.pass(self.head_position());
            index
        })
    }

    /// Starts an empty ring again at its first slot. One that seldom holds much then stays within a
    /// few slots, which stay in the cache. No batch may be running. Returns the tail's position.
    #[inline(always)]
    pub(super) fn rewind(&mut self, token: &mut Token<'_>) -> Count {
        debug_assert!(self.depth() == 0 && !self.life.has_batches());
        let tail = self.tail_position();
        (self.ring.index, self.ring.head_seen) = (0, tail);
        // SAFETY: with no batch, which begins under this lock, only the token reaches the cursor.
        token.header().cursor.index.with_mut(|index| unsafe { *index = 0 });
        tail
    }

    #[inline]
    pub(in crate::kernel) fn publish_attention(&self) {
        let attention = match self.may_call() {
            true => {
                (u8::from(self.has_due_source()) * Attention::SOURCES)
                    | (u8::from(self.has_mark()) * Attention::MARK)
            }
            false => Attention::STOP,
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

    #[inline(always)]
    pub(super) fn next_mark(&self) -> Count {
        self.header().tail.next_mark.load(Relaxed)
    }

    /// Messages that are known to wait.
    #[inline(always)]
    pub(in crate::kernel) fn waiting(&self) -> usize {
        self.header().published().wrapping_sub(self.head()) as usize
    }
}

impl<'a> Borrowed<'a, Header> {
    #[inline(always)]
    pub(super) fn lock_cursor(self) -> SharedCursor<'a> {
        SharedCursor { header: self, known: Guard::promptly(&self.get().cursor.known) }
    }

    /// Moves the oldest message out, with its position, and gives its slot back to the posters.
    ///
    /// # Safety
    ///
    /// The caller is the consumer. The mailbox's messages are `M`s, and the head is before a tail
    /// that has been published.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn take<M>(self) -> (M, Count) {
        let position = self.cursor.head.load(Relaxed);
        // SAFETY: a published slot has a message, and no poster writes it until the head has
        // passed.
        let message = unsafe { read(self.slot::<M>(self.advance_index())) };
        self.pass(position);
        (message, position)
    }

    /// # Safety
    ///
    /// The caller is the consumer.
    #[inline(always)]
    unsafe fn advance_index(self) -> usize {
        // SAFETY: only the consumer reaches the index.
        let advance = |index: *mut Count| unsafe { index.replace(self.slot_after(*index)) };
        self.cursor.index.with_mut(advance) as usize
    }

    #[inline(always)]
    fn pass(self, head: Count) {
        self.cursor.head.store(head.wrapping_add(1), Release);
    }
}

impl SharedCursor<'_> {
    #[inline(always)]
    pub(super) fn knows_of_message(&self) -> bool {
        **self.known > 0
    }

    /// Reads the tail, and learns of the messages up to the next mark, unless fewer than `fewest`
    /// wait. If the first has a mark, other than one that has been `noted`, that is the error.
    pub(super) fn look_again(&mut self, fewest: Count, noted: Option<Count>) -> Result<(), Count> {
        let (head, tail) = (self.header.cursor.head.load(Relaxed), self.header.published());
        if tail.wrapping_sub(head) >= fewest {
            let known = self.header.before_mark(head, tail).or((noted == Some(head)).then_some(1));
            **self.known = known.ok_or(head)?.min(u8::MAX.into()) as u8;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The handler is concurrent, its messages are `M`s, and one is known of.
    #[inline(always)]
    pub(super) unsafe fn take<M>(&mut self) -> (M, Count) {
        **self.known -= 1;
        // SAFETY: the lock makes this the consumer, and the caller vouches for the rest.
        unsafe { self.header.take() }
    }
}
