//! Code that is reached through a pointer in a static, which any context may set or read with no
//! lock.

use core::marker::PhantomData;
use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::features::{HOST, LIFECYCLE, Optional};

/// Holds a function pointer of type `F`, or nothing.
pub(crate) struct Hook<F>(AtomicPtr<()>, PhantomData<F>);

/// The two views of what a [`Hook`] holds.
union Pointer<F: Copy> {
    function: F,
    address: *mut (),
}

impl<A> Hook<fn(A)> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }
}

impl<A> Hook<fn(&A)> {
    /// For a function that borrows its argument.
    pub(crate) const fn borrowing() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }
}

impl<F: Copy> Hook<F> {
    pub(crate) fn set(&self, function: F) {
        // SAFETY: both constructors make `F` a function pointer, which is an address.
        self.0.store(unsafe { Pointer { function }.address }, Ordering::Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<F> {
        let address = NonNull::new(self.0.load(Ordering::Acquire))?.as_ptr();
        // SAFETY: any address but null was stored by `set`, from an `F`.
        Some(unsafe { Pointer { address }.function })
    }
}

/// The way to some code, which only that code's entry points open. Until one of those is linked
/// into the program, nothing refers to the code, and the linker leaves it out. With `ON` 0, the way
/// is always open, and costs nothing.
pub(crate) struct Link<T: 'static, const ON: usize>(Optional<AtomicPtr<T>, ON>);

/// A host has code to spare, and a loom model must not depend on what an earlier run has linked.
const SAVES_FLASH: bool = !HOST && !cfg!(loom);

/// For code that most programs with its feature use. It is worth a pointer only where several
/// features are on together.
pub(crate) type OnDemand<T> = Link<T, { (SAVES_FLASH && LIFECYCLE) as usize }>;
/// For code that many programs with its feature do not use.
pub(crate) type Rare<T> = Link<T, { SAVES_FLASH as usize }>;

impl<T: Sync, const ON: usize> Link<T, ON> {
    pub(crate) const fn new() -> Self {
        Self(Optional([const { AtomicPtr::new(ptr::null_mut()) }; ON]))
    }

    /// Call it before making the change that needs `code`. The lock on that change publishes this.
    #[inline(always)]
    pub(crate) fn link(&self, code: &'static T) {
        if ON == 1 {
            self.0.store(ptr::from_ref(code).cast_mut(), Ordering::Relaxed);
        }
    }

    /// `code`, if it has been linked. This does not link it.
    #[inline(always)]
    pub(crate) fn get(&self, code: &'static T) -> Option<&'static T> {
        // SAFETY: any pointer but null is one that `link` was given, to something that is static.
        if ON == 1 { unsafe { self.0.load(Ordering::Relaxed).as_ref() } } else { Some(code) }
    }
}

/// A [`Link`] in one byte, for code that is reached by a test and not through a pointer.
pub(crate) struct Switch<const ON: usize>(Optional<AtomicBool, ON>);

pub(crate) type OnDemandSwitch = Switch<{ (SAVES_FLASH && LIFECYCLE) as usize }>;
pub(crate) type RareSwitch = Switch<{ SAVES_FLASH as usize }>;

impl<const ON: usize> Switch<ON> {
    pub(crate) const fn new() -> Self {
        Self(Optional([const { AtomicBool::new(false) }; ON]))
    }

    /// As [`Link::link`].
    #[inline(always)]
    pub(crate) fn link(&self) {
        if let Some(is_linked) = self.0.get() {
            is_linked.store(true, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn is_linked(&self) -> bool {
        self.0.get().is_none_or(|is_linked| is_linked.load(Ordering::Relaxed))
    }
}
