//! A place that one value is owed to, with the receiver's type erased.

use core::mem::transmute;

use crate::kernel::slots::{RawReservation, Reservation};
use crate::storage::Packed;

/// Its owner must call [`keep`](Self::keep) or [`cancel`](Self::cancel): dropping it leaks.
pub(super) struct Promise<V> {
    /// Only `settle` knows what this, and `constructor`, point to.
    pub(super) target: RawReservation,
    constructor: *const (),
    settle: unsafe fn(Self, Option<V>),
    key: Packed<u64>,
}

// SAFETY: it holds no `V`, and its targets take values from any thread: a mailbox's messages are
// `Send`, and so is a reply's value.
unsafe impl<V> Send for Promise<V> {}
// SAFETY: a shared reference gives only the key.
unsafe impl<V> Sync for Promise<V> {}

impl<V> Promise<V> {
    #[inline]
    pub(super) fn to_mailbox<M>(slot: Reservation<M>, key: u64, constructor: fn(V) -> M) -> Self {
        unsafe fn settle<V, M>(promise: Promise<V>, value: Option<V>) {
            // SAFETY: `to_mailbox` took these from a `Reservation<M>` and a `fn(V) -> M`, and a
            // promise is settled once.
            let (slot, constructor) = unsafe {
                (
                    Reservation::<M>::from_raw(promise.target),
                    transmute::<*const (), fn(V) -> M>(promise.constructor),
                )
            };
            if let Some(value) = value {
                slot.fill_with_outcome(|| constructor(value));
            }
        }

        let (target, constructor) = (slot.into_raw(), constructor as *const ());
        Self { target, constructor, settle: settle::<V, M>, key: Packed(key) }
    }

    /// # Safety
    ///
    /// `settle` may be called once with this `place`, from any thread.
    #[cfg(feature = "async")]
    pub(super) unsafe fn to(
        place: core::ptr::NonNull<()>,
        settle: unsafe fn(Self, Option<V>),
    ) -> Self {
        let target =
            RawReservation { place, generation: crate::kernel::lifecycle::Generation::NONE };
        Self { target, constructor: core::ptr::null(), settle, key: Packed(0) }
    }

    #[inline]
    pub(super) fn key(&self) -> u64 {
        self.key.get()
    }

    #[inline]
    pub(super) fn keep(self, value: V) {
        // SAFETY: `settle` was made for this promise, which it consumes.
        unsafe { (self.settle)(self, Some(value)) }
    }

    pub(super) fn cancel(self) {
        // SAFETY: as in `keep`.
        unsafe { (self.settle)(self, None) }
    }
}
