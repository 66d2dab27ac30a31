//! The typed handle to a mailbox.

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;

use super::post::{Arrival, Attempt};
use super::{Generation, HandlerRoom, Header, Owner, Slot, State};
use crate::storage::counted::{Borrowed, Ref};
use crate::sync::{Count, Guard};
use crate::{Figures, Refused, SetupError};

/// Posts to one mailbox, whoever handles it.
///
/// It is one pointer, and may outlive the dispatcher.
///
/// # Interrupts
///
/// Every method that is not `async` may be called from an interrupt that the critical section
/// masks. None may be called from an NMI or a Unix signal handler.
///
/// ```
/// # use postlude_core::*;
/// struct Sensor {
///     readings: Address<i16>,
/// }
///
/// static READINGS: Mailbox<i16, 8> = Mailbox::new();
/// let sensor = Sensor { readings: READINGS.address() };
/// sensor.readings.post(-40)?;
/// # Ok::<(), Refused<i16>>(())
/// ```
pub struct Address<M> {
    header: Ref<Header>,
    /// Invariant. Every constructor requires `M: Send`, so the handle itself is always `Send`.
    message: PhantomData<fn(M) -> M>,
}

impl<M> Address<M> {
    /// Queues `message` for the handler. It takes constant time, and never waits or allocates.
    ///
    /// # Errors
    ///
    /// The message comes back, with the [reason](crate::Refusal), if the mailbox is full, its
    /// handler has gone, or its dispatcher is shutting down. The refusal is counted.
    #[inline]
    pub fn post(&self, message: M) -> Result<(), Refused<M>> {
        self.attempt(message, Attempt::Final)
    }

    /// Like [`post`](Self::post), for a caller who will try again: finding the mailbox full is
    /// not counted as a refusal.
    ///
    /// # Errors
    ///
    /// As for `post`.
    #[inline]
    pub fn offer(&self, message: M) -> Result<(), Refused<M>> {
        self.attempt(message, Attempt::Tentative)
    }

    /// The mailbox's load.
    pub fn figures(&self) -> Figures {
        self.header.figures()
    }

    /// A number that no other live mailbox has. Trace events carry it.
    pub fn id(&self) -> usize {
        self.header.id()
    }

    #[cfg_attr(feature = "host", inline(always))]
    #[cfg_attr(not(feature = "host"), inline)]
    fn attempt(&self, message: M, attempt: Attempt) -> Result<(), Refused<M>> {
        match self.header.admit(self.header.lock_to_post(), attempt) {
            Ok(state) => {
                // SAFETY: `admit` found room.
                unsafe { self.push(state, message, Arrival::Post) };
                Ok(())
            }
            Err(reason) => Err(Refused::new(reason, message)),
        }
    }

    /// Posts if that takes no call to the platform or the trace hook, and so may be done under a
    /// router's lock. Otherwise the message comes back, for an ordinary post.
    #[cfg(all(feature = "host", not(feature = "trace")))]
    #[inline]
    pub(crate) fn post_under_lock(&self, message: M) -> Result<crate::dispatcher::Wake, M> {
        let mut state = self.header.lock();
        if !(state.life.is_open() && state.lets_by() && self.header.claim_room(&mut state)) {
            return Err(message);
        }
        // SAFETY: as in `push`, and `claim_room` found a slot.
        unsafe { self.slot(state.index).with_mut(|slot| (*slot).write(message)) };
        Ok(self.header().enqueue(state))
    }

    /// # Safety
    ///
    /// `state` is this mailbox's, and a slot is free that nobody has reserved.
    #[inline]
    pub(super) unsafe fn push(&self, state: Guard<'_, State>, message: M, arrival: Arrival) {
        // SAFETY: the index is below the capacity. The slot is free, and the lock keeps other
        // posters from it; the token's holder reads it only once it is published.
        unsafe { self.slot(state.index).with_mut(|slot| (*slot).write(message)) };
        self.header().publish(state, arrival);
    }

    /// Moves a message out.
    ///
    /// # Safety
    ///
    /// The caller holds the token, and `index` is of a published message, which it takes once.
    #[inline]
    pub(crate) unsafe fn take(&self, index: Count) -> M {
        // SAFETY: a published slot is initialised, and no poster writes it until it is vacated.
        unsafe { self.slot(index).with(|slot| (*slot).assume_init_read()) }
    }

