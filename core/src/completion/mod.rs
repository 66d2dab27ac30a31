//! Hearing back exactly once.

#[allow(unsafe_code)]
mod join;
mod loan;
#[allow(unsafe_code)]
mod promise;
#[cfg(feature = "async")]
#[allow(unsafe_code)]
mod reply;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
#[allow(unsafe_code)]
mod request;

use core::fmt;

pub use join::{Join, Outcomes, Scatter};
pub use loan::{Loan, Returned, borrowing};
use promise::Promise;
#[cfg(feature = "async")]
pub use reply::{Pending, Reply};
#[cfg(all(feature = "sources", feature = "lifecycle"))]
pub use request::{Request, RequestError};

use crate::director;
use crate::error::Refusal;
use crate::failure::Failure;
use crate::kernel::Attempt;
use crate::mailbox::Address;

/// The duty to report how some work ended, and the room to do it in.
///
/// The room is reserved before the work starts, so finishing cannot fail. Whoever holds it calls
/// [`complete`](Self::complete), [`fail`](Self::fail) or [`cancel`](Self::cancel); if it is
/// dropped instead, by a panic or a discard too, it reports [`Failure::Abandoned`].
///
/// # Interrupts
///
/// It may be reserved, finished and dropped in one.
///
/// ```
/// # use postlude_core::*;
/// enum Event {
///     Measured(Done<u16>),
/// }
/// static EVENTS: Mailbox<Event, 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// DISPATCHER.register(&EVENTS, |Event::Measured(done)| {
///     assert_eq!((done.key, done.result), (7, Ok(512)));
/// })?;
/// let completion = EVENTS.address().reserve(7, Event::Measured)?;
/// completion.complete(512); // later, in the converter's interrupt
/// DISPATCHER.poll();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a completion reports that it was abandoned"]
pub struct Completion<T> {
    /// Taken when it is finished.
    promise: Option<Promise<Done<T>>>,
}

/// How the work behind a [`Completion`] ended.
///
/// See `Completion` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Done<T> {
    /// What the completion was reserved with.
    pub key: u64,
    /// The value, or why there is none.
    pub result: Result<T, Failure>,
}

impl<M> Address<M> {
    /// Reserves a slot for the outcome of some work. When that is known, `constructor` makes a
    /// message of it and of `key`.
    ///
    /// # Errors
    ///
    /// As for [`post`](Self::post).
    #[inline]
    pub fn reserve<T>(
        &self,
        key: u64,
        constructor: fn(Done<T>) -> M,
    ) -> Result<Completion<T>, Refusal> {
        self.mailbox.header().simulate_full(Attempt::Final)?;
        self.mailbox.reserve(Attempt::Final, |slot| Completion {
            promise: Some(Promise::to_mailbox(slot, key, constructor)),
        })
    }

    /// Short for [`reserve(0, M::from)`](Self::reserve).
    ///
    /// # Errors
    ///
    /// As for [`post`](Self::post).
    #[inline]
    pub fn completion<T>(&self) -> Result<Completion<T>, Refusal>
    where
        M: From<Done<T>>,
    {
        self.reserve(0, M::from)
    }
}

impl<M> crate::mailbox::Permit<M> {
    /// Uses the slot for the outcome of some work, as [`Address::reserve`] does.
    pub fn reserve<T>(mut self, key: u64, constructor: fn(Done<T>) -> M) -> Completion<T> {
        let promise = self.slot.take().map(|slot| Promise::to_mailbox(slot, key, constructor));
        Completion { promise }
    }
}

impl<T> Completion<T> {
    /// Reports success.
    #[inline]
    pub fn complete(self, value: T) {
        self.finish(Ok(value));
    }

    /// Reports failure.
    pub fn fail(self, failure: Failure) {
        self.finish(Err(failure));
    }

    /// Reports either.
    #[inline]
    pub fn finish(self, result: Result<T, Failure>) {
        self.pass_on(director::simulate_failure(result));
    }

    /// For an outcome that the library has worked out, which a simulator may not change.
    #[inline]
    pub(crate) fn pass_on(mut self, result: Result<T, Failure>) {
        self.report(result);
    }

    /// Frees the slot, and sends nothing. It is for work that never started, as when the post that
    /// carried this was refused.
    pub fn cancel(mut self) {
        if let Some(promise) = self.promise.take() {
            promise.cancel();
        }
    }

    /// Whether anyone would still hear its outcome. Once it says no, it never says yes again.
    ///
    /// Nobody would if its request has timed out or been cancelled, its join has had its answer, or
    /// its receiver has gone. It takes a lock or two, so long work asks now and then.
    #[must_use]
    pub fn is_wanted(&self) -> bool {
        self.promise.as_ref().is_some_and(Promise::is_wanted)
    }

    /// What it was reserved with.
    pub fn key(&self) -> u64 {
        self.promise.as_ref().map_or(0, Promise::key)
    }

    #[cfg(feature = "host")]
    pub(crate) fn platform_address(&self) -> Option<usize> {
        self.promise.as_ref()?.platform_address()
    }

    #[inline]
    fn report(&mut self, result: Result<T, Failure>) {
        if let Some(promise) = self.promise.take() {
            let key = promise.key();
            promise.keep(Done { key, result });
        }
    }
}

impl<T> Drop for Completion<T> {
    #[inline]
    fn drop(&mut self) {
        self.report(Err(Failure::Abandoned));
    }
}

impl<T> fmt::Debug for Completion<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").field("key", &self.key()).finish()
    }
}
