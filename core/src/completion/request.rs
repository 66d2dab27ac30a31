//! Completions that time out, and that their asker can cancel.

use core::fmt;
use core::time::Duration;

use super::{Completion, Done, Promise};
use crate::error::{Refusal, Refused, SourceError};
use crate::failure::Failure;
use crate::features::HOST;
use crate::kernel::source::Race;
use crate::kernel::source::table::limit::{Ending, Limit, LimitKeeper, Owed};
use crate::kernel::timekeeper::Timekeeper;
use crate::mailbox::Address;
use crate::storage::counted::Borrowed;
use crate::time::nanos;

/// The asker's end of a [`Completion`] that has a time limit. Dropping it changes nothing.
///
/// The asker hears one outcome: the worker's, [`Failure::TimedOut`], or [`Failure::Cancelled`] if
/// it cancels. An answer that is given before the deadline always wins. After that it wins only
/// until the dispatcher notices the time, and is then dropped by whoever gives it. Once there is an
/// outcome, the worker's completion takes up no room anywhere, however long it is kept.
///
/// Nothing counts a late answer, so give one that must not be lost as a [`Loan`](crate::Loan).
/// [`Completion::cancel`] undoes the request in silence, time limit and all.
///
/// Until then a request has the room of one timer in its dispatcher. Unlike a timer, it also times
/// out while its handler is leaving, so a silent worker holds up a shutdown for no longer than that.
///
/// # Interrupts
///
/// A request may be made, answered and cancelled in one, in the time that a timer takes.
///
/// ```
/// # use postlude_core::*;
/// # use core::time::Duration;
/// # static CLOCK: fn() -> Instant = || Instant::ZERO;
/// static ANSWERS: Mailbox<Done<u16>, 1> = Mailbox::new();
/// static DISPATCHER: Dispatcher<1> = Dispatcher::new();
/// # DISPATCHER.attach(&CLOCK)?;
///
/// let asker = DISPATCHER.register(&ANSWERS, |done: Done<u16>| {
///     assert_eq!(done.result, Err(Failure::Cancelled));
/// })?;
/// let (for_the_worker, request) = asker.request(Duration::from_millis(50), 0, Done::from)?;
/// assert_eq!(request.cancel(), Race::Won);
/// assert!(!for_the_worker.is_wanted());
/// DISPATCHER.poll();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
pub struct Request(Limit);

#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
impl<M> Address<M> {
    /// Like [`reserve`](Self::reserve), for an outcome that is [`Failure::TimedOut`] unless it is
    /// given within `limit`. With [`Duration::MAX`], it can only be cancelled.
    ///
    /// # Errors
    ///
    /// Any [`RequestError`]. Nothing is then heard.
    #[inline]
    pub fn request<T>(
        &self,
        limit: Duration,
        key: u64,
        constructor: fn(Done<T>) -> M,
    ) -> Result<(Completion<T>, Request), RequestError> {
        let limited = if HOST {
            // One turn at the lock does for both.
            let (slot, keeper) = self
                .mailbox
                .reserve_and(|mailbox| Timekeeper::of(mailbox, Borrowed::retain_two))?;
            Promise::to_mailbox(slot, key, constructor).limited(keeper, limit)
        } else {
            self.with_time_limit(self.reserve(key, constructor)?, limit)
        };
        limited.map_err(|refused| {
            refused.payload.cancel();
            RequestError::Timer(refused.reason)
        })
    }

    /// Makes a [`Request`] of any completion: a join's part, a future's, or one that is being
    /// passed on. This mailbox's dispatcher keeps the time, and so must go on running.
    ///
    /// # Errors
    ///
    /// The completion comes back if this mailbox has no handler, or its dispatcher has no clock or
    /// no room for another timer.
    #[inline]
    pub fn with_time_limit<T>(
        &self,
        mut completion: Completion<T>,
        limit: Duration,
    ) -> Result<(Completion<T>, Request), Refused<Completion<T>, SourceError>> {
        // SAFETY: it is taken only by what ends a completion.
        let promise = unsafe { completion.promise.take().unwrap_unchecked() };
        let keeper = Timekeeper::of(&self.mailbox.header().lock(), Borrowed::retain_two);
        promise.limited(keeper, limit)
    }
}

impl<T> Promise<Done<T>> {
    #[inline]
    fn limited(
        self,
        keeper: Result<LimitKeeper, SourceError>,
        limit: Duration,
    ) -> Result<(Completion<T>, Request), Refused<Completion<T>, SourceError>> {
        let key = self.key();
        let limited = match keeper {
            Ok(keeper) => Limit::new(keeper, nanos(limit), self),
            Err(reason) => Err(Refused::new(reason, self)),
        };
        match limited {
            Ok([askers, workers]) => {
                // SAFETY: it has just been made with that type.
                let promise = Some(unsafe { Promise::to_limit(workers, key) });
                Ok((Completion { promise }, Request(askers)))
            }
            Err(Refused { reason, payload }) => {
                Err(Refused::new(reason, Completion { promise: Some(payload) }))
            }
        }
    }
}

impl<T> Owed for Promise<Done<T>> {
    fn end(self, ending: Ending) {
        let failure = match ending {
            Ending::TimedOut => Failure::TimedOut,
            Ending::Withdrawn => Failure::Cancelled,
        };
        let key = self.key();
        self.keep(Done { key, result: Err(failure) });
    }
}

impl Request {
    /// Makes [`Failure::Cancelled`] the outcome, and tells the worker through
    /// [`Completion::is_wanted`]. It says [`Race::TooLate`] if there was an outcome already.
    pub fn cancel(&self) -> Race {
        if self.0.withdraw() { Race::Won } else { Race::TooLate }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// Why a [`Request`] could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "sources", feature = "lifecycle"))))]
pub enum RequestError {
    /// The asker's mailbox would not keep a slot for the outcome.
    Mailbox(Refusal),
    /// Its dispatcher could not keep the time.
    Timer(SourceError),
}

impl From<Refusal> for RequestError {
    fn from(reason: Refusal) -> Self {
        Self::Mailbox(reason)
    }
}

impl From<SourceError> for RequestError {
    fn from(reason: SourceError) -> Self {
        Self::Timer(reason)
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mailbox(reason) => reason.fmt(f),
            Self::Timer(reason) => reason.fmt(f),
        }
    }
}

impl core::error::Error for RequestError {}
