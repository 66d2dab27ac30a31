//! Dispatchers on an OS: sized at start-up, with several runners that spin before they sleep.

use core::fmt;
use core::ops::Deref;

use super::fork::Listed;
use super::runner::{Admits, Local, Runner};
use crate::error::{Refused, SetupError};
use crate::handler::{ConcurrentHandler, Context, Handler};
use crate::kernel::build::{Shard, StoreSlot, shards_for};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::source::table::Entry;
use crate::kernel::vtable::Binding;
use crate::life_event::LifeEvent;
use crate::mailbox::Address;
use crate::options::Options;
use crate::platform::Platform;
use crate::registration::Registration;
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::heap::{Array, Boxed, Heap, Shape, allocate, checked_capacity};
use crate::sync::MAX_CAPACITY;

/// The limits of a dispatcher on the heap. Start from the default, and change the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub struct Settings {
    /// How many threads run it. Up to 256 of them can each have a share of the ready queue, as a
    /// [`Worker`](crate::backend::Worker). The default is 1.
    pub runners: usize,
    /// Room for timers and flags. The default is 1,024.
    pub sources: usize,
    /// How many times a runner spins on an empty mailbox before it lets go. With any but 0, it also
    /// pauses for twice this to let a stream of posts form batches, and a pass gives up to 16 turns
    /// to a mailbox that has no rival. That pays only when the posters are on other CPUs. The
    /// default is 0.
    pub linger: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { runners: 1, sources: 1024, linger: 0 }
    }
}

#[repr(C)]
struct Block<P, A: Heap> {
    scheduler: Listed,
    platform: P,
    entries: Array<Entry, A>,
    slots: Array<StoreSlot, A>,
    shards: Array<Shard, A>,
}

// SAFETY: it is `repr(C)`, and starts with the scheduler.
unsafe impl<P, A: Heap> Shape for Block<P, A> {
    type Shared = Scheduler;
    type Header = Self;
    type Element = ();

    unsafe fn empty(block: Borrowed<'_, Scheduler>) {
        // SAFETY: `new_in` lists every block that it makes, and this is called once.
        unsafe { Listed::remove(block) }
    }
}

/// A handler too large for its mailbox's two words.
struct OnHeap<H, A: Heap>(Boxed<H, A>);

impl<M, H: Handler<M>, A: Heap> Handler<M> for OnHeap<H, A> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        H::handle(&mut self.0, message, cx);
    }

    #[inline]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        H::life_events(&self.0)
    }

    fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
        H::restart_after_panic(&mut self.0, cx)
    }
}

impl<M, H: ConcurrentHandler<M>, A: Heap> ConcurrentHandler<M> for OnHeap<H, A> {
    #[inline]
    fn handle(&self, message: M, cx: &Context<'_, M>) {
        H::handle(&self.0, message, cx);
    }

    #[inline]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        H::life_events(&self.0)
    }
}

// SAFETY: it owns an `H` as a `Box` would.
unsafe impl<H: Sync, A: Heap> Sync for OnHeap<H, A> {}

