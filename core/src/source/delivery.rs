//! Turning a due source into a message of a type that the table does not know.

use core::mem::transmute;
use core::ptr;

use crate::Instant;

/// What a source had to say when it was taken.
#[derive(Clone, Copy)]
pub(super) struct Firing {
    pub(super) key: u64,
    pub(super) deadline: Instant,
    /// A timer's missed ticks, or the bits of flags.
    pub(super) value: u32,
}

/// What a constructor can be given.
pub(super) trait Payload {
    fn new(firing: Firing) -> Self;
}

#[derive(Clone, Copy)]
pub(super) struct Recipe {
    pub(super) key: u64,
    /// A `fn(P) -> M`.
    constructor: *const (),
    /// An `unsafe fn(*const (), Firing) -> M`, which knows `P`.
    adapter: *const (),
}

impl Recipe {
    pub(super) const NONE: Self = Self { key: 0, constructor: ptr::null(), adapter: ptr::null() };

    pub(super) fn new<R: Payload, P: From<R>, M>(key: u64, constructor: fn(P) -> M) -> Self {
        unsafe fn adapt<R: Payload, P: From<R>, M>(constructor: *const (), firing: Firing) -> M {
            // SAFETY: `new` stored this adapter beside a `fn(P) -> M`.
            let constructor = unsafe { transmute::<*const (), fn(P) -> M>(constructor) };
            constructor(R::new(firing).into())
        }

        Self { key, constructor: constructor as *const (), adapter: adapt::<R, P, M> as *const () }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    pub(super) recipe: Recipe,
    pub(super) deadline: Instant,
    pub(super) value: u32,
}

impl Delivery {
    /// Runs the constructor, so no lock may be held.
    ///
    /// # Safety
    ///
    /// The recipe was made for `M`.
    #[inline]
    pub(crate) unsafe fn build<M>(self) -> M {
        let Self { recipe: Recipe { key, constructor, adapter }, deadline, value } = self;
        // SAFETY: `Recipe::new` stored an adapter of this type, with its own constructor.
        unsafe {
            let adapter = transmute::<*const (), unsafe fn(*const (), Firing) -> M>(adapter);
            adapter(constructor, Firing { key, deadline, value })
        }
    }
}
