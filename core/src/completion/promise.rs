//! A place that one value is owed to, with the receiver's type erased.
//!
//! There are four kinds, all of one size, so that whoever does the work need not care which it has:
//!
//! | owed to | `place` is | `detail` is | told apart by |
//! |---|---|---|---|
//! | a mailbox | the mailbox | the message's constructor | |
//! | a future | a `Shared<Reply>` | null | that |
//! | a time limit | the limit's scheduler | the limit's entry | [`LIMIT`] in `place` |
//! | a join | a `Shared<Join>` | an [`AskJoin`] | [`JOIN`] in `place` |
//!
//! The last two pass the value on to another promise. Only questions about the receiver read the
//! kind.

use core::convert::Infallible;
use core::mem::{ManuallyDrop, transmute};
use core::ptr::NonNull;

use crate::kernel::Arrival;
use crate::kernel::lifecycle::Generation;
use crate::kernel::slots::{RawReservation, Reservation};
#[cfg(all(feature = "sources", feature = "lifecycle"))]
use crate::kernel::source::table::limit::Limit;
use crate::storage::Packed;

const LIMIT: usize = 1;
const JOIN: usize = 2;
const KIND: usize = LIMIT | JOIN;
// Every place has a pointer in it, which leaves those bits of its address free.
const _: () = assert!(align_of::<*const ()>() > KIND);

/// Its owner must call [`keep`](Self::keep) or [`cancel`](Self::cancel): dropping it leaks.
///
/// Its layout does not depend on `V`.
#[repr(C)]
pub(super) struct Promise<V> {
    target: RawReservation,
    detail: *const (),
    settle: Settle<V>,
    key: Packed<u64>,
}

/// Delivers the value, or with none, frees the place in silence. It is given only the promise that
/// has it.
pub(super) type Settle<V> = unsafe fn(Promise<V>, Option<V>);
/// Says of the join at this place what [`Promise::wish`] does. It is given only the place of the
/// promise that has it, until that is settled.
pub(super) type AskJoin = unsafe fn(NonNull<()>) -> Wish;

/// Whether a value is wanted, as far as can be told with no dispatcher's deadlines locked.
pub(super) enum Wish {
    Known(bool),
    /// It is if this limit still keeps a promise, and that one's value is.
    #[cfg(all(feature = "sources", feature = "lifecycle"))]
    Behind(Limit),
}

// SAFETY: it holds no `V`, and its targets take values from any thread: a mailbox's messages are
// `Send`, and so are the values of a reply and of a join. A limit only passes a value on.
unsafe impl<V> Send for Promise<V> {}
// SAFETY: a shared reference gives the key, and a look at the target under its lock.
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
                    transmute::<*const (), fn(V) -> M>(promise.detail),
                )
            };
            if let Some(value) = value {
                slot.fill_with(|| constructor(value), Arrival::Completion);
            }
        }

        let (target, detail) = (slot.into_raw(), constructor as *const ());
        Self { target, detail, settle: settle::<V, M>, key: Packed(key) }
    }

    /// # Safety
    ///
    /// `place` is a `Shared`'s, and `settle` may be called once with it, from any thread.
    #[cfg(feature = "async")]
    pub(super) unsafe fn to_reply(place: NonNull<()>, settle: Settle<V>) -> Self {
        let target = RawReservation { place, generation: Generation::NONE };
        Self { target, detail: core::ptr::null(), settle, key: Packed(0) }
    }

    /// # Safety
    ///
    /// `settle` may be called once with `place`, and until then `ask`, from any thread. The place
    /// is aligned for 32 bits.
    pub(super) unsafe fn to_join(
        place: NonNull<()>,
        key: u64,
        settle: Settle<V>,
        ask: AskJoin,
    ) -> Self {
        let place = place.map_addr(|address| address | JOIN);
        let target = RawReservation { place, generation: Generation::NONE };
        Self { target, detail: ask as *const (), settle, key: Packed(key) }
    }

    /// What it points to, whatever its kind.
    #[inline(always)]
    pub(super) fn place(&self) -> NonNull<()> {
        let place = self.target.place.as_ptr().map_addr(|address| address & !KIND);
        // SAFETY: every place is aligned for 32 bits, so this is the pointer that it was made with.
        unsafe { NonNull::new_unchecked(place) }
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

    #[inline(always)]
    pub(super) fn is_wanted(&self) -> bool {
        self.wish().resolve()
    }

    /// It takes the locks of joins and of a mailbox, and no other.
    #[inline(always)]
    pub(super) fn wish(&self) -> Wish {
        self.untyped().untyped_wish()
    }

    /// It is only for asking.
    #[inline(always)]
    fn untyped(&self) -> &Promise<()> {
        // SAFETY: the layouts are the same, and `settle`, whose type alone differs, is not called.
        unsafe { NonNull::from(self).cast::<Promise<()>>().as_ref() }
    }
}

