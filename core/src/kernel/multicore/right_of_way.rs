//! How a runner gets a mailbox's lock from a poster that streams.
//!
//! On some CPUs a poster's release becomes visible only just before its next post takes the lock
//! again, so a runner that merely retries can lose for many microseconds, while every other mailbox
//! of its shard waits. A runner that finds the lock held therefore asks posters to stand back.

// It is a hint that orders nothing, so loom need not explore it.
use portable_atomic::AtomicBool;

use crate::kernel::header::{Header, MailboxGuard};
use crate::storage::counted::Borrowed;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::Guard;

/// The longest that a poster stands back. The runner may have lost its CPU, perhaps to this poster.
const MOST_SPINS: u32 = 256;

/// Set while a runner waits for the mailbox's lock.
pub(crate) struct RightOfWay(AtomicBool);

impl RightOfWay {
    pub(in crate::kernel) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline(always)]
    pub(in crate::kernel) fn is_claimed(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// For a poster that is about to lock the mailbox.
    #[inline(always)]
    pub(in crate::kernel) fn give(&self) {
        if self.is_claimed() {
            self.stand_back();
        }
    }

    /// Makes a few attempts at the lock, ahead of posters, for a caller that may not wait for it.
    #[cfg(not(loom))]
    pub(in crate::kernel) fn try_with(&self, mut attempt: impl FnMut() -> bool) -> bool {
        attempt() || {
            self.0.store(true, Relaxed);
            let is_taken = (0..MOST_SPINS).inspect(|_| core::hint::spin_loop()).any(|_| attempt());
            self.0.store(false, Relaxed);
            is_taken
        }
    }

    #[cold]
    fn stand_back(&self) {
        for _ in 0..MOST_SPINS {
            core::hint::spin_loop();
            if !self.is_claimed() {
                return;
            }
        }
        // Or every post would pay for a runner that is not running.
        self.0.store(false, Relaxed);
    }
}

impl<'a> Borrowed<'a, Header> {
    /// Locks the mailbox for one of its runners, ahead of its posters.
    #[inline(always)]
    pub(in crate::kernel) fn lock_to_run(self) -> MailboxGuard<'a> {
        Guard::try_promptly(self).unwrap_or_else(|| self.lock_with_right_of_way())
    }

    #[cold]
    fn lock_with_right_of_way(self) -> MailboxGuard<'a> {
        self.right_of_way.0.store(true, Relaxed);
        let mailbox = Guard::promptly(self);
        self.right_of_way.0.store(false, Relaxed);
        mailbox
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    extern crate std;

    use std::time::{Duration, Instant};

    use crate::kernel::admission::Attempt;
    use crate::kernel::slots::Block;

    #[test]
    fn a_runner_claims_it_only_while_it_waits() {
        static MAILBOX: Block<u8, 4> = Block::new();
        let handle = MAILBOX.handle();
        let is_claimed = || handle.header().right_of_way.is_claimed();

        let poster = handle.header().lock();
        assert!(!is_claimed());
        let runner = std::thread::spawn(|| drop(MAILBOX.handle().header().lock_to_run()));
        let start = Instant::now();
        while !is_claimed() {
            assert!(start.elapsed() < Duration::from_secs(60), "the runner made no claim");
            std::thread::yield_now();
        }
        drop(poster);
        runner.join().unwrap();
        assert!(!is_claimed());
    }

    #[test]
    fn a_post_gets_past_a_runner_that_has_stopped_and_ends_its_claim() {
        static MAILBOX: Block<u8, 4> = Block::new();
        let handle = MAILBOX.handle();
        for message in 0..4 {
            handle.header().right_of_way.0.store(true, super::Relaxed);
            assert!(handle.post(message, Attempt::Final).is_ok());
            assert!(!handle.header().right_of_way.is_claimed());
        }
        assert_eq!(handle.header().lock().depth(), 4);
    }
}
