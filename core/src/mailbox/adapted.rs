//! Addresses that make their mailbox's message of some other type.
//!
//! One is an untyped handle, which can reserve a slot, and the functions that fill such a slot.
//! They are made together, so the functions only ever get the mailbox that they were made for.

use core::convert::Infallible;
use core::fmt;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::{Address, Mailbox, Permit};
use crate::error::{Refusal, Refused};
use crate::features::{IfHost, Optional};
use crate::kernel::Arrival;
use crate::kernel::header::Header;
use crate::kernel::leaving;
use crate::kernel::lifecycle::Generation;
use crate::kernel::slots::{Handle, RawReservation, Reservation};
use crate::storage::counted::{Borrowed, Ref};

/// Posts `T`s to one mailbox, whatever its message type is. It is two pointers.
///
/// # Interrupts
///
/// As for an [`Address`].
///
/// ```
/// # use postlude_core::*;
/// struct Thermometer {
///     readings: AdaptedAddress<i16>, // it knows nothing of `Event`
/// }
///
/// enum Event {
///     Temperature(i16),
///     Button,
/// }
/// static PANEL: Mailbox<Event, 8> = Mailbox::new();
///
/// let thermometer = Thermometer { readings: PANEL.address().adapt(Event::Temperature) };
/// thermometer.readings.post(-40)?;
/// # Ok::<(), Refused<i16>>(())
/// ```
pub struct AdaptedAddress<T: 'static> {
    pub(crate) address: Address<Infallible>,
    adapter: &'static Adapter<T>,
}

/// A [`Permit`] from an [`AdaptedAddress`]. Dropping it frees the slot.
///
/// ```
/// # use postlude_core::*;
/// static TOTALS: Mailbox<u64, 1> = Mailbox::new();
///
/// let permit = TOTALS.address().adapt(|byte: u8| byte.into()).permit()?;
/// permit.post(255);
/// # Ok::<(), Refusal>(())
/// ```
#[must_use = "dropping a permit gives its slot back"]
pub struct AdaptedPermit<T: 'static> {
    permit: Permit<Infallible>,
    adapter: &'static Adapter<T>,
}

/// Each function may be given only the mailbox that it was made for, and `fill` a reservation once.
struct Adapter<T> {
    fill: unsafe fn(RawReservation, T),
    /// It takes one lock where a reservation takes two, which only a host has the code for.
    post_to: IfHost<PostTo<T>>,
}

type PostTo<T> = unsafe fn(Borrowed<'_, Header>, Generation, T) -> Result<(), Refusal>;

impl<M> Address<M> {
    /// An address that takes `T`s, and posts what `constructor` makes of each. That runs in the
    /// poster, once there is room, and a panic in it is counted at the mailbox.
    ///
    /// `constructor` is the name of a function or a variant, or a closure that captures nothing.
    /// Any other does not compile.
    #[inline]
    pub fn adapt<T, F: Fn(T) -> M + Copy + Sync + 'static>(
        &self,
        _constructor: F,
    ) -> AdaptedAddress<T> {
        const {
            assert!(
                size_of::<F>() == 0,
                "an adapted address's constructor is a function's name, or a closure that \
                 captures nothing"
            );
        }
        let adapter = &const {
            Adapter { fill: fill::<T, M, F>, post_to: Optional::new(post_to::<T, M, F> as _) }
        };
        AdaptedAddress { address: Address { mailbox: self.mailbox.untyped() }, adapter }
    }
}

/// # Safety
///
/// `adapt` has been given an `F`.
#[inline(always)]
unsafe fn construct<T, M, F: Fn(T) -> M>(value: T) -> M {
    // SAFETY: so it has no size, any aligned address holds one, and any thread may call it.
    unsafe { NonNull::<F>::dangling().as_ref()(value) }
}

unsafe fn fill<T, M, F: Fn(T) -> M>(slot: RawReservation, value: T) {
    // SAFETY: `adapt` made this function for the slot's mailbox, and had an `F`.
    unsafe {
        Reservation::<M>::from_raw(slot).fill_with(|| construct::<T, M, F>(value), Arrival::Post);
    }
}

