//! Futures that a dispatcher runs beside its handlers.
//!
//! Nothing here is in the kernel. The futures are in a pool, an ordinary handler polls them, and a
//! wake-up is a message to it.

mod delay;
#[allow(unsafe_code)]
mod poller;
mod room;
#[allow(unsafe_code)]
mod slot;

use core::fmt;
use core::marker::PhantomData;
use core::mem::replace;

pub use delay::AsyncDelay;
use poller::{Poller, Wakeup};
pub use room::HasRoom;
pub use slot::Spawned;
use slot::{Report, Slot};

use crate::completion::Completion;
use crate::dispatcher::runner::{Admits, Anywhere, Local, Runner};
use crate::error::{Refusal, Refused, SetupError};
use crate::mailbox::{Address, Mailbox, Permit};
use crate::options::Options;
use crate::pool::{Pool, PoolHandle, Vacancy};
use crate::sync::lock::Lock;

/// Static storage for `N` futures at once, each of up to `BYTES`. A larger one does not compile.
///
/// See [`Spawner`] for an example.
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
pub struct Futures<const N: usize, const BYTES: usize = 256> {
    wakeups: Mailbox<Wakeup, N>,
    slots: Pool<Slot<BYTES>, N>,
    /// It stays so after a shutdown. An old spawner, which may be a local one, would otherwise
    /// reach the next dispatcher's runners.
    is_taken: Lock<bool>,
}

impl<const N: usize, const BYTES: usize> Futures<N, BYTES> {
    const_fn! {
        /// Storage with every place free.
        pub const fn new() -> Self {
            Self { wakeups: Mailbox::new(), slots: Pool::new(), is_taken: Lock::new(false) }
        }
    }
}

/// Starts futures on a dispatcher, each of which gives its output to a [`Completion`]. It is two
/// pointers.
///
/// Its futures are polled one at a time, at its priority, and share one line of the figures. Their
/// wakers work from any thread or interrupt, and also during a shutdown, which waits for them up to
/// its limit. So cancel one that never ends when its handler is told to stop.
///
/// | if the future | it is dropped, its place is freed, and then the outcome is |
/// |---|---|
/// | returns | its output |
/// | is [cancelled](Spawned::cancel), or is woken when that is not [wanted](Completion::is_wanted) | [`Cancelled`](crate::Failure::Cancelled) |
/// | panics | [`Panicked`](crate::Failure::Panicked) |
/// | is still there at shutdown's limit | [`ShuttingDown`](crate::Failure::ShuttingDown) |
///
/// The futures are `Send`, unless it comes from a local runner, as a simulator's or an event loop's
/// does. `into` makes a plain one of that, for a handler that is to run on any backend.
///
/// # Interrupts
///
/// A future may be spawned, woken and cancelled in one, in constant time.
///
/// ```
/// # use postlude_core::*;
/// static FUTURES: Futures<2> = Futures::new();
/// static ANSWERS: Mailbox<Done<u32>, 2> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// let spawner = DISPATCHER.runner().spawner(&FUTURES, Priority::Low)?;
/// let asker = DISPATCHER.register(&ANSWERS, |done: Done<u32>| assert_eq!(done.result, Ok(42)))?;
/// spawner.spawn(async { 6 * 7 }, asker.completion()?)?;
/// while DISPATCHER.poll() == Status::Busy {}
/// # assert!(DISPATCHER.is_idle());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
pub struct Spawner<const BYTES: usize = 256, K = Anywhere> {
    /// It has a slot for each of the pool's, and a future uses one at most.
    wakeups: Address<Wakeup>,
    slots: PoolHandle<Slot<BYTES>>,
    kind: PhantomData<K>,
}

