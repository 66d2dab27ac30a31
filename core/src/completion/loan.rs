//! The classic "done" callback: a payload that always finds its way back to its sender.

use core::fmt;

use super::Promise;
use crate::error::Refused;
use crate::failure::Failure;
use crate::kernel::Attempt;
use crate::mailbox::Address;

/// A payload that its handler only borrows. It goes back to its sender once the handler has
/// returned or panicked, or when it is discarded.
///
/// It is an ordinary message, so it can be posted by address or by id.
///
/// ```
/// # use postlude_core::*;
/// static REQUESTS: Mailbox<Loan<[u8; 4]>, 4> = Mailbox::new();
/// static RETURNS: Mailbox<Returned<[u8; 4]>, 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// DISPATCHER.register(&REQUESTS, borrowing(|bytes: &mut [u8; 4]| bytes.reverse()))?;
/// DISPATCHER.register(&RETURNS, |back: Returned<[u8; 4]>| {
///     assert_eq!((back.payload, back.result), (*b"dcba", Ok(())));
/// })?;
/// REQUESTS.post(RETURNS.address().loan(*b"abcd")?)?;
/// while DISPATCHER.poll() == Status::Busy {}
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a loan returns it as discarded"]
pub struct Loan<T> {
    /// Taken when it goes back.
    lent: Option<(T, Promise<Returned<T>>)>,
    /// What the sender would be told now.
    result: Result<(), Failure>,
}

/// A [`Loan`]'s payload, back with its sender.
///
/// See `Loan` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Returned<T> {
    /// What it was lent with.
    pub key: u64,
    /// The payload, as the handler left it.
    pub payload: T,
    /// Whether the handler returned, or else [`Failure::Panicked`] or [`Failure::Discarded`].
    pub result: Result<(), Failure>,
}

impl<M> Address<M> {
    /// Wraps `payload` for posting elsewhere, and reserves a slot here for its return. Then
    /// `constructor` makes a message of it.
    ///
    /// # Errors
    ///
    /// As for [`post`](Self::post).
    #[inline]
    pub fn lend<T>(
        &self,
        payload: T,
        key: u64,
        constructor: fn(Returned<T>) -> M,
    ) -> Result<Loan<T>, Refused<T>> {
        if let Err(reason) = self.mailbox.header().simulate_full(Attempt::Final) {
            return Err(Refused::new(reason, payload));
        }
        match self.mailbox.reserve(Attempt::Final, |slot| slot) {
            Ok(slot) => Ok(Loan::new(payload, Promise::to_mailbox(slot, key, constructor))),
            Err(reason) => Err(Refused::new(reason, payload)),
        }
    }

    /// Short for [`lend(payload, 0, M::from)`](Self::lend).
    ///
    /// # Errors
    ///
    /// As for [`post`](Self::post).
    #[inline]
    pub fn loan<T>(&self, payload: T) -> Result<Loan<T>, Refused<T>>
    where
        M: From<Returned<T>>,
    {
        self.lend(payload, 0, M::from)
    }
}

impl<T> Loan<T> {
    #[inline]
    pub(super) fn new(payload: T, promise: Promise<Returned<T>>) -> Self {
        Self { lent: Some((payload, promise)), result: Err(Failure::Discarded) }
    }

    /// Lets `borrower` use the payload, and then sends it back.
    #[inline]
    pub fn serve(mut self, borrower: impl FnOnce(&mut T)) {
        if let Some((payload, _)) = &mut self.lent {
            self.result = Err(Failure::Panicked);
            borrower(payload);
            self.result = Ok(());
        }
    }

    /// Takes the payload back at once, and sends nothing. It is for a loan whose post was refused.
    #[allow(unsafe_code)]
    pub fn cancel(mut self) -> T {
        // SAFETY: only this and `drop` take it, and both end the loan.
        let (payload, promise) = unsafe { self.lent.take().unwrap_unchecked() };
        promise.cancel();
        payload
    }
}

impl<T> Drop for Loan<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some((payload, promise)) = self.lent.take() {
            let key = promise.key();
            promise.keep(Returned { key, payload, result: self.result });
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Loan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut loan = f.debug_struct("Loan");
        if let Some((payload, promise)) = &self.lent {
            loan.field("key", &promise.key()).field("payload", payload);
        }
        loan.finish()
    }
}

/// Makes a handler of [`Loan`]s from a closure that only borrows their payloads.
///
/// See `Loan` for an example.
pub fn borrowing<T>(mut borrower: impl FnMut(&mut T)) -> impl FnMut(Loan<T>) {
    move |loan| loan.serve(&mut borrower)
}
