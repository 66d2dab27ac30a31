//! The ready queue: a FIFO of mailbox tokens for each priority.

#[cfg(feature = "platform")]
use crate::Instant;
use crate::mailbox::{Header, Ready};
use crate::storage::counted::Borrowed;
use crate::storage::list::List;
use crate::sync::Locked;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Priority, Scheduler};

/// The bit of [`Scheduler::ready`] that asks for a look at deadlines and shutdown. It outranks
/// every lane.
pub(super) const SERVICE: u8 = 1;

/// A lane's bit. Everything that outranks it is lower.
#[inline]
pub(super) const fn bit(lane: Priority) -> u8 {
    2 << lane as u8
}

/// What the scheduler's lock guards, with what every turn touches first.
#[repr(C)]
pub(crate) struct Queue {
    lanes: [List<Ready>; 3],
    /// Runners that prepared to sleep, and that nobody has set out to wake.
    #[cfg(feature = "platform")]
    pub(super) sleepers: crate::sync::Count,
    /// It may be that no sleeper will wake for the deadline.
    #[cfg(feature = "host")]
    pub(super) unwatched: bool,
    /// Passes under way.
    #[cfg(feature = "lifecycle")]
    pub(super) running: crate::sync::Count,
    /// Mailboxes that are not ready, but have a held backlog or a reservation.
    #[cfg(feature = "lifecycle")]
    pub(crate) pinned: usize,
    /// The earliest of all deadlines.
    #[cfg(feature = "platform")]
    pub(super) deadline: Option<Instant>,
    #[cfg(feature = "lifecycle")]
    pub(crate) shutdown: super::shutdown::Shutdown,
    #[cfg(feature = "sources")]
    pub(crate) next_timer: Option<Instant>,
    #[cfg(feature = "lifecycle")]
    pub(crate) roster: super::roster::Roster,
}

impl Locked for Queue {}

impl Queue {
    pub(super) const fn new() -> Self {
        Self {
            lanes: [const { List::new() }; 3],
            #[cfg(feature = "platform")]
            sleepers: 0,
            #[cfg(feature = "host")]
            unwatched: false,
            #[cfg(feature = "lifecycle")]
            running: 0,
            #[cfg(feature = "lifecycle")]
            pinned: 0,
            #[cfg(feature = "platform")]
            deadline: None,
            #[cfg(feature = "lifecycle")]
            shutdown: super::shutdown::Shutdown::NOT_ASKED,
            #[cfg(feature = "sources")]
            next_timer: None,
            #[cfg(feature = "lifecycle")]
            roster: super::roster::Roster::new(),
        }
    }

    #[cfg(feature = "host")]
    pub(super) fn is_first(&self, header: Borrowed<'_, Header>, lane: Priority) -> bool {
        self.lanes[lane as usize].first() == Some(header.as_raw())
    }
}

impl Scheduler {
    /// # Safety
    ///
    /// The caller has `header`'s token, and gives it up. The mailbox is registered here.
    #[inline]
    pub(crate) unsafe fn push(
        &self,
        queue: &mut Queue,
        header: Borrowed<'_, Header>,
        lane: Priority,
    ) {
        // SAFETY: there is one token, so the mailbox is in no lane. It lives while registered.
        unsafe { queue.lanes[lane as usize].push_back(header.as_raw()) };
        self.raise(queue, bit(lane));
    }

    /// Takes the first token of the highest lane. Its mailbox lives until the token is given back.
    #[inline]
    pub(super) fn pop(&self, queue: &mut Queue) -> Option<(core::ptr::NonNull<Header>, Priority)> {
        let lane = match &queue.lanes {
            [high, ..] if !high.is_empty() => Priority::High,
            [_, normal, _] if !normal.is_empty() => Priority::Normal,
            _ => Priority::Low,
        };
        let header = queue.lanes[lane as usize].pop_front()?;
        self.lower_if_empty(queue, lane);
        Some((header, lane))
    }

    /// Takes a token back, and returns whether it was still queued.
    ///
    /// # Safety
    ///
    /// The mailbox is registered here, and `lane` is where its token was last put.
    #[cfg(feature = "lifecycle")]
    pub(crate) unsafe fn recall(
        &self,
        queue: &mut Queue,
        header: Borrowed<'_, Header>,
        lane: Priority,
    ) -> bool {
        let queued = <Ready as crate::storage::list::Link>::links(&header).is_linked();
        if queued {
            // SAFETY: it is linked, so it is in that lane.
            unsafe { queue.lanes[lane as usize].remove(header.as_raw()) };
            self.lower_if_empty(queue, lane);
        }
        queued
    }

    #[inline]
    fn lower_if_empty(&self, queue: &mut Queue, lane: Priority) {
        if queue.lanes[lane as usize].is_empty() {
            self.lower(queue, bit(lane));
        }
    }

    #[inline]
    pub(super) fn raise(&self, _: &mut Queue, bits: u8) {
        let ready = self.ready.load(Relaxed);
        // Where there are caches, a needless store would take the line from every runner.
        if cfg!(target_os = "none") || ready & bits != bits {
            self.ready.store(ready | bits, Relaxed);
        }
    }

    #[inline]
    pub(super) fn lower(&self, _: &mut Queue, bits: u8) {
        self.ready.store(self.ready.load(Relaxed) & !bits, Relaxed);
    }

    /// Works out the earliest deadline again, and returns whether it came nearer.
    #[cfg(any(feature = "sources", feature = "lifecycle"))]
    pub(crate) fn update_deadline(&self, queue: &mut Queue) -> bool {
        let never = |deadline: Option<Instant>| deadline.unwrap_or(Instant::MAX);
        let earliest = Instant::MAX;
        #[cfg(feature = "sources")]
        let earliest = earliest.min(never(queue.next_timer));
        #[cfg(feature = "lifecycle")]
        let earliest =
            earliest.min(never(queue.shutdown.next_drain)).min(never(queue.shutdown.deadline));

        let nearer = earliest < never(queue.deadline);
        #[cfg(feature = "host")]
        {
            queue.unwatched |= nearer;
        }
        queue.deadline = (earliest < Instant::MAX).then_some(earliest);
        if self.timed.load(Relaxed) != queue.deadline.is_some() {
            self.timed.store(queue.deadline.is_some(), Relaxed);
        }
        nearer
    }
}
