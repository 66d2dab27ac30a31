//! Hearing that another handler has gone.

use core::fmt;

use crate::director::{self, Origin};
use crate::error::{Refusal, SourceError};
use crate::kernel::source::table::observers::{CAUSES, Observation};
use crate::kernel::source::{Event, Firing};
use crate::mailbox::Address;
use crate::registration::Registration;

/// Tells one handler when another has gone. Dropping it withdraws that, even if it is due.
///
/// It is a source, so it takes no slot in the mailbox, does not keep a dispatcher from being idle,
/// and during a shutdown is heard only by a handler that is [kept alive](crate::KeepAlive). It takes
/// the room of one timer in each handler's dispatcher.
///
/// ```
/// # use postlude_core::*;
/// static JOBS: Mailbox<u8, 4> = Mailbox::new();
/// static NEWS: Mailbox<Gone, 1> = Mailbox::new();
/// static DISPATCHER: Dispatcher<2> = Dispatcher::new();
///
/// let worker = DISPATCHER.register(&JOBS, |_: u8| {})?;
/// let supervisor = DISPATCHER.register(&NEWS, |gone: Gone| {
///     assert_eq!((gone.key, gone.reason), (7, Refusal::Removed));
/// })?;
/// let _monitor = supervisor.monitor(&worker, 7, |gone| gone)?;
/// worker.remove(Removal::Discard)?;
/// while DISPATCHER.poll() == Status::Busy {}
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a monitor ends it: keep it in a field or a named variable"]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
pub struct Monitor {
    _observation: Observation,
}

/// A handler has been dropped, so its mailbox can be given another. One that has been
/// [restarted](crate::restarting) has not gone.
///
/// See [`Monitor`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
pub struct Gone {
    /// What the monitor was made with.
    pub key: u64,
    /// [`Refusal::Removed`], [`Refusal::Panicked`] or [`Refusal::ShuttingDown`].
    pub reason: Refusal,
}

impl Event for Gone {
    fn new(Firing { key, value, .. }: Firing) -> Self {
        director::note_origin(Origin::Monitor(key));
        let reason = CAUSES.get(value.trailing_zeros() as usize);
        Self { key, reason: reason.copied().unwrap_or(Refusal::Removed) }
    }
}

#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
impl<M> Address<M> {
    /// Tells this mailbox's handler, once, when `other` has gone, with a message that `constructor`
    /// makes. The two may be on different dispatchers.
    ///
    /// If it has gone already, that is at once. The reason is then [`Refusal::Removed`] if its
    /// mailbox has had another handler since.
    ///
    /// # Errors
    ///
    /// This mailbox has no handler or is closed, or either dispatcher has no room for a source.
    pub fn monitor<O>(
        &self,
        other: &Registration<O>,
        key: u64,
        constructor: fn(Gone) -> M,
    ) -> Result<Monitor, SourceError> {
        let flags = self.mailbox.add_flags::<Gone, Gone>(key, constructor)?;
        let _observation = Observation::new(flags, other.mailbox.header(), other.generation)?;
        Ok(Monitor { _observation })
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