#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
impl<K> Runner<K> {
    /// Has this dispatcher run futures in `storage`, with a priority or a name.
    ///
    /// # Errors
    ///
    /// The storage has been given to a dispatcher before, even one that has stopped. Or this one is
    /// shutting down.
    #[inline]
    pub fn spawner<const N: usize, const BYTES: usize>(
        &self,
        storage: &'static Futures<N, BYTES>,
        options: impl Into<Options>,
    ) -> Result<Spawner<BYTES, K>, SetupError> {
        if replace(&mut **storage.is_taken.lock(), true) {
            return Err(SetupError::Occupied);
        }
        self.spawner_of(storage.wakeups.address(), storage.slots.handle(), options.into())
            .inspect_err(|_| **storage.is_taken.lock() = false)
    }

    /// Like [`spawner`](Self::spawner), with room for `futures` allocated from `A`.
    ///
    /// # Errors
    ///
    /// The number is zero, there is no memory, or the dispatcher is shutting down.
    #[cfg(feature = "host")]
    #[doc(hidden)]
    pub fn spawner_in<A: crate::storage::heap::Heap, const BYTES: usize>(
        &self,
        futures: usize,
        options: Options,
    ) -> Result<Spawner<BYTES, K>, SetupError> {
        self.spawner_of(Address::new_in::<A>(futures)?, PoolHandle::new_in::<A>(futures)?, options)
    }

    #[inline]
    fn spawner_of<const BYTES: usize>(
        &self,
        wakeups: Address<Wakeup>,
        slots: PoolHandle<Slot<BYTES>>,
        options: Options,
    ) -> Result<Spawner<BYTES, K>, SetupError> {
        let options = Options { name: options.name.or(Some("futures")), ..options };
        let wakeups = Poller::register(self, wakeups, options.resume_after_panic())?;
        Ok(Spawner { wakeups, slots, kind: PhantomData })
    }
}

/// A future and its completion, handed back.
type Unspawned<F> = Refused<(F, Completion<<F as Future>::Output>)>;

impl<const BYTES: usize, K> Spawner<BYTES, K> {
    /// Starts `future`, whose output goes to `completion`.
    ///
    /// # Errors
    ///
    /// Both come back if every place is in use, or the dispatcher is shutting down. Handlers can
    /// still spawn while a shutdown lets them finish.
    #[inline]
    pub fn spawn<F: Future + 'static>(
        &self,
        future: F,
        completion: Completion<F::Output>,
    ) -> Result<Spawned, Unspawned<F>>
    where
        K: Admits<F>,
    {
        match self.place() {
            Ok(place) => Ok(self.start(place, future, completion)),
            Err(reason) => Err(Refused::new(reason, (future, completion))),
        }
    }

    fn place(&self) -> Result<Place<BYTES>, Refusal> {
        Ok(Place { slot: self.slots.vacancy()?, first_poll: self.wakeups.sure_permit()? })
    }
}

/// All that a future needs to start. The permit is given back first, for the slot's next user.
struct Place<const BYTES: usize> {
    first_poll: Permit<Wakeup>,
    slot: Vacancy<Slot<BYTES>>,
}

impl<T: 'static> Report<T> for Completion<T> {
    fn completion(&self) -> &Completion<impl Sized> {
        self
    }

    fn report(self, result: Result<T, crate::failure::Failure>) {
        self.finish(result);
    }
}

/// The result can go to any thread, and so takes only futures that are `Send`.
impl<const BYTES: usize> From<Spawner<BYTES, Local>> for Spawner<BYTES> {
    fn from(Spawner { wakeups, slots, .. }: Spawner<BYTES, Local>) -> Self {
        Self { wakeups, slots, kind: PhantomData }
    }
}

impl<const BYTES: usize, K> Clone for Spawner<BYTES, K> {
    fn clone(&self) -> Self {
        Self { wakeups: self.wakeups.clone(), slots: self.slots.clone(), kind: PhantomData }
    }
}

impl<const N: usize, const BYTES: usize> Default for Futures<N, BYTES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize, const BYTES: usize> fmt::Debug for Futures<N, BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Futures").field("capacity", &N).finish_non_exhaustive()
    }
}

impl<const BYTES: usize, K> fmt::Debug for Spawner<BYTES, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.slots.figures()).finish()
    }
}