unsafe fn post_to<T, M, F: Fn(T) -> M>(
    header: Borrowed<'_, Header>,
    generation: Generation,
    value: T,
) -> Result<(), Refusal> {
    // SAFETY: as in `fill`. The reference that the handle pretends to own is never released.
    unsafe {
        let mailbox = ManuallyDrop::new(Handle::<M>::from_header(Ref::from_raw(header.as_raw())));
        mailbox.post_to(generation, || construct::<T, M, F>(value))
    }
}

impl<T> AdaptedAddress<T> {
    /// Queues the message for `value`. It takes constant time, and never waits or allocates.
    ///
    /// # Errors
    ///
    /// As for [`Address::post`], and `value` comes back as it was.
    #[inline]
    pub fn post(&self, value: T) -> Result<(), Refused<T>> {
        match self.permit() {
            Ok(permit) => permit.post(value),
            Err(reason) => return Err(Refused::new(reason, value)),
        }
        Ok(())
    }

    /// As [`Address::permit`].
    ///
    /// # Errors
    ///
    /// As for [`Address::post`].
    #[inline]
    pub fn permit(&self) -> Result<AdaptedPermit<T>, Refusal> {
        Ok(AdaptedPermit { permit: self.address.permit()?, adapter: self.adapter })
    }

    /// As [`Address::room`].
    ///
    /// # Errors
    ///
    /// The handler has gone, or its dispatcher is shutting down.
    #[cfg(feature = "async")]
    pub async fn room(&self) -> Result<AdaptedPermit<T>, Refusal> {
        Ok(AdaptedPermit { permit: self.address.room().await?, adapter: self.adapter })
    }

    /// Whether the handler of `generation` has gone, or is being removed.
    pub(crate) fn has_lost(&self, generation: Generation) -> bool {
        self.address.mailbox.header().lock().is_lost(generation)
    }

    /// Takes a slot for the handler of `generation`, and for no later one.
    pub(crate) fn permit_for(&self, generation: Generation) -> Result<AdaptedPermit<T>, Refusal> {
        let permit = self.permit()?;
        if !leaving::may_have_begun() {
            return Ok(permit);
        }
        let is_same = permit.permit.slot.as_ref().is_some_and(|it| it.generation() == generation);
        if is_same || !self.has_lost(generation) { Ok(permit) } else { Err(Refusal::Removed) }
    }

    /// For a host: posts to the handler of `generation`, and to no later one. A value that is
    /// refused is dropped.
    #[inline(always)]
    pub(crate) fn post_to(&self, generation: Generation, value: T) -> Result<(), Refusal> {
        // SAFETY: the function was made for this mailbox.
        unsafe { (*self.adapter.post_to)(self.address.mailbox.header(), generation, value) }
    }
}

impl<T> AdaptedPermit<T> {
    /// As [`Permit::post`].
    #[inline]
    pub fn post(mut self, value: T) {
        if let Some(slot) = self.permit.slot.take() {
            // SAFETY: the function was made for the mailbox that the slot is in.
            unsafe { (self.adapter.fill)(slot.into_raw(), value) }
        }
    }
}

impl<T> From<Address<T>> for AdaptedAddress<T> {
    #[inline]
    fn from(address: Address<T>) -> Self {
        address.adapt(core::convert::identity)
    }
}

impl<T> From<&Address<T>> for AdaptedAddress<T> {
    #[inline]
    fn from(address: &Address<T>) -> Self {
        address.adapt(core::convert::identity)
    }
}

impl<T: Send + 'static, const N: usize> From<&'static Mailbox<T, N>> for AdaptedAddress<T> {
    #[inline]
    fn from(mailbox: &'static Mailbox<T, N>) -> Self {
        mailbox.address().into()
    }
}

impl<T> Clone for AdaptedAddress<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { address: self.address.clone(), adapter: self.adapter }
    }
}

impl<T> fmt::Debug for AdaptedAddress<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AdaptedAddress").field(&self.address).finish()
    }
}

impl<T> fmt::Debug for AdaptedPermit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AdaptedPermit").field(&self.permit).finish()
    }
}
