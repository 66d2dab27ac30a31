//! Several completions that make one outcome.
//!
//! The scatter and each of its parts share the join's slot. Whoever lets go of it last frees the
//! slot and then reports, so the asker can use the slot again as soon as it hears.

use core::fmt;
use core::mem::{ManuallyDrop, replace};
use core::ops::Deref;
use core::ptr::NonNull;

use heapless::Vec;

use super::promise::Wish;
use super::{Completion, Done, Promise};
use crate::error::Refusal;
use crate::failure::Failure;
use crate::pool::{Owned, Shared, Vacancy};
use crate::sync::lock::Lock;
use crate::unwind::shield;

/// Where the outcomes of up to `N` parts gather. Keep them in a [`Pool`](crate::Pool).
///
/// A join has its slot until every part has ended. To bound that, give each part a
/// `with_time_limit`: a silent worker's part then ends as [`Failure::TimedOut`].
///
/// # Interrupts
///
/// Parts may be made and finished in one.
///
/// ```
/// # use postlude_core::*;
/// static JOINS: Pool<Join<u32, 4>, 1> = Pool::new();
/// static SQUARES: Mailbox<(u32, Completion<u32>), 4> = Mailbox::new();
/// static TOTALS: Mailbox<Done<Outcomes<u32, 4>>, 1> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// DISPATCHER.register(&SQUARES, |(n, part): (u32, Completion<u32>)| part.complete(n * n))?;
/// let totals = DISPATCHER.register(&TOTALS, |done: Done<Outcomes<u32, 4>>| {
///     assert_eq!(*done.result.unwrap(), [Ok(1), Ok(4), Ok(9)]);
/// })?;
///
/// let scatter = JOINS.handle().vacancy()?.join_all(totals.completion()?);
/// for n in 1..=3 {
///     SQUARES.post((n, scatter.part()?))?;
/// }
/// drop(scatter); // there are no more parts
/// while DISPATCHER.poll() == Status::Busy {}
/// # assert_eq!(totals.figures().reserved + totals.figures().depth, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Join<T, const N: usize>(Lock<Gathering<T, N>>);

struct Gathering<T, const N: usize> {
    /// One for each part so far. That of a part which is still out is a failure.
    outcomes: Vec<Result<T, Failure>, N>,
    asker: Asker<T, N>,
}

enum Asker<T, const N: usize> {
    WantsAll(Completion<Outcomes<T, N>>),
    WantsFirst(Completion<T>),
    Answered,
}

/// Makes the parts of a [`Join`]. The join ends when they have, and this has been dropped.
///
/// See `Join` for an example.
#[must_use = "dropping it ends the join with the parts that it has"]
pub struct Scatter<T, const N: usize>(ManuallyDrop<Shared<Join<T, N>>>);

/// How each part of a [`Join`] ended, in the order in which they were made. It dereferences to a
/// slice.
///
/// See `Join` for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcomes<T, const N: usize>(Vec<Result<T, Failure>, N>);

impl<T: Send + 'static, const N: usize> Vacancy<Join<T, N>> {
    /// Begins a join that gives `completion` the outcome of every part.
    pub fn join_all(self, completion: Completion<Outcomes<T, N>>) -> Scatter<T, N> {
        self.scatter(Asker::WantsAll(completion))
    }

    /// Begins a join that gives `completion` the first value, after which the other parts are not
    /// [wanted](Completion::is_wanted). If every part fails, it gets the failure of the one that was
    /// made first, and with no parts it is abandoned.
    pub fn join_first(self, completion: Completion<T>) -> Scatter<T, N> {
        self.scatter(Asker::WantsFirst(completion))
    }

    fn scatter(self, asker: Asker<T, N>) -> Scatter<T, N> {
        let join = self.fill(Join(Lock::new(Gathering { outcomes: Vec::new(), asker })));
        Scatter(ManuallyDrop::new(join.share()))
    }
}

