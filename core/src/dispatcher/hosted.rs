//! Dispatchers on an OS: sized at start-up, with several runners that spin before they sleep.

use core::fmt;
use core::ops::Deref;

use super::{Admits, Binding, Options, Runner, Scheduler};
use crate::mailbox::HandlerRoom;
use crate::source::HeapStorage;
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::heap::{Boxed, Heap, Shape, allocate, checked_capacity};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{AtomicCount, Count, Padded, spin_loop};
use crate::{
    Address, ConcurrentHandler, Context, Handler, Platform, Refused, Registration, SetupError,
};

/// The limits of a dispatcher on the heap. Start from the default, and change the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// How many threads poll it. The default is 1.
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

/// What a scheduler knows of its runners.
pub(super) struct Crew {
    /// Those beyond the first, so that a static dispatcher is all zeros.
    others: Count,
    linger: u32,
    spinners: Padded<AtomicCount>,
}

impl Crew {
    const_fn! {
        pub(super) const fn new() -> Self {
            Self { others: 0, linger: 0, spinners: Padded(AtomicCount::new(0)) }
        }
    }

    #[inline]
    pub(super) fn runners(&self) -> Count {
        self.others + 1
    }

    /// Asked under the queue's lock, which a spinner takes after it stops and before it sleeps. So
    /// a `true` means that it will see what the caller has queued.
    #[inline]
    pub(super) fn is_spinning(&self) -> bool {
        self.spinners.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn linger(&self) -> u32 {
        self.linger
    }
}

impl Scheduler {
    /// Spins until there is work, at most `spins` times, and returns whether there is. Meanwhile
    /// posters leave sleeping runners asleep, so the caller must next poll or prepare to sleep.
    pub fn spin(&self, spins: u32) -> bool {
        self.crew.spinners.fetch_add(1, Relaxed);
        let found = (0..spins).any(|_| {
            spin_loop();
            self.has_work()
        });
        self.crew.spinners.fetch_sub(1, Relaxed);
        found
    }
}

#[repr(C)]
struct Block<P, A: Heap> {
    scheduler: Scheduler,
    platform: P,
    sources: HeapStorage<A>,
}

// SAFETY: it is `repr(C)`, and starts with the scheduler.
unsafe impl<P, A: Heap> Shape for Block<P, A> {
    type Shared = Scheduler;
    type Header = Self;
    type Element = ();

    unsafe fn empty(_: Borrowed<'_, Scheduler>) {}
}

/// A handler too large for its mailbox's two words.
struct OnHeap<H, A: Heap>(Boxed<H, A>);

impl<M, H: Handler<M>, A: Heap> Handler<M> for OnHeap<H, A> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        H::handle(&mut self.0, message, cx);
    }
}

impl<M, H: ConcurrentHandler<M>, A: Heap> ConcurrentHandler<M> for OnHeap<H, A> {
    #[inline]
    fn handle(&self, message: M, cx: &Context<'_, M>) {
        H::handle(&self.0, message, cx);
    }
}

// SAFETY: it owns an `H` as a `Box` would.
unsafe impl<H: Sync, A: Heap> Sync for OnHeap<H, A> {}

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
        let others = checked_capacity(settings.runners)? - 1;
        let sources = HeapStorage::<A>::new(settings.sources)?;
        let block = |tenure| {
            let mut scheduler = Scheduler::new(tenure);
            (scheduler.crew.others, scheduler.crew.linger) = (others, settings.linger);
            Block { scheduler, platform, sources }
        };
        let scheduler = allocate::<Block<P, A>, A>(0, block, || ())?;
        // SAFETY: the block was just made with this type. The platform and the sources stay in it
        // as long as the scheduler does, which lends the platform for its own lifetime only. This
        // is the first runner.
        unsafe {
            let block = scheduler.borrow().as_raw().cast::<Block<P, A>>().as_ref();
            block.sources.lend_to(&mut scheduler.sources.lock());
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
        let binding = Binding::serial::<M, OnHeap<H, A>>();
        // SAFETY: the binding is for these types, and `K` admits the handler.
        unsafe { self.bind_in::<A, M, H>(mailbox, options, binding, handler) }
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
        let binding = Binding::concurrent::<M, OnHeap<H, A>>();
        // SAFETY: the binding is for these types, and `K` admits the handler.
        unsafe { self.bind_in::<A, M, H>(mailbox, options, binding, handler) }
    }

    /// # Safety
    ///
    /// `binding` is for `M` and `OnHeap<H, A>`, and a runner of this kind may call and drop an `H`.
    unsafe fn bind_in<A: Heap, M, H: 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        binding: &'static Binding,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        const { assert!(HandlerRoom::fits::<OnHeap<H, A>>()) };
        let boxed = Boxed::<H, A>::new(handler)
            .map_err(|handler| Refused::new(SetupError::OutOfMemory, handler))?;
        // SAFETY: the caller vouches for the binding and the kind.
        unsafe { self.bind(mailbox, options.named_after::<H>(), binding, OnHeap(boxed)) }
            .map_err(|refused| Refused::new(refused.reason, refused.payload.0.into_inner()))
    }

    /// A handle for other threads, which cannot run handlers.
    pub fn remote(&self) -> Remote {
        Remote(self.scheduler.clone())
    }
}

/// Keeps a [`Scheduler`] within reach of any thread, whatever kind of runner it has.
#[derive(Clone)]
pub struct Remote(Ref<Scheduler>);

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
