//! Holding a handler, and asking for its removal.

use core::fmt;
use core::time::Duration;

use super::Registration;
use crate::error::ControlError;
use crate::figures::HandlerInfo;
use crate::kernel::header::Header;
use crate::kernel::lifecycle::Generation;
use crate::kernel::scheduler::Scheduler;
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
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub struct Hold {
    header: Ref<Header>,
    generation: Generation,
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl Scheduler {
    /// Its line in the list of [handlers](Self::handlers), unless it has gone or is another
    /// dispatcher's. It takes constant time.
    #[doc(hidden)]
    pub fn handler<M>(&self, handler: &Registration<M>) -> Option<HandlerInfo> {
        self.line_of(handler.mailbox.header(), Some(handler.generation))
    }
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl<M> Registration<M> {
    /// Stops calls to the handler, after any that is under way. Holds nest, and a handler may
    /// hold itself.
    ///
    /// # Errors
    ///
    /// The handler has gone, or has too many holds.
    pub fn hold(&self) -> Result<Hold, ControlError> {
        let (header, generation) = (self.mailbox.header(), self.generation);
        header.hold(generation).map(|()| Hold { header: header.retain(), generation })
    }
}

impl Hold {
    /// Ends this hold, as dropping it does. Calls resume when the last one ends.
    pub fn resume(self) {}

    /// Whether the call that was under way, if any, has returned.
    pub fn is_settled(&self) -> bool {
        self.header.borrow().is_settled(self.generation)
    }

    /// Waits until it [is settled](Self::is_settled).
    #[cfg(feature = "async")]
    pub async fn settled(&self) {
        self.header.change_waiters.until(|| self.is_settled().then_some(())).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.header.borrow().resume(self.generation);
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("settled", &self.is_settled()).finish()
    }
}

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
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub enum Removal {
    /// It is dropped, and counted as discarded.
    Discard,
    /// It is handled, as are the completions reserved in the mailbox, for at most this long. No
    /// call starts after that, and what is left is discarded. A held handler stays held.
    Drain(Duration),
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl<M> Registration<M> {
    /// Refuses posts and silences sources from now on, and has the dispatcher deal with the
    /// backlog and then drop the handler, at top priority.
    ///
    /// A drain first [tells](crate::Handler::life_events) a handler that has asked, and waits while
    /// it is [kept alive](crate::Context::keep_alive). Until then its sources work, and it can still
    /// post to itself and reserve.
    ///
    /// It returns at once, so anyone may call it: an interrupt, or the handler itself. Asking
    /// again can only bring the end nearer.
    ///
    /// # Errors
    ///
    /// [`ControlError::Stale`] if the handler has gone already.
    #[inline]
    pub fn remove(&self, removal: Removal) -> Result<(), ControlError> {
        match removal {
            Removal::Discard => self.mailbox.header().discard(self.generation),
            Removal::Drain(limit) => self.mailbox.header().drain(self.generation, limit),
        }
    }

    /// Whether the handler has been dropped: by a removal, a panic or shutdown. If so it is not
    /// running, and never runs again.
    pub fn is_removed(&self) -> bool {
        self.mailbox.header().is_removed(self.generation)
    }

    /// Waits until it [is removed](Self::is_removed).
    #[cfg(feature = "async")]
    pub async fn removed(&self) {
        self.mailbox.header().get().change_waiters.until(|| self.is_removed().then_some(())).await;
    }
}
