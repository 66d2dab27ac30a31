//! Completions that a future or a blocked thread waits for.

use core::fmt;
use core::pin::Pin;
use core::ptr::NonNull;
use core::task::{Context, Poll, Waker};

use super::{Completion, Done, Loan, Promise, Returned};
use crate::failure::Failure;
use crate::pool::{Shared, Vacancy};
use crate::sync::lock::Lock;
use crate::unwind::shield;
use crate::wait_list;

/// Where an outcome waits for its [`Pending`] future. Keep them in a [`Pool`](crate::Pool).
///
/// ```
/// # use postlude_core::*;
/// static REPLIES: Pool<Reply<u32>, 4> = Pool::new();
/// static QUESTIONS: Mailbox<Completion<u32>, 4> = Mailbox::new();
///
/// async fn ask() -> Result<u32, Box<dyn std::error::Error>> {
///     let (completion, answer) = REPLIES.handle().room().await.reply();
///     QUESTIONS.address().room().await?.post(completion);
///     Ok(answer.await?)
/// }
/// ```
#[cfg_attr(postlude_docs, doc(cfg(feature = "async")))]
pub struct Reply<T>(Lock<Stage<T>>);

enum Stage<T> {
    Waiting(Option<Waker>),
    Ready(Result<T, Failure>),
    /// The outcome was taken, or the future has gone.
    Over,
}

/// The outcome of a [`Completion`], as a future. It may be dropped at any point: the outcome is
/// then dropped when it comes, and counted in its pool's figures.
///
/// See [`Reply`] for an example.
#[must_use = "the outcome is discarded unless this is awaited"]
#[cfg_attr(postlude_docs, doc(cfg(feature = "async")))]
pub struct Pending<T>(Shared<Reply<T>>);

#[cfg_attr(postlude_docs, doc(cfg(feature = "async")))]
impl<T: Send + 'static> Vacancy<Reply<T>> {
    /// A completion, and the future that gets its outcome.
    pub fn reply(self) -> (Completion<T>, Pending<T>) {
        unsafe fn settle<T>(promise: Promise<Done<T>>, done: Option<Done<T>>) {
            // SAFETY: `promise` made the target of a `Shared<Reply<T>>`, and this runs once.
            let reply = unsafe { Shared::from_raw(promise.place()) };
            deliver(reply, done.map_or(Err(Failure::Cancelled), |done| done.result));
        }

        // SAFETY: `settle` expects this kind of target.
        let (promise, pending) = unsafe { self.promise(settle::<T>) };
        (Completion { promise: Some(promise) }, pending)
    }

    /// # Safety
    ///
    /// `settle` takes its promise's target for a `Shared<Reply<T>>`.
    unsafe fn promise<V>(
        self,
        settle: unsafe fn(Promise<V>, Option<V>),
    ) -> (Promise<V>, Pending<T>) {
        let reply = self.fill(Reply(Lock::new(Stage::Waiting(None)))).share();
        // SAFETY: the caller vouches for `settle`, and the reply is `Send`, as `T` is.
        (unsafe { Promise::to_reply(Shared::into_raw(reply.clone()), settle) }, Pending(reply))
    }
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "async")))]
impl<T: Send + 'static> Vacancy<Reply<Returned<T>>> {
    /// A loan of `payload`, and the future that gets it back.
    pub fn lend(self, payload: T) -> (Loan<T>, Pending<Returned<T>>) {
        unsafe fn settle<V>(promise: Promise<V>, returned: Option<V>) {
            // SAFETY: `promise` made the target of a `Shared<Reply<V>>`, and this runs once.
            let reply = unsafe { Shared::from_raw(promise.place()) };
            deliver(reply, returned.ok_or(Failure::Cancelled));
        }

        // SAFETY: `settle` expects this kind of target.
        let (promise, pending) = unsafe { self.promise(settle::<Returned<T>>) };
        (Loan::new(payload, promise), pending)
    }
}

fn deliver<T>(reply: Shared<Reply<T>>, outcome: Result<T, Failure>) {
    // SAFETY: the lock is used while `reply` is held, and after that only while it is locked at
    // `Waiting`. The future then holds the slot too, and takes this lock before it lets go.
    let mut stage = unsafe { NonNull::from(&reply.0).as_ref() }.lock();
    let Stage::Waiting(waker) = &mut **stage else {
        drop(stage);
        Shared::count_discarded(&reply);
        return shield(|| drop(outcome));
    };
    // Let go first, so that whoever reads the outcome and drops the future finds the slot free.
    drop(reply);
    let waker = waker.take();
    **stage = Stage::Ready(outcome);
    drop(stage);
    waker.into_iter().for_each(wait_list::wake);
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Failure>;

    /// Once it has given its outcome, it stays pending.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut waker = Some(cx.waker().clone());
        let mut stage = self.0.0.lock();
        let outcome = match core::mem::replace(&mut **stage, Stage::Over) {
            Stage::Waiting(previous) => {
                **stage = Stage::Waiting(core::mem::replace(&mut waker, previous));
                Poll::Pending
            }
            Stage::Ready(outcome) => Poll::Ready(outcome),
            Stage::Over => Poll::Pending,
        };
        drop(stage);
        wait_list::discard(waker);
        outcome
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        let stage = core::mem::replace(&mut **self.0.0.lock(), Stage::Over);
        if let Stage::Ready(_) = stage {
            Shared::count_discarded(&self.0);
        }
        shield(|| drop(stage));
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}
