//! A function pointer in a static, which any context may set or read with no lock.

use core::marker::PhantomData;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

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
        let address = self.0.load(Ordering::Acquire);
        // SAFETY: any address but null was stored by `set`, from an `F`.
        (!address.is_null()).then(|| unsafe { Pointer { address }.function })
    }
}