    /// # Safety
    ///
    /// `index` is below the capacity.
    #[inline]
    unsafe fn slot(&self, index: Count) -> &Slot<M> {
        // SAFETY: the block has that many slots for `M`, and lives as long as this handle.
        unsafe { self.header().element::<Slot<M>>(index as usize).as_ref() }
    }

    /// Gives the mailbox its handler.
    ///
    /// # Safety
    ///
    /// An `H` fits inline, `owner`'s binding is for `M` and `H`, and every runner of its scheduler
    /// may call and drop an `H`.
    #[inline]
    pub(crate) unsafe fn install<H>(
        &self,
        owner: Owner,
        handler: H,
    ) -> Result<Generation, Refused<H, SetupError>> {
        let handler = ManuallyDrop::new(handler);
        let room: &HandlerRoom = &self.header.front.handler;
        // SAFETY: it fits, and this runs only while the locked mailbox has no handler.
        let place = || unsafe { room.place::<H>().copy_from_nonoverlapping(&*handler, 1) };
        let installed = self.header().install(owner, place);
        installed.map_err(|reason| Refused::new(reason, ManuallyDrop::into_inner(handler)))
    }

    /// # Safety
    ///
    /// The block has slots for `M`, as many as its capacity says, and `M` is `Send + 'static`.
    #[inline]
    pub(crate) unsafe fn from_header(header: Ref<Header>) -> Self {
        Self { header, message: PhantomData }
    }

    /// An address that borrows `header`'s reference.
    ///
    /// # Safety
    ///
    /// As for [`from_header`](Self::from_header), and the result is not used beyond the borrow.
    #[inline]
    pub(crate) unsafe fn lent(header: Borrowed<'_, Header>) -> ManuallyDrop<Self> {
        // SAFETY: the reference that this pretends to own is never released.
        ManuallyDrop::new(unsafe { Self::from_header(Ref::from_raw(header.as_raw())) })
    }

    #[inline]
    pub(crate) fn header(&self) -> Borrowed<'_, Header> {
        self.header.borrow()
    }
}

#[cfg(feature = "host")]
mod on_heap {
    use core::mem::MaybeUninit;

    use super::*;
    use crate::storage::heap::{Heap, Shape, allocate, checked_capacity};

    /// Just below the wrap, so that every run of any length crosses it.
    const FIRST_POSITION: Count = Count::MAX - 2;

    // SAFETY: the header is the shared part.
    unsafe impl<M> Shape for Address<M> {
        type Shared = Header;
        type Header = Header;
        type Element = Slot<M>;

        unsafe fn empty(header: Borrowed<'_, Header>) {
            // SAFETY: nobody else can reach the mailbox, which is as good as holding its token.
            // Its handler, if it ever had one, was dropped before the roster let go.
            unsafe {
                let address = Self::lent(header);
                let mut index = header.front.seat.with(|seat| (*seat).index);
                for _ in 0..header.published().wrapping_sub(header.head()) {
                    drop(address.take(index));
                    index = header.following(index);
                }
            }
        }
    }

    impl<M: Send + 'static> Address<M> {
        /// Allocates a mailbox from `A`. It is freed with its last address, once it has no
        /// handler. Applications call `postlude::mailbox`.
        ///
        /// # Errors
        ///
        /// [`SetupError::BadCapacity`] or [`SetupError::OutOfMemory`].
        pub fn new_in<A: Heap>(capacity: usize) -> Result<Self, SetupError> {
            let count = checked_capacity(capacity)?;
            let header = allocate::<Self, A>(
                capacity,
                |tenure| Header::new(tenure, FIRST_POSITION),
                || Slot::new(MaybeUninit::uninit()),
            )?;
            header.set_capacity(count);
            // SAFETY: it was just made with that many slots for `M`.
            Ok(unsafe { Self::from_header(header) })
        }
    }
}

impl<M> Clone for Address<M> {
    #[inline]
    fn clone(&self) -> Self {
        Self { header: self.header.clone(), message: PhantomData }
    }
}

impl<M> From<&Self> for Address<M> {
    fn from(address: &Self) -> Self {
        address.clone()
    }
}

impl<M> PartialEq for Address<M> {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl<M> Eq for Address<M> {}

impl<M> fmt::Debug for Address<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({:#x})", self.id())
    }
}
