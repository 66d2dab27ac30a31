//! The layout of a slot, and of an array of them.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::free_list::Link;
use crate::features::HOST;
use crate::sync::refcount::Refcount;
use crate::sync::{CacheLine, Count, UnsafeCell};

#[repr(C)]
pub(crate) struct Slot<T> {
    pub(super) tag: Tag,
    pub(super) value: UnsafeCell<MaybeUninit<T>>,
}

/// Its cells belong to the free list while the slot is free, and to whoever has the slot to itself
/// otherwise.
pub(super) struct Tag {
    pub(super) link: Link,
    pub(super) refs: Refcount,
    /// The value stays in the slot when it is released.
    pub(super) kept: Cell<bool>,
}

impl<T> Slot<T> {
    /// Whether a pool on the heap gives each slot cache lines of its own, so that filling one does
    /// not disturb the readers of the next. It does where that adds no more than a third.
    pub(super) const IS_WORTH_PADDING: bool =
        HOST && size_of::<Padded<T>>() - size_of::<Self>() <= size_of::<Self>() / 3;

    const_fn! {
        pub(super) const fn new() -> Self {
            let tag = Tag { link: Link::new(), refs: Refcount::one(), kept: Cell::new(false) };
            Self { tag, value: UnsafeCell::new(MaybeUninit::uninit()) }
        }
    }
}

/// A slot with at least the alignment of `A`.
#[repr(C)]
pub(super) struct Aligned<A, T>(pub(super) [A; 0], pub(super) Slot<T>);

pub(super) type Padded<T> = Aligned<CacheLine, T>;

/// Where a pool's slots are, whatever they hold.
#[derive(Clone, Copy)]
pub(super) struct Array {
    pub(super) first: NonNull<Tag>,
    pub(super) stride: usize,
}

impl Array {
    /// # Safety
    ///
    /// `number` is from one to the pool's capacity.
    #[inline(always)]
    pub(super) unsafe fn get(self, number: Count) -> NonNull<Tag> {
        // SAFETY: so the slot is in the same block as the first.
        unsafe { self.first.byte_add((number as usize - 1) * self.stride) }
    }
}
