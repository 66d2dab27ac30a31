//! One pointer to a block that is either static, or on the heap and reference counted.
//!
//! A block is a header followed by an array, laid out as `#[repr(C)]` would.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::NonNull;

use crate::features::*;
use crate::sync::refcount::Refcount;

/// A header that knows how long its block lives.
pub(crate) trait Counted {
    fn lifetime(&self) -> &Lifetime;

    /// Sees that [`free`] is called for `block`.
    ///
    /// # Safety
    ///
    /// As for that.
    #[inline(always)]
    unsafe fn dispose(block: NonNull<Self>)
    where
        Self: Sized,
    {
        // SAFETY: the caller vouches for it.
        unsafe { free(block) }
    }
}

/// Drops and frees a block.
///
/// # Safety
///
/// Its last reference has gone, and this is done once.
#[inline]
pub(crate) unsafe fn free<T: Counted>(block: NonNull<T>) {
    // SAFETY: the block is whole until its own function, which was made for it, is called.
    unsafe {
        if let Some(&OnHeap { free: Some(free), length, .. }) = block.as_ref().lifetime().0.get() {
            free(block.cast(), length);
        }
    }
}

/// How long a block lives: for ever, or until its last [`Ref`] goes. Only `host` has a heap.
pub(crate) struct Lifetime(pub(super) IfHost<OnHeap>);

pub(super) struct OnHeap {
    pub(super) refs: Refcount,
    /// Drops and frees the block, given its address and its array's length. A static has none.
    pub(super) free: Option<unsafe fn(NonNull<u8>, usize)>,
    pub(super) length: usize,
}

impl Lifetime {
    const_fn! {
        pub(crate) const fn forever() -> Self {
            Self(optional!(HOST, OnHeap { refs: Refcount::one(), free: None, length: 0 }))
        }
    }
}

/// Where the array of `E` starts in a block whose header is a `T`.
pub(crate) const fn array_offset<T, E>() -> usize {
    size_of::<T>().next_multiple_of(align_of::<E>())
}

/// Keeps a block alive.
pub(crate) struct Ref<T: Counted>(NonNull<T>);

/// A block that something else keeps alive for `'a`. Unlike `&'a T`, it reaches the array too.
pub(crate) struct Borrowed<'a, T>(NonNull<T>, PhantomData<&'a T>);

// SAFETY: it shares the header, and may drop it, on any thread.
unsafe impl<T: Counted + Send + Sync> Send for Ref<T> {}
// SAFETY: as for `Send`, since a shared one can be cloned.
unsafe impl<T: Counted + Send + Sync> Sync for Ref<T> {}
// SAFETY: it can be turned into a `Ref`, so the same holds.
unsafe impl<T: Send + Sync> Send for Borrowed<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send + Sync> Sync for Borrowed<'_, T> {}

impl<T: Counted> Ref<T> {
    /// # Safety
    ///
    /// `B` is `#[repr(C)]` and starts with a `T` whose lifetime is for ever.
    #[inline]
    pub(crate) unsafe fn from_static<B>(block: &'static B) -> Self {
        Self(NonNull::from(block).cast())
    }

    /// # Safety
    ///
    /// `pointer` carries a reference that nobody else will release.
    #[inline]
    pub(crate) unsafe fn from_raw(pointer: NonNull<T>) -> Self {
        Self(pointer)
    }

    #[inline]
    pub(crate) fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).0
    }

    #[inline]
    pub(crate) fn borrow(&self) -> Borrowed<'_, T> {
        Borrowed(self.0, PhantomData)
    }
}

impl<T: Counted> Clone for Ref<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.borrow().retain()
    }
}

impl<T: Counted> Deref for Ref<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.borrow().get()
    }
}

impl<T: Counted> Drop for Ref<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(OnHeap { free: Some(_), refs, .. }) = self.lifetime().0.get()
            && refs.release()
        {
            // SAFETY: that was the last reference.
            unsafe { T::dispose(self.0) }
        }
    }
}

impl<'a, T: Counted> Borrowed<'a, T> {
    /// # Safety
    ///
    /// `pointer` came from a [`Ref`], and the block is alive whenever the result is used.
    #[inline]
    pub(crate) unsafe fn from_raw(pointer: NonNull<T>) -> Self {
        Self(pointer, PhantomData)
    }

    #[inline]
    pub(crate) fn as_raw(self) -> NonNull<T> {
        self.0
    }

    #[inline]
    pub(crate) fn get(self) -> &'a T {
        // SAFETY: the block is alive, and its header is only ever shared.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn retain(self) -> Ref<T> {
        if let Some(OnHeap { free: Some(_), refs, .. }) = self.lifetime().0.get() {
            refs.retain();
        }
        Ref(self.0)
    }

    /// Two references, for the price of one.
    #[cfg(all(feature = "sources", feature = "lifecycle"))]
    #[inline]
    pub(crate) fn retain_two(self) -> [Ref<T>; 2] {
        if let Some(OnHeap { free: Some(_), refs, .. }) = self.lifetime().0.get() {
            refs.retain_several(2);
        }
        [Ref(self.0), Ref(self.0)]
    }

    /// # Safety
    ///
    /// The block's array is of `E`, and longer than `index`.
    #[inline]
    pub(crate) unsafe fn element<E>(self, index: usize) -> NonNull<E> {
        // SAFETY: the pointer covers the whole block, and the caller vouches for the bounds.
        unsafe { self.0.byte_add(array_offset::<T, E>()).cast::<E>().add(index) }
    }
}

impl<T> Clone for Borrowed<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Borrowed<'_, T> {}

impl<T: Counted> Deref for Borrowed<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.get()
    }
}
