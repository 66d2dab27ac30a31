//! A place that one value is owed to, with the receiver's type erased.

use core::mem::transmute;
use core::ptr::NonNull;

use crate::mailbox::{Generation, Permit};
use crate::storage::counted::Ref;

/// Its owner must call [`keep`](Self::keep) or [`cancel`](Self::cancel): dropping it leaks.
pub(super) struct Promise<V> {
    /// Only `settle` knows what this, and `constructor`, point to.
    pub(super) target: NonNull<()>,
    constructor: *const (),
    settle: unsafe fn(Self, Option<V>),
    generation: Generation,
    key: u64,
}

// SAFETY: it holds no `V`, and its targets take values from any thread: a mailbox's messages are
// `Send`, and so is a reply's value.
unsafe impl<V> Send for Promise<V> {}
// SAFETY: a shared reference gives only the key.
unsafe impl<V> Sync for Promise<V> {}

impl<V> Promise<V> {
    #[inline]
    pub(super) fn to_mailbox<M>(permit: Permit<M>, key: u64, constructor: fn(V) -> M) -> Self {
        unsafe fn settle<V, M>(promise: Promise<V>, value: Option<V>) {
            // SAFETY: `to_mailbox` took these from a `Permit<M>` and a `fn(V) -> M`, and a promise
            // is settled once.
            let (permit, constructor) = unsafe {
                (
                    Permit::<M>::from_parts(
                        Ref::from_raw(promise.target.cast()),
                        promise.generation,
                    ),
                    transmute::<*const (), fn(V) -> M>(promise.constructor),
                )
            };
            // If the constructor panics, dropping the permit frees the slot.
            if let Some(message) = value.map(constructor) {
                permit.complete(message);
            }
        }

        let (header, generation) = permit.into_parts();
        let (target, constructor) = (header.into_raw().cast(), constructor as *const ());
        Self { target, constructor, settle: settle::<V, M>, generation, key }
    }

    /// # Safety
    ///
    /// `settle` may be called once with this `target`, from any thread.
    #[cfg(feature = "async")]
    pub(super) unsafe fn to(target: NonNull<()>, settle: unsafe fn(Self, Option<V>)) -> Self {
        Self {
            target,
            constructor: core::ptr::null(),
            settle,
            generation: Generation::FIRST,
            key: 0,
        }
    }

    #[inline]
    pub(super) fn key(&self) -> u64 {
        self.key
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
