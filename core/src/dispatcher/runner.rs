//! The right to register handlers with a dispatcher, and to run them.

use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;

use crate::error::{Refused, SetupError};
use crate::handler::{ConcurrentHandler, Handler};
use crate::kernel::Status;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::vtable::{Binding, Runnable};
use crate::mailbox::Address;
use crate::options::Options;
use crate::registration::Registration;
use crate::storage::counted::Ref;

/// Marks a [`Runner`] that any thread or interrupt may poll. Its handlers are `Send`.
#[derive(Debug)]
pub struct Anywhere(());

/// Marks a [`Runner`] that stays where it was made. Its handlers need not be `Send`.
#[derive(Debug)]
pub struct Local(PhantomData<*const ()>);

/// Says that a kind of [`Runner`] can serve a handler of type `H`. It is sealed.
#[diagnostic::on_unimplemented(note = "a handler is `Send`, unless its runner is a local one")]
pub trait Admits<H>: sealed::Sealed<H> {}

impl<H: Send> Admits<H> for Anywhere {}
impl<H> Admits<H> for Local {}

mod sealed {
    pub trait Sealed<H> {}

    impl<H: Send> Sealed<H> for super::Anywhere {}
    impl<H> Sealed<H> for super::Local {}
}

/// Registers handlers with a dispatcher and runs them, wherever that dispatcher is stored.
///
/// ```
/// # use postlude_core::*;
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// fn drain(runner: &Runner) {
///     while runner.poll() == Status::Busy {}
/// }
/// drain(&DISPATCHER.runner());
/// ```
pub struct Runner<K = Anywhere> {
    pub(super) scheduler: Ref<Scheduler>,
    kind: PhantomData<K>,
}

impl<K> Runner<K> {
    /// # Safety
    ///
    /// Every runner of `scheduler` is of kind `K`, and if that is [`Local`], a clone of this one.
    #[inline]
    pub(super) unsafe fn new(scheduler: Ref<Scheduler>) -> Self {
        Self { scheduler, kind: PhantomData }
    }

    /// Makes `handler` the one that `mailbox`'s messages go to, one at a time and in order.
    ///
    /// The handler is stored in the mailbox, in two words. A larger one does not compile: put it
    /// in a [`Pool`](crate::Pool) and register the [`Owned`](crate::Owned), or see
    /// [`by_ref`](crate::by_ref).
    ///
    /// # Errors
    ///
    /// The handler comes back if the mailbox has one, or the dispatcher is shutting down.
    ///
    /// ```
    /// # use postlude_core::*;
    /// # static DISPATCHER: Dispatcher = Dispatcher::new();
    /// struct Histogram([u32; 256]);
    ///
    /// impl Handler<u8> for Histogram {
    ///     fn handle(&mut self, byte: u8, _: &Context<u8>) {
    ///         self.0[usize::from(byte)] += 1;
    ///     }
    /// }
    ///
    /// static BYTES: Mailbox<u8, 16> = Mailbox::new();
    /// static STATE: Pool<Histogram, 1> = Pool::new();
    /// DISPATCHER.runner().register(&BYTES, STATE.take(Histogram([0; 256]))?)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn register<M, H>(
        &self,
        mailbox: impl Into<Address<M>>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        self.register_with(mailbox, Options::new(), handler)
    }

    /// Like [`register`](Self::register), with a priority, a name, or other options.
    ///
    /// # Errors
    ///
    /// As for `register`.
    #[inline]
    pub fn register_with<M, H>(
        &self,
        mailbox: impl Into<Address<M>>,
        options: impl Into<Options>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        let options = options.into().named_after::<H>();
        // SAFETY: `K` admits the handler.
        unsafe { self.bind(mailbox.into(), options, Binding::serial(&handler), handler) }
    }

    /// Like [`register_with`](Self::register_with), for a handler that runs on several runners at
    /// once.
    ///
    /// # Errors
    ///
    /// As for [`register`](Self::register).
    #[inline]
    pub fn register_concurrent<M, H>(
        &self,
        mailbox: impl Into<Address<M>>,
        options: impl Into<Options>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: ConcurrentHandler<M> + 'static,
        K: Admits<H>,
    {
        let options = options.into().named_after::<H>();
        // SAFETY: `K` admits the handler.
        unsafe { self.bind(mailbox.into(), options, Binding::concurrent(&handler), handler) }
    }

    /// # Safety
    ///
    /// A runner of this kind may call and drop an `H`.
    #[inline]
    pub(crate) unsafe fn bind<M, H: 'static>(
        &self,
        address: Address<M>,
        options: Options,
        binding: Binding<M, H>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        // SAFETY: the caller vouches for this kind of runner, and all the others are of that kind.
        let generation =
            unsafe { address.mailbox.install(&self.scheduler, binding, options, handler) }?;
        Ok(Registration::new(address, generation))
    }

    /// Has the two dispatchers, and any that either has been joined to, shut down as one. On a host,
    /// `postlude::Group` does this and more.
    ///
    /// A [request](Scheduler::request_shutdown) to one then reaches all, with its limit. Their
    /// handlers may post to each other until all are quiet, so all must be run until they stop.
    ///
    /// # Errors
    ///
    /// [`SetupError::ShuttingDown`] if either is, and [`SetupError::Occupied`] if they are the same
    /// or both have been joined already.
    ///
    /// ```
    /// # use postlude_core::*;
    /// static URGENT: Dispatcher = Dispatcher::new();
    /// static BACKGROUND: Dispatcher = Dispatcher::new();
    ///
    /// URGENT.runner().share_shutdown(&BACKGROUND.runner())?;
    /// BACKGROUND.request_shutdown(core::time::Duration::from_secs(1));
    /// assert!(URGENT.is_shutting_down());
    /// # Ok::<(), SetupError>(())
    /// ```
    #[cfg(feature = "lifecycle")]
    pub fn share_shutdown<L>(&self, other: &Runner<L>) -> Result<(), SetupError> {
        crate::kernel::lifecycle::group::join(&self.scheduler, &other.scheduler)
    }

    /// Runs one pass, of fewer than two turns' worth of messages, and says what remains. It never
    /// sleeps. One that lingers may make it 16 times as long, while only one mailbox has work.
    #[inline]
    pub fn poll(&self) -> Status {
        self.runnable().pass(self.scheduler.turn()).0
    }

    #[inline(always)]
    pub(crate) fn runnable(&self) -> Runnable<'_> {
        // SAFETY: the handlers are `Send`, or were registered by this runner, which is not.
        unsafe { Runnable::new(&self.scheduler) }
    }

    /// Runs until a handler has been called once. Returns `false` if there was no call to make.
    pub fn step(&self) -> bool {
        loop {
            match self.runnable().pass(1) {
                (Status::Busy, 0) => {}
                (_, calls) => return calls > 0,
            }
        }
    }
}

impl<K> Deref for Runner<K> {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl<K> Clone for Runner<K> {
    fn clone(&self) -> Self {
        Self { scheduler: self.scheduler.clone(), kind: PhantomData }
    }
}

impl<K> fmt::Debug for Runner<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runner").field(&*self.scheduler).finish()
    }
}
