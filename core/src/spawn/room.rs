//! Back-pressure between handlers: a wait for room, as a future whose output is a message.

use super::slot::Report;
use super::{Spawned, Spawner};
use crate::completion::Completion;
use crate::error::{Refusal, Refused};
use crate::failure::Failure;
use crate::mailbox::{AdaptedAddress, AdaptedPermit, Address, Permit};
use crate::pool::{PoolHandle, Vacancy};

/// A mailbox or a pool, for [`Spawner::when_room`]. It is sealed.
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
pub trait HasRoom: Sized + sealed::Sealed {
    /// A slot of it, which stays free until it is used or dropped.
    type Room: 'static;

    #[doc(hidden)]
    fn into_room(self) -> impl Future<Output = Result<Self::Room, Refusal>> + Send + 'static;
}

mod sealed {
    pub trait Sealed {}

    impl<M> Sealed for super::Address<M> {}
    impl<T> Sealed for super::AdaptedAddress<T> {}
    impl<T> Sealed for super::PoolHandle<T> {}
}

impl<M: 'static> HasRoom for Address<M> {
    type Room = Permit<M>;

    async fn into_room(self) -> Result<Permit<M>, Refusal> {
        self.room().await
    }
}

impl<T> HasRoom for AdaptedAddress<T> {
    type Room = AdaptedPermit<T>;

    async fn into_room(self) -> Result<AdaptedPermit<T>, Refusal> {
        self.room().await
    }
}

impl<T: Send + 'static> HasRoom for PoolHandle<T> {
    type Room = Vacancy<T>;

    async fn into_room(self) -> Result<Vacancy<T>, Refusal> {
        Ok(self.room().await)
    }
}

impl<const BYTES: usize, K> Spawner<BYTES, K> {
    /// Waits for a free slot in a mailbox or a pool, and gives it to `completion`. A handler hears
    /// that as a message, and the slot is then its own. If the mailbox closes first, it hears
    /// [`Failure::Refused`].
    ///
    /// The wait is one of this spawner's futures, and fits in the default `BYTES`. It competes for
    /// slots as [`Address::room`] does, so a later wait may be served first.
    ///
    /// # Errors
    ///
    /// The completion comes back if every place is in use, or the dispatcher is shutting down.
    /// Handlers can still begin a wait while a shutdown lets them finish.
    ///
    /// ```
    /// # use postlude_core::*;
    /// # static FUTURES: Futures<1> = Futures::new();
    /// # static DISPATCHER: Dispatcher = Dispatcher::new();
    /// # let spawner = DISPATCHER.runner().spawner(&FUTURES, Priority::Normal)?;
    /// static LINES: Mailbox<&str, 1> = Mailbox::new();
    /// static WRITER: Mailbox<Done<Permit<&str>>, 1> = Mailbox::new();
    ///
    /// let writer = DISPATCHER.register(&WRITER, |room: Done<Permit<&str>>| {
    ///     room.result.unwrap().post("second");
    /// })?;
    /// LINES.post("first")?; // now it is full
    /// spawner.when_room(LINES.address(), writer.completion()?)?;
    ///
    /// DISPATCHER.register(&LINES, |line: &str| println!("{line}"))?;
    /// while DISPATCHER.poll() == Status::Busy {}
    /// # assert!(DISPATCHER.is_idle());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn when_room<S: HasRoom>(
        &self,
        slots: S,
        completion: Completion<S::Room>,
    ) -> Result<Spawned, Refused<Completion<S::Room>>> {
        match self.place() {
            Ok(place) => Ok(self.start_anywhere(place, slots.into_room(), OrRefused(completion))),
            Err(reason) => Err(Refused::new(reason, completion)),
        }
    }
}

/// Reports a refusal as a failure.
struct OrRefused<T>(Completion<T>);

impl<T: 'static> Report<Result<T, Refusal>> for OrRefused<T> {
    fn completion(&self) -> &Completion<impl Sized> {
        &self.0
    }

    fn report(self, result: Result<Result<T, Refusal>, Failure>) {
        self.0.pass_on(result.and_then(|room| room.map_err(Failure::Refused)));
    }
}
