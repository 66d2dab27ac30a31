//! A mailbox's slots, and the only handles that know what type of message they hold.
//!
//! A mailbox is one block: a [`Header`], and then a slot for each message. A [`Handle<M>`] points
//! to a block whose slots are for `M`, as many as its capacity says. With that, and with an
//! [`Admitted`] to prove that the tail's slot is free, posting is safe.

use core::convert::Infallible;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::NonNull;

use super::admission::{Admitted, Arrival, Attempt, Capacity};
use super::header::{Header, MailboxGuard};
use super::lifecycle::{Generation, Life};
use super::sleep::Wake;
use crate::director;
use crate::error::{Refusal, Refused};
use crate::features::{HOST, RECOVERY};
use crate::storage::counted::{Borrowed, Lifetime, Ref};
use crate::sync::prefetch::prepare_to_write;
use crate::sync::{MAX_CAPACITY, UnsafeCell};
use crate::unwind::shield;

pub(super) type Slot<M> = UnsafeCell<MaybeUninit<M>>;

/// About what a poster writes in the time that a cache line takes to come from another CPU.
const BYTES_AHEAD: usize = 384;

/// Moves a message out of a slot.
///
/// # Safety
///
/// `slot` is a `Slot<M>` with a message in it, which nobody else takes or overwrites meanwhile.
#[inline(always)]
pub(super) unsafe fn read<M>(slot: NonNull<()>) -> M {
    // SAFETY: the caller vouches for all of it.
    unsafe { slot.cast::<Slot<M>>().as_ref().with(|slot| (*slot).assume_init_read()) }
}

/// Like [`read`], to a `place` that is known to be elsewhere, so that firmware links no `memmove`.
///
/// # Safety
///
/// As for `read`, and `place` has room for an `M` outside the mailbox.
#[inline(always)]
pub(super) unsafe fn read_to<M>(slot: NonNull<()>, place: *mut M) {
    // SAFETY: the caller vouches for all of it.
    unsafe {
        slot.cast::<Slot<M>>().as_ref().with(|it| place.copy_from_nonoverlapping(it.cast(), 1))
    }
}

impl Borrowed<'_, Header> {
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and `index` is below its capacity.
    #[inline(always)]
    pub(super) unsafe fn slot<M>(self, index: usize) -> NonNull<()> {
        // SAFETY: the caller vouches for both.
        unsafe { self.element::<Slot<M>>(index).cast() }
    }
}

/// A mailbox in static storage.
#[repr(C)]
pub(crate) struct Block<M, const N: usize> {
    header: Header,
    slots: [Slot<M>; N],
}

// SAFETY: each message is moved in by one poster and out by one token holder, never shared.
unsafe impl<M: Send, const N: usize> Sync for Block<M, N> {}

impl<M: Send + 'static, const N: usize> Block<M, N> {
    const_fn! {
        pub(crate) const fn new() -> Self {
            const { assert!(N >= 1 && N <= MAX_CAPACITY, "a Mailbox's capacity is zero or too large") };
            Self {
                header: Header::new(Lifetime::forever(), 0),
                slots: array![UnsafeCell::new(MaybeUninit::uninit()); N],
            }
        }
    }

    #[inline(always)]
    pub(crate) fn handle(&'static self) -> Handle<M> {
        // Set here and not in `new`, so that the static is all zeros and takes no flash.
        self.header.set_capacity(N);
        self.handle_without_capacity()
    }

    /// A post that knows the capacity at compile time.
    #[inline(always)]
    pub(crate) fn post(&'static self, message: M) -> Result<(), Refused<M>> {
        let handle = if HOST { self.handle() } else { self.handle_without_capacity() };
        handle.post_within(Capacity::Constant(N), message, Attempt::Final)
    }

    #[inline(always)]
    fn handle_without_capacity(&'static self) -> Handle<M> {
        // SAFETY: this is a static `repr(C)` block of a header and its `N` slots for `M`.
        unsafe { Handle::from_header(Ref::from_static(self)) }
    }
}