impl Promise<()> {
    fn untyped_wish(&self) -> Wish {
        // SAFETY: each arm takes the fields for what the table above says. The promise keeps its
        // target there, and the handles that are made of it here are not dropped.
        unsafe {
            match self.target.place.addr().get() & KIND {
                #[cfg(all(feature = "sources", feature = "lifecycle"))]
                LIMIT => Wish::Behind(Limit::clone(&ManuallyDrop::new(self.limit()))),
                JOIN => transmute::<*const (), AskJoin>(self.detail)(self.place()),
                _ if self.detail.is_null() => {
                    Wish::Known(crate::pool::has_other_handles(self.place()))
                }
                _ => Wish::Known(self.has_receiver()),
            }
        }
    }

    /// # Safety
    ///
    /// It is owed to a mailbox.
    #[inline(always)]
    unsafe fn has_receiver(&self) -> bool {
        // SAFETY: so its target is a reservation, which is not dropped here.
        ManuallyDrop::new(unsafe { Reservation::<Infallible>::from_raw(self.target) })
            .has_receiver()
    }
}

#[cfg(feature = "host")]
impl<V> Promise<V> {
    /// The address of the platform of the dispatcher that gets the value. A future and a join have
    /// none. A time limit's is its asker's, as a rule.
    pub(super) fn platform_address(&self) -> Option<usize> {
        // SAFETY: as in `untyped_wish`.
        unsafe {
            match self.target.place.addr().get() & KIND {
                LIMIT => ManuallyDrop::new(self.limit()).platform_address(),
                0 if !self.detail.is_null() => {
                    ManuallyDrop::new(Reservation::<Infallible>::from_raw(self.target))
                        .platform_address()
                }
                _ => None,
            }
        }
    }
}

impl Wish {
    #[allow(unused_mut, clippy::never_loop, reason = "some builds have no limits")]
    fn resolve(mut self) -> bool {
        loop {
            match self {
                Self::Known(is_wanted) => return is_wanted,
                #[cfg(all(feature = "sources", feature = "lifecycle"))]
                Self::Behind(limit) => {
                    // SAFETY: a limit that a promise is owed to keeps another promise.
                    self = unsafe { limit.inspect(Promise::untyped_wish) }
                        .unwrap_or(Self::Known(false));
                }
            }
        }
    }
}

#[cfg(all(feature = "sources", feature = "lifecycle"))]
impl<V> Promise<V> {
    /// # Safety
    ///
    /// `limit` was made with a `Promise<V>`.
    #[inline]
    pub(super) unsafe fn to_limit(limit: Limit, key: u64) -> Self {
        unsafe fn settle<V>(promise: Promise<V>, value: Option<V>) {
            // SAFETY: `to_limit` made it, of a limit that keeps this type, and it is settled once.
            match (unsafe { promise.limit().take::<Promise<V>>() }, value) {
                (Some(kept), Some(value)) => kept.keep(value),
                (Some(kept), None) => kept.cancel(),
                (None, late) => crate::unwind::shield(|| drop(late)),
            }
        }

        let (mut target, detail) = limit.into_raw();
        target.place = target.place.map_addr(|address| address | LIMIT);
        Self { target, detail, settle: settle::<V>, key: Packed(key) }
    }

    /// # Safety
    ///
    /// It is owed to a limit, and only one result is ever dropped.
    #[inline(always)]
    unsafe fn limit(&self) -> Limit {
        // SAFETY: this undoes `to_limit`, and the caller vouches for the rest.
        unsafe {
            Limit::from_raw(RawReservation { place: self.place(), ..self.target }, self.detail)
        }
    }
}

/// A spawned future is asked at every poll. Most are owed to a mailbox, and firmware in which all are
/// has no code to ask the other kinds.
#[cfg(all(feature = "async", feature = "lifecycle"))]
mod on_demand {
    use super::{KIND, Promise};
    use crate::completion::Completion;
    use crate::storage::hook::Rare;

    type Ask = fn(&Promise<()>) -> bool;

    static ASKING: Rare<Ask> = Rare::new();
    const ASK: &Ask = &(Promise::is_wanted as Ask);

    impl<V> Promise<V> {
        #[inline(always)]
        fn is_to_mailbox(&self) -> bool {
            self.target.place.addr().get() & KIND == 0 && !self.detail.is_null()
        }
    }

    impl<T> Completion<T> {
        /// Call it before [`is_wanted_on_demand`](Self::is_wanted_on_demand).
        #[inline(always)]
        pub(crate) fn link_asking(&self) {
            if self.promise.as_ref().is_some_and(|promise| !promise.is_to_mailbox()) {
                ASKING.link(ASK);
            }
        }

        /// As [`is_wanted`](Self::is_wanted).
        #[inline(always)]
        pub(crate) fn is_wanted_on_demand(&self) -> bool {
            self.promise.as_ref().is_some_and(|promise| match ASKING.get(ASK) {
                Some(ask) => ask(promise.untyped()),
                // SAFETY: it has just been found to be owed to one.
                None => !promise.is_to_mailbox() || unsafe { promise.untyped().has_receiver() },
            })
        }
    }
}
