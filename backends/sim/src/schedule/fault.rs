//! What can be made to go wrong.

use std::time::Duration;

use postlude_core::Failure;

use super::Site;

/// Something that an [`Explorer`](crate::Explorer) does now and then, if it is asked to. None
/// strikes the test's own posts or completions.
///
/// ```
/// # use postlude_core::{Completion, Done, Failure};
/// # use postlude_sim::{Explorer, Fault};
/// let found = Explorer::new().inject(Fault::Failure(Failure::Abandoned)).find(|sim| {
///     let worker = sim.register(1, |done: Completion<u8>| done.complete(7))?;
///     let hopeful = sim.register(1, |done: Done<u8>| assert!(done.result.is_ok()))?;
///     Ok(worker.post(hopeful.completion()?)?)
/// });
/// assert!(found.is_some());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A post or a reservation is refused, as if other posters had filled the mailbox. Its name is
    /// that of the mailbox's handler.
    Full,
    /// A completion that was to succeed reports this instead, and its value is dropped. With
    /// [`Failure::Abandoned`] it is as if its holder had dropped it. Its name is that holder's. A
    /// stream, whose name is `"stream"`, [breaks](crate::SimStream::fault).
    Failure(Failure),
    /// A handler panics as it is called, which spends the message. That does not fail the test.
    Panic,
    /// Every runtime is asked to shut down with this limit, just before some call or outside step.
    Shutdown(Duration),
}

impl Fault {
    pub(super) fn site(self) -> Site {
        match self {
            Self::Full => Site::Full,
            Self::Failure(_) => Site::Failure,
            Self::Panic => Site::Panic,
            Self::Shutdown(_) => Site::Shutdown,
        }
    }
}
