//! Asking for a handler's removal. The next holder of its mailbox's token does the work.

use core::time::Duration;

use super::{ControlError, Registration};
use crate::Refusal;
use crate::dispatcher::Wake;
use crate::mailbox::Gate;

/// What becomes of a removed handler's backlog.
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// let inbox = DISPATCHER.register(&INBOX, |_: u8| unreachable!())?;
/// inbox.post(1)?;
/// inbox.remove(Removal::Discard)?;
/// DISPATCHER.poll();
/// assert!(inbox.is_removed());
/// assert_eq!(inbox.figures().discarded, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Removal {
    /// It is dropped, and counted as discarded.
    Discard,
    /// It is handled, as are the completions reserved in the mailbox, for at most this long. What
    /// is left then is discarded. A held handler stays held.
    Drain(Duration),
}

impl<M> Registration<M> {
    /// Refuses posts and silences sources from now on, and has the dispatcher deal with the
    /// backlog and then drop the handler, at top priority.
    ///
    /// It returns at once, so anyone may call it: an interrupt, or the handler itself. Asking
    /// again can only bring the end nearer.
    ///
    /// # Errors
    ///
    /// [`ControlError::Stale`] if the handler has gone already.
    pub fn remove(&self, removal: Removal) -> Result<(), ControlError> {
        let scheduler = self.header().scheduler().ok_or(ControlError::Stale)?;
        let deadline = match removal {
            Removal::Discard => None,
            Removal::Drain(limit) => Some(scheduler.now() + limit),
        };

        let mut state = self.lock()?;
        let gate = if deadline.is_some() { Gate::Draining } else { Gate::Discarding };
        state.life.advance(gate, Refusal::Removed);
        let mut wake = Wake::NONE;
        if let (Gate::Draining, Some(deadline)) = (state.life.gate, deadline) {
            let mut queue = scheduler.queue().lock_within(&*state);
            let earlier = state.life.deadline;
            state.life.deadline = Some(earlier.map_or(deadline, |earlier| earlier.min(deadline)));
            queue.shutdown.drains += usize::from(earlier.is_none());
            if scheduler.expire_drain_at(&mut queue, deadline) {
                wake = Wake::for_deadline(&scheduler, &mut queue);
            }
        }
        self.header().apply(state);
        wake.fire();
        Ok(())
    }

    /// Whether the handler has been dropped: by a removal, a panic or shutdown. If so it is not
    /// running, and never runs again.
    pub fn is_removed(&self) -> bool {
        self.lock().is_err()
    }

    /// Waits until it [is removed](Self::is_removed).
    #[cfg(feature = "async")]
    pub async fn removed(&self) {
        self.header().get().notices.watchers.until(|| self.is_removed().then_some(())).await;
    }
}