/// Keeps a mailbox of `M`s alive.
pub(crate) struct Handle<M> {
    header: Ref<Header>,
    /// Invariant. Every constructor requires `M: Send`, so the handle itself is always `Send`.
    message: PhantomData<fn(M) -> M>,
}

impl<M> Handle<M> {
    /// # Safety
    ///
    /// The block has slots for `M`, no fewer than its capacity says, and `M` is `Send + 'static`.
    #[inline(always)]
    pub(crate) unsafe fn from_header(header: Ref<Header>) -> Self {
        Self { header, message: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn header(&self) -> Borrowed<'_, Header> {
        self.header.borrow()
    }

    #[inline(always)]
    pub(crate) fn post(&self, message: M, attempt: Attempt) -> Result<(), Refused<M>> {
        self.post_within(Capacity::Stored(self.header.capacity()), message, attempt)
    }

    #[inline(always)]
    fn post_within(
        &self,
        capacity: Capacity,
        message: M,
        attempt: Attempt,
    ) -> Result<(), Refused<M>> {
        if !HOST {
            return self.post_with_care(capacity, message, attempt);
        }
        let _pauses = director::pause_around();
        if let Err(reason) = self.header().simulate_full(attempt) {
            return Err(Refused::new(reason, message));
        }
        match self.header().admit_as_usual() {
            Some(admitted) => {
                self.write(admitted, capacity, message).publish(Arrival::Post);
                Ok(())
            }
            None => self.post_out_of_line(message, attempt),
        }
    }

    /// With these calls elsewhere, a host's usual post keeps nothing in registers across one.
    #[cold]
    #[inline(never)]
    fn post_out_of_line(&self, message: M, attempt: Attempt) -> Result<(), Refused<M>> {
        self.post_with_care(Capacity::Stored(self.header.capacity()), message, attempt)
    }

    #[inline(always)]
    fn post_with_care(
        &self,
        capacity: Capacity,
        message: M,
        attempt: Attempt,
    ) -> Result<(), Refused<M>> {
        match self.header().lock_to_post().admit(capacity.get(), attempt) {
            Ok(admitted) => {
                self.write(admitted, capacity, message).publish(Arrival::Post);
                Ok(())
            }
            Err(reason) => Err(Refused::new(reason, message)),
        }
    }

    /// Posts if that runs no code from outside the library, and so may be done under a router's
    /// lock. Otherwise the message comes back, for an ordinary post.
    #[inline(always)]
    pub(crate) fn post_under_lock(&self, message: M) -> Result<Wake, M> {
        let capacity = self.header.capacity();
        self.header.right_of_way.give();
        match self.header().lock().admit_quietly(capacity) {
            Some(admitted) => {
                Ok(self.write(admitted, Capacity::Stored(capacity), message).publish_quietly())
            }
            None => Err(message),
        }
    }

    /// Posts what `construct` makes to the handler of `generation`, and to no later one. If that
    /// panics, the loss is counted.
    #[inline]
    pub(crate) fn post_to(
        &self,
        generation: Generation,
        construct: impl FnOnce() -> M,
    ) -> Result<(), Refusal> {
        let (header, capacity) = (self.header(), self.header.capacity());
        let _pauses = director::pause_around();
        header.simulate_full(Attempt::Final)?;
        let Some(message) = header.construct_outcome(construct) else { return Ok(()) };
        match header.admit_as_usual_if(|mailbox| mailbox.generation() == generation) {
            Some(admitted) => {
                self.write(admitted, Capacity::Stored(capacity), message).publish(Arrival::Post);
                Ok(())
            }
            None => self.post_to_out_of_line(generation, message),
        }
    }

    #[cold]
    #[inline(never)]
    fn post_to_out_of_line(&self, generation: Generation, message: M) -> Result<(), Refusal> {
        let capacity = self.header.capacity();
        let admitted = self.header().lock_to_post().admit(capacity, Attempt::Final);
        match admitted.and_then(|admitted| admitted.only_for(generation)) {
            Ok(admitted) => {
                self.write(admitted, Capacity::Stored(capacity), message).publish(Arrival::Post);
                Ok(())
            }
            Err(reason) => {
                shield(|| drop(message));
                Err(reason)
            }
        }
    }

    /// A handle that can do all but post, since there is no such message. It must not be given a
    /// handler.
    #[inline]
    pub(crate) fn untyped(&self) -> Handle<Infallible> {
        Handle { header: self.header.clone(), message: PhantomData }
    }

    /// Puts `message` in the tail's slot. `admitted` is for this mailbox.
    #[inline(always)]
    fn write<'a>(
        &self,
        admitted: Admitted<'a>,
        capacity: Capacity,
        message: M,
    ) -> MailboxGuard<'a> {
        let mailbox = admitted.into_guard();
        debug_assert!(mailbox.header().as_raw() == self.header().as_raw());
        let index = mailbox.tail_index(capacity);
        // SAFETY: the index is below the capacity. The slot is free, and the lock keeps other
        // posters from it; the token's holder reads it only once it is published.
        let slot = unsafe {
            let slot = self.header().element::<Slot<M>>(index);
            slot.as_ref().with_mut(|slot| (*slot).write(message));
            slot
        };
        // In a stream, the slots to come were last read by another CPU.
        let ahead = BYTES_AHEAD.div_ceil(size_of::<M>().max(1));
        if HOST && !mailbox.token_rests() && index + ahead < capacity.get() {
            prepare_to_write(slot.as_ptr().wrapping_add(ahead));
        }
        mailbox
    }

    /// The caller's `wrap` saves a `Result<Reservation, _>`, which would be copied byte by byte.
    #[inline]
    pub(crate) fn reserve<R>(
        &self,
        attempt: Attempt,
        wrap: impl FnOnce(Reservation<M>) -> R,
    ) -> Result<R, Refusal> {
        let generation = self.header().reserve(attempt)?;
        let raw = RawReservation { place: self.header().as_raw().cast(), generation };
        // SAFETY: the mailbox is for `M`, and has just counted this reservation.
        Ok(wrap(unsafe { Reservation::from_raw(raw) }))
    }

    /// The same, and `look` sees the mailbox under the lock that this takes.
    #[cfg(all(feature = "sources", feature = "lifecycle"))]
    #[inline]
    pub(crate) fn reserve_and<R>(
        &self,
        look: impl FnOnce(&super::header::Locked<'_>) -> R,
    ) -> Result<(Reservation<M>, R), Refusal> {
        self.header().simulate_full(Attempt::Final)?;
        let (generation, seen) = self.header().reserve_under_lock(Attempt::Final, look)?;
        let raw = RawReservation { place: self.header().as_raw().cast(), generation };
        // SAFETY: as in `reserve`.
        Ok((unsafe { Reservation::from_raw(raw) }, seen))
    }
}

