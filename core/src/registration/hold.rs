//! Keeping a handler from being called for a while.

use core::fmt;

use super::{ControlError, Registration};
use crate::mailbox::{Generation, Header};
use crate::storage::counted::Ref;

/// Keeps a handler from being called, until it is dropped. What arrives meanwhile waits.
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// let inbox = DISPATCHER.register(&INBOX, |_: u8| {})?;
/// let hold = inbox.hold()?;
/// inbox.post(1)?;
/// assert!(!DISPATCHER.has_work());
/// hold.resume();
/// assert!(DISPATCHER.has_work());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a hold resumes the handler"]
pub struct Hold {
    header: Ref<Header>,
    generation: Generation,
}

impl<M> Registration<M> {
    /// Stops calls to the handler, after any that is under way. Holds nest, and a handler may
    /// hold itself.
    ///
    /// # Errors
    ///
    /// The handler has gone, or has too many holds.
    pub fn hold(&self) -> Result<Hold, ControlError> {
        let mut state = self.lock()?;
        state.life.holds = state.life.holds.checked_add(1).ok_or(ControlError::TooManyHolds)?;
        self.header().apply(state);
        Ok(Hold { header: self.header().retain(), generation: self.generation })
    }
}

impl Hold {
    /// Ends this hold, as dropping it does. Calls resume when the last one ends.
    pub fn resume(self) {}

    /// Whether the call that was under way, if any, has returned.
    pub fn is_settled(&self) -> bool {
        let state = self.header.lock();
        state.life.generation() != self.generation || state.is_settled()
    }

    /// Waits until it [is settled](Self::is_settled).
    #[cfg(feature = "async")]
    pub async fn settled(&self) {
        self.header.notices.watchers.until(|| self.is_settled().then_some(())).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.header.lock();
        if state.life.generation() == self.generation {
            state.life.holds -= 1;
            self.header.borrow().apply(state);
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("settled", &self.is_settled()).finish()
    }
}