impl<T: Send + 'static, const N: usize> Scatter<T, N> {
    /// One more part. Its key is its index, and if it is cancelled it ends as
    /// [`Failure::Cancelled`].
    ///
    /// # Errors
    ///
    /// [`Refusal::Full`] if the join has had `N`.
    pub fn part(&self) -> Result<Completion<T>, Refusal> {
        const { assert!(align_of::<Join<T, N>>() >= 4) };
        let mut gathering = self.0.0.lock();
        let index = gathering.outcomes.len() as u64;
        gathering.outcomes.push(Err(Failure::Abandoned)).map_err(|_| Refusal::Full)?;
        drop(gathering);
        let place = Shared::into_raw(Shared::clone(&self.0));
        // SAFETY: both functions take the place for this type of `Shared`, which is `Send`.
        let promise = unsafe { Promise::to_join(place, index, settle::<T, N>, ask::<T, N>) };
        Ok(Completion { promise: Some(promise) })
    }
}

unsafe fn settle<T, const N: usize>(promise: Promise<Done<T>>, done: Option<Done<T>>) {
    // SAFETY: `part` made the place of this type of `Shared`, and a promise is settled once.
    let join = unsafe { Shared::<Join<T, N>>::from_raw(promise.place()) };
    let result = done.map_or(Err(Failure::Cancelled), |done| done.result);
    let mut gathering = join.0.lock();
    match (replace(&mut gathering.asker, Asker::Answered), result) {
        (Asker::WantsFirst(completion), Ok(value)) => {
            drop(gathering);
            let_go(join);
            completion.pass_on(Ok(value));
        }
        (Asker::Answered, Ok(late)) => {
            drop(gathering);
            Shared::count_discarded(&join);
            let_go(join);
            shield(|| drop(late));
        }
        (asker, result) => {
            gathering.asker = asker;
            if let Some(outcome) = gathering.outcomes.get_mut(promise.key() as usize) {
                *outcome = result;
            }
            drop(gathering);
            let_go(join);
        }
    }
}

unsafe fn ask<T, const N: usize>(place: NonNull<()>) -> Wish {
    // SAFETY: `part` made the place of this type of `Shared`, which its promise still owns.
    let join = ManuallyDrop::new(unsafe { Shared::<Join<T, N>>::from_raw(place) });
    let wish = match &join.0.lock().asker {
        Asker::WantsAll(completion) => completion.promise.as_ref().map(Promise::wish),
        Asker::WantsFirst(completion) => completion.promise.as_ref().map(Promise::wish),
        Asker::Answered => None,
    };
    wish.unwrap_or(Wish::Known(false))
}

fn let_go<T, const N: usize>(join: Shared<Join<T, N>>) {
    let Some(join) = Shared::release(join) else { return };
    let Gathering { outcomes, asker } = Owned::into_inner(join).0.into_inner();
    match (asker, outcomes.first()) {
        (Asker::WantsAll(completion), _) => completion.pass_on(Ok(Outcomes(outcomes))),
        (Asker::WantsFirst(completion), Some(&Err(failure))) => completion.fail(failure),
        (Asker::WantsFirst(_) | Asker::Answered, _) => {}
    }
}

impl<T, const N: usize> Drop for Scatter<T, N> {
    fn drop(&mut self) {
        // SAFETY: this is its last use.
        let_go(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

impl<T, const N: usize> Deref for Outcomes<T, N> {
    type Target = [Result<T, Failure>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T, const N: usize> IntoIterator for Outcomes<T, N> {
    type Item = Result<T, Failure>;
    type IntoIter = core::iter::Flatten<core::array::IntoIter<Option<Self::Item>, N>>;

    fn into_iter(self) -> Self::IntoIter {
        // By way of an array, so that no type of `heapless` is in the API.
        let mut results = self.0.into_iter();
        core::array::from_fn(|_| results.next()).into_iter().flatten()
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a Outcomes<T, N> {
    type Item = &'a Result<T, Failure>;
    type IntoIter = core::slice::Iter<'a, Result<T, Failure>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T, const N: usize> fmt::Debug for Join<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").finish_non_exhaustive()
    }
}

impl<T, const N: usize> fmt::Debug for Scatter<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scatter").finish_non_exhaustive()
    }
}