impl<M> Clone for Handle<M> {
    #[inline]
    fn clone(&self) -> Self {
        Self { header: self.header.clone(), message: PhantomData }
    }
}

/// One slot of a mailbox, kept free. Dropping it frees the slot.
pub(crate) struct Reservation<M> {
    /// The reference that all of the mailbox's reservations share.
    mailbox: ManuallyDrop<Handle<M>>,
    generation: Generation,
}

/// A [`Reservation`] with its message type erased. Dropping it leaks the slot.
#[derive(Clone, Copy)]
pub(crate) struct RawReservation {
    pub(crate) place: NonNull<()>,
    pub(crate) generation: Generation,
}

impl<M> Reservation<M> {
    /// Queues `message`. If the handler has gone meanwhile, it is dropped and counted.
    #[inline]
    pub(crate) fn fill(self, message: M, arrival: Arrival) {
        let _pauses = director::pause_around();
        let this = ManuallyDrop::new(self);
        let (handle, mut mailbox) = (&this.mailbox, this.mailbox.header().lock_to_post());
        // SAFETY: `redeem` ends the reservation.
        let _reference = unsafe { Self::take_reference_if_last(&mut mailbox) };
        let Some(admitted) = mailbox.redeem(this.generation, arrival) else {
            return shield(|| drop(message));
        };
        let capacity = Capacity::Stored(handle.header.capacity());
        handle.write(admitted, capacity, message).publish(arrival);
    }

