//! One handler with two mailboxes.

use super::Registration;
use crate::error::SourceError;
use crate::mailbox::Address;

#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
impl<M> Address<M> {
    /// Gives this mailbox's handler a second mailbox, whose messages `constructor` turns into its
    /// own. Put its data there. However much of that waits, there is then room here for an urgent
    /// message; and a [hold](Registration::hold) on the result leaves the data queued, while the
    /// handler goes on hearing its timers, outcomes and everything that is posted here.
    ///
    /// - The two mailboxes take turns, a message each, and each keeps its own order. A timeout
    ///   waits only for the messages here.
    /// - The second leaves with the handler, in the same way, and stays through a restart. Removing
    ///   it alone leaves the handler as it was.
    /// - While anything waits in the second, the handler is [kept alive](crate::KeepAlive). Its
    ///   `Stop` comes after that backlog too, unless the second is on hold.
    /// - The second has the handler's name and priority, and figures of its own. Its messages are
    ///   counted there, and here as well. It can have no timers or flags.
    ///
    /// It takes the room of one timer in the dispatcher.
    ///
    /// # Errors
    ///
    /// [`SourceError::Occupied`] if the handler has a second mailbox, or `second` has a handler.
    /// Otherwise as for [`flags`](Self::flags).
    ///
    /// ```
    /// # use postlude_core::*;
    /// enum Event {
    ///     Sample(u16),
    ///     Alarm,
    /// }
    /// static EVENTS: Mailbox<Event, 2> = Mailbox::new();
    /// static SAMPLES: Mailbox<u16, 64> = Mailbox::new();
    /// static DISPATCHER: Dispatcher<1> = Dispatcher::new();
    ///
    /// let logger = DISPATCHER.register(&EVENTS, |event| assert!(matches!(event, Event::Alarm)))?;
    /// let samples = logger.add_mailbox(&SAMPLES, Event::Sample)?;
    ///
    /// let busy = samples.hold()?;
    /// while samples.post(512).is_ok() {}
    /// logger.post(Event::Alarm)?;
    /// while DISPATCHER.poll() == Status::Busy {}
    /// assert_eq!((logger.figures().depth, samples.figures().depth), (0, 64));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn add_mailbox<D>(
        &self,
        second: impl Into<Address<D>>,
        constructor: fn(D) -> M,
    ) -> Result<Registration<D>, SourceError> {
        let second = second.into();
        let generation = self.mailbox.add_second(&second.mailbox, constructor)?;
        Ok(Registration::new(second, generation))
    }
}
