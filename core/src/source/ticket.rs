//! Flags as a backend's own sources need them: named by a number that an OS can carry, and
//! delivered with no queueing when nothing else is waiting.

use super::flags::Flags;
use crate::dispatcher::runner::Runner;
use crate::kernel::Status;
use crate::kernel::scheduler::Scheduler;

/// Names some [`Flags`] in 64 bits, for [`Runner::deliver`](crate::Runner::deliver).
///
/// It is for the moment between an event and its delivery: it would be taken for later flags in the
/// same place once exactly 2³² had ended there.
///
/// See `Runner::deliver` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub struct Ticket(u64);

impl Ticket {
    /// Its bits, which are never all zeros or all ones.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The ticket with these bits, which may name nothing.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// The flags' place, below the dispatcher's number of sources. No live source shares it.
    #[inline]
    pub const fn index(self) -> usize {
        (self.0 as u32).wrapping_sub(1) as usize
    }
}

/// # For backends
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
impl Scheduler {
    /// The ticket of `flags`, if they are this dispatcher's. From then on, its platform is
    /// [asked for events](crate::Platform::poll_events) where their order matters.
    pub fn ticket(&self, flags: &Flags) -> Option<Ticket> {
        flags.0.number(self).map(Ticket).inspect(|_| flags.0.expect_events())
    }
}

/// # For backends
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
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
        mut next: impl FnMut(Status) -> Option<(Ticket, u32)>,
    ) -> bool {
        let next = |status| next(status).map(|(ticket, bits)| (ticket.to_bits(), bits));
        self.runnable().deliver_directly(status, next)
    }
}