    /// Queues what `construct` makes. If that panics, the loss is counted and the slot is freed.
    #[inline]
    pub(crate) fn fill_with(self, construct: impl FnOnce() -> M, arrival: Arrival) {
        if !RECOVERY {
            return self.fill(construct(), arrival);
        }
        if let Some(message) = self.mailbox.header().construct_outcome(construct) {
            self.fill(message, arrival);
        }
    }

    /// # Safety
    ///
    /// The caller ends a reservation before it unlocks, and keeps the result until it has unlocked.
    #[inline(always)]
    unsafe fn take_reference_if_last(mailbox: &mut MailboxGuard<'_>) -> Option<Ref<Header>> {
        // SAFETY: the first reservation took a reference, which no other is left to use.
        mailbox.has_one_reservation().then(|| unsafe { Ref::from_raw(mailbox.header().as_raw()) })
    }

    #[inline(always)]
    pub(crate) fn into_raw(self) -> RawReservation {
        let this = ManuallyDrop::new(self);
        RawReservation { place: this.mailbox.header().as_raw().cast(), generation: this.generation }
    }

    /// # Safety
    ///
    /// `raw` is a reservation in a mailbox for `M`, and is used once.
    #[inline(always)]
    pub(crate) unsafe fn from_raw(raw: RawReservation) -> Self {
        // SAFETY: the caller vouches for the type, and the reservation keeps the mailbox alive.
        let mailbox = unsafe { Handle::from_header(Ref::from_raw(raw.place.cast())) };
        Self { mailbox: ManuallyDrop::new(mailbox), generation: raw.generation }
    }

    /// That of the handler that it is for.
    #[inline(always)]
    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    /// Whether a message in it would be handled, as things stand.
    pub(crate) fn has_receiver(&self) -> bool {
        let mailbox = self.mailbox.header().lock();
        !(mailbox.is_late(self.generation) || mailbox.life.get().is_some_and(Life::discards))
    }

    /// The address of the platform of its mailbox's dispatcher.
    #[cfg(feature = "host")]
    pub(crate) fn platform_address(&self) -> Option<usize> {
        self.mailbox.header().lock().scheduler.as_ref()?.platform_address()
    }

    pub(crate) fn mailbox_id(&self) -> usize {
        self.mailbox.header.id()
    }
}

impl<M> Drop for Reservation<M> {
    #[inline]
    fn drop(&mut self) {
        let mut mailbox = self.mailbox.header().lock();
        // SAFETY: the next line ends the reservation.
        let _reference = unsafe { Self::take_reference_if_last(&mut mailbox) };
        mailbox.cancel_reservation(self.generation);
    }
}

#[cfg(feature = "host")]
mod on_heap {
    use super::super::token::Token;
    use super::*;
    use crate::error::SetupError;
    use crate::storage::heap::{Heap, Shape, allocate, checked_capacity};
    use crate::sync::Count;

    /// Just below the wrap, so that every run of any length crosses it.
    const FIRST_POSITION: Count = Count::MAX - 2;

    // SAFETY: the header is the shared part.
    unsafe impl<M> Shape for Handle<M> {
        type Shared = Header;
        type Header = Header;
        type Element = Slot<M>;

        unsafe fn empty(header: Borrowed<'_, Header>) {
            // SAFETY: nobody else can reach the mailbox, whose slots are for `M`. Its handler, if
            // it ever had one, was dropped before the registry let go.
            unsafe {
                let token = Token::of_last_reference(header);
                while token.waiting() > 0 {
                    let message = header.take::<M>();
                    shield(|| drop(message));
                }
            }
        }
    }

    impl<M: Send + 'static> Handle<M> {
        pub(crate) fn new_in<A: Heap>(capacity: usize) -> Result<Self, SetupError> {
            checked_capacity(capacity)?;
            let header = allocate::<Self, A>(
                capacity,
                |lifetime| Header::new(lifetime, FIRST_POSITION),
                || Slot::new(MaybeUninit::uninit()),
            )?;
            header.set_capacity(capacity);
            // SAFETY: it was just made with that many slots for `M`.
            Ok(unsafe { Self::from_header(header) })
        }
    }
}
