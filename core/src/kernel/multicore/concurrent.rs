//! A concurrent handler's turn, which claims nothing that it has not started.
//!
//! The runner takes one message and gives the token back, which calls for another runner if more
//! wait. It goes on as a batch, and takes each further message under the cursor's lock just before
//! its call. So a slow call holds up no other message, and one that waits shows in the figures.

use super::ring::{Attention, SharedCursor};
use crate::kernel::turn::Turn;
use crate::sync::Count;

/// So many calls count as a turn in the shard's progress. If they take longer than a thief looks
/// for, it joins in. Calls that are shorter than that cost more to share than they take.
const CALLS_IN_A_STEP: usize = 16;

impl<'a> Turn<'a> {
    /// The next message and its position, unless the batch is to end.
    ///
    /// # Safety
    ///
    /// The mailbox's handler is concurrent, and its messages are `M`s.
    #[inline(always)]
    pub(super) unsafe fn take_shared<M>(&mut self) -> Option<(M, Count)> {
        let mut cursor = self.header.lock_cursor();
        if !cursor.knows_of_message() {
            cursor = self.look_for_message(cursor)?;
        }
        // The token's holder has seen to these. Anyone else leaves them to it.
        let ignored = if self.token.is_some() { Attention::SOURCES | Attention::MARK } else { 0 };
        // Read after the tail, so that a message posted after a hold is never seen without it.
        if self.header.attention.get() & !ignored != 0 {
            return None;
        }
        // SAFETY: the caller vouches for the handler and the type, and a message is known of.
        let taken = unsafe { cursor.take() };
        drop(cursor);
        self.tally.taken += 1;
        if self.token.is_some() {
            self.let_others_in();
        }
        self.header.room_waiters.wake(1);
        Some(taken)
    }

    #[inline(never)]
    fn let_others_in(&mut self) {
        self.begin_batch(self.header.lock_to_run());
    }

    /// Reads the real tail, and returns the lock if there is then a message to take.
    #[inline(never)]
    fn look_for_message(&mut self, mut cursor: SharedCursor<'a>) -> Option<SharedCursor<'a>> {
        // To chase a stream message by message would slow it down. The next turn waits for it.
        let fewest = if self.token.is_some() { 1 } else { self.batch_worth_taking() };
        let mut noted = None;
        while let Err(mark) = cursor.look_again(fewest, noted) {
            drop(cursor);
            self.note_wait(mark);
            (cursor, noted) = (self.header.lock_cursor(), Some(mark));
        }
        cursor.knows_of_message().then_some(cursor)
    }

    /// After a call: whether to take another message.
    #[inline(always)]
    pub(super) fn batch_goes_on(&mut self) -> bool {
        if self.tally.taken.is_multiple_of(CALLS_IN_A_STEP) {
            self.pace.shard.note_progress(1);
        }
        (self.tally.taken < self.budget || self.renew()) && !self.should_yield()
    }
}