/// # For backends
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
impl<K> Runner<K> {
    /// Allocates a dispatcher from `A`. It is freed when it has shut down, and its last handle and
    /// mailbox have gone.
    ///
    /// # Errors
    ///
    /// [`SetupError::BadCapacity`] or [`SetupError::OutOfMemory`].
    pub fn new_in<A: Heap, P: Platform + Send + 'static>(
        platform: P,
        settings: Settings,
    ) -> Result<Self, SetupError> {
        let runners = checked_capacity(settings.runners)?;
        if settings.sources > MAX_CAPACITY {
            return Err(SetupError::BadCapacity);
        }
        let entries = Array::new(|_| Entry::new(), settings.sources)?;
        let slots = Array::new(|_| StoreSlot::new(), settings.sources)?;
        let shards = Array::new(|number| Shard::new(number as u8), shards_for(settings.runners))?;
        let block = |lifetime| {
            let mut scheduler = Scheduler::new(lifetime);
            // SAFETY: the shards were just made for it, and are freed with its block.
            unsafe { scheduler.set_runners(runners, settings.linger, shards.as_ptr()) };
            Block { scheduler: Listed::new(scheduler), platform, entries, slots, shards }
        };
        let scheduler = allocate::<Block<P, A>, A>(0, block, || ())?;
        // SAFETY: the block is new, starts with a `Listed`, and leaves the list in `empty`.
        unsafe { Listed::add(scheduler.borrow()) };
        // SAFETY: the block was just made with this type. The platform and the sources stay in it
        // as long as the scheduler does, which lends the platform for its own lifetime only. This
        // is the first runner.
        unsafe {
            let block = scheduler.borrow().as_raw().cast::<Block<P, A>>().as_ref();
            scheduler.lend_table(block.entries.as_ptr(), block.slots.as_ptr());
            scheduler.attach(&block.platform)?;
            Ok(Self::new(scheduler))
        }
    }

    /// Like [`register_with`](Self::register_with), for a handler of any size, which is moved to
    /// `A`.
    ///
    /// # Errors
    ///
    /// As for `register`, or [`SetupError::OutOfMemory`].
    pub fn register_in<A: Heap, M, H>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        // SAFETY: `K` admits the handler.
        unsafe { self.bind_in::<A, M, H>(mailbox, options, Binding::serial, handler) }
    }

    /// Like [`register_concurrent`](Self::register_concurrent), for a handler of any size, which
    /// is moved to `A`.
    ///
    /// # Errors
    ///
    /// As for `register`, or [`SetupError::OutOfMemory`].
    pub fn register_concurrent_in<A: Heap, M, H>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>>
    where
        H: ConcurrentHandler<M> + 'static,
        K: Admits<H>,
    {
        // SAFETY: `K` admits the handler.
        unsafe { self.bind_in::<A, M, H>(mailbox, options, Binding::concurrent, handler) }
    }

    /// Like [`try_register_from`](Self::try_register_from), for a handler of any size, which is moved to
    /// `A`.
    ///
    /// # Errors
    ///
    /// As for `try_register_from`, or [`SetupError::OutOfMemory`].
    #[doc(hidden)]
    pub fn register_from_in<A: Heap, M, H, E>(
        &self,
        mailbox: Address<M>,
        options: Options,
        build: impl FnOnce(&Registration<M>) -> Result<H, E>,
    ) -> Result<Registration<M>, E>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
        E: From<SetupError>,
    {
        let build = |registration: &Registration<M>| {
            let boxed = Boxed::<H, A>::new(build(registration)?);
            Ok(OnHeap(boxed.map_err(|_| SetupError::OutOfMemory)?))
        };
        // SAFETY: `K` admits the handler.
        unsafe { self.bind_from(mailbox, options.named_after::<H>(), build) }
    }

    /// # Safety
    ///
    /// A runner of this kind may call and drop an `H`.
    unsafe fn bind_in<A: Heap, M, H: 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        binding: impl FnOnce(&OnHeap<H, A>) -> Binding<M, OnHeap<H, A>>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        let boxed = Boxed::<H, A>::new(handler)
            .map_err(|handler| Refused::new(SetupError::OutOfMemory, handler))?;
        let handler = OnHeap(boxed);
        // SAFETY: the caller vouches for the kind.
        unsafe { self.bind(mailbox, options.named_after::<H>(), binding(&handler), handler) }
            .map_err(|refused| Refused::new(refused.reason, refused.payload.0.into_inner()))
    }

    /// A handle for other threads, which cannot run handlers.
    pub fn remote(&self) -> Remote {
        Remote(self.scheduler.clone())
    }
}

/// Whether the caller is inside one of `runner`'s passes, however many other dispatchers' lie
/// between. If so, no amount of polling from here finishes a shutdown.
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub fn inside_pass(runner: &Runner<Local>) -> bool {
    // No other thread can run a local dispatcher.
    runner.is_running()
}

/// Keeps a [`Scheduler`] within reach of any thread, whatever kind of runner it has.
#[derive(Clone)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub struct Remote(Ref<Scheduler>);

impl Remote {
    /// As [`Runner::share_shutdown`].
    ///
    /// # Errors
    ///
    /// As for that.
    pub fn share_shutdown(&self, other: &Self) -> Result<(), SetupError> {
        crate::kernel::lifecycle::group::join(&self.0, &other.0)
    }
}

impl Deref for Remote {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.0
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Remote").field(&*self.0).finish()
    }
}
