//! Storage sized at start-up, from an allocator that a backend lends.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::counted::{Borrowed, Counted, Lifetime, OnHeap, Ref, array_offset};
use crate::error::SetupError;
use crate::features::Optional;
use crate::sync::refcount::Refcount;
use crate::sync::{Count, MAX_CAPACITY};
use crate::unwind::shield;

/// An allocator, used while setting up and tearing down only. `postlude-std` has one.
///
/// # Safety
///
/// Both functions keep the contract of their namesakes in [`core::alloc::GlobalAlloc`], from any
/// thread.
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub unsafe trait Heap: 'static {
    /// Allocates a block, or returns null.
    ///
    /// # Safety
    ///
    /// `layout` is not empty.
    unsafe fn alloc(layout: Layout) -> *mut u8;

    /// Frees a block.
    ///
    /// # Safety
    ///
    /// `block` came from [`alloc`](Self::alloc) with this `layout`.
    unsafe fn dealloc(block: *mut u8, layout: Layout);
}

/// Checks a capacity chosen at run time.
pub(crate) fn checked_capacity(capacity: usize) -> Result<Count, SetupError> {
    match capacity {
        1..=MAX_CAPACITY => Ok(capacity as Count),
        _ => Err(SetupError::BadCapacity),
    }
}

/// Owns uninitialised memory, and frees it even if a destructor before it panics.
struct Block<A: Heap> {
    start: NonNull<u8>,
    layout: Layout,
    heap: PhantomData<A>,
}

impl<A: Heap> Block<A> {
    /// The layout of a `T` followed by `length` of `E`. It is never empty.
    fn layout<T, E>(length: usize) -> Option<Layout> {
        let size = size_of::<E>().checked_mul(length)?.checked_add(array_offset::<T, E>())?;
        Layout::from_size_align(size.max(1), align_of::<T>().max(align_of::<E>())).ok()
    }

    fn allocate<T, E>(length: usize) -> Result<NonNull<T>, SetupError> {
        let layout = Self::layout::<T, E>(length).ok_or(SetupError::OutOfMemory)?;
        // SAFETY: the layout is not empty.
        NonNull::new(unsafe { A::alloc(layout) }.cast()).ok_or(SetupError::OutOfMemory)
    }

    /// # Safety
    ///
    /// `start` came from `allocate::<T, E>(length)`, and is reclaimed once.
    unsafe fn reclaim<T, E>(start: NonNull<T>, length: usize) -> Option<Self> {
        let layout = Self::layout::<T, E>(length)?;
        Some(Self { start: start.cast(), layout, heap: PhantomData })
    }
}

impl<A: Heap> Drop for Block<A> {
    fn drop(&mut self) {
        // SAFETY: `reclaim` was given a live allocation, and worked out the same layout.
        unsafe { A::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// The shape of a reference-counted block.
///
/// # Safety
///
/// `Header` is `Shared`, or is `#[repr(C)]` and starts with it.
pub(crate) unsafe trait Shape {
    /// What a [`Ref`] to the block points at.
    type Shared: Counted;
    type Header;
    type Element;

    /// Drops what the elements hold, once the last reference has gone.
    ///
    /// # Safety
    ///
    /// `block` has this shape, and nothing else uses it.
    unsafe fn empty(block: Borrowed<'_, Self::Shared>);
}

/// Allocates a block. `header` must make the lifetime that it is given the block's.
pub(crate) fn allocate<S: Shape, A: Heap>(
    length: usize,
    header: impl FnOnce(Lifetime) -> S::Header,
    element: impl Fn() -> S::Element,
) -> Result<Ref<S::Shared>, SetupError> {
    unsafe fn free<S: Shape, A: Heap>(start: NonNull<u8>, length: usize) {
        let header = start.cast::<S::Header>();
        // SAFETY: `allocate` made this block with this shape and length, and its last reference
        // has gone.
        unsafe {
            let _block = Block::<A>::reclaim::<S::Header, S::Element>(header, length);
            S::empty(Borrowed::from_raw(start.cast()));
            let array = start.byte_add(array_offset::<S::Header, S::Element>()).cast();
            NonNull::<[S::Element]>::slice_from_raw_parts(array, length).drop_in_place();
            shield(|| header.drop_in_place());
        }
    }

    let start = Block::<A>::allocate::<S::Header, S::Element>(length)?;
    let on_heap = OnHeap { refs: Refcount::one(), free: Some(free::<S, A>), length };
    // SAFETY: the block is fresh, and has room for the header and `length` elements. The header
    // starts with the shared part, whose count of one goes to the result.
    unsafe {
        start.write(header(Lifetime(Optional([on_heap]))));
        let array = start.byte_add(array_offset::<S::Header, S::Element>()).cast::<S::Element>();
        (0..length).for_each(|index| array.add(index).write(element()));
        Ok(Ref::from_raw(start.cast()))
    }
}

/// A `Box<T>`.
pub(crate) struct Boxed<T, A: Heap>(NonNull<T>, PhantomData<(T, A)>);

impl<T, A: Heap> Boxed<T, A> {
    pub(crate) fn new(value: T) -> Result<Self, T> {
        let Ok(place) = Block::<A>::allocate::<T, ()>(0) else {
            return Err(value);
        };
        // SAFETY: the block is fresh, and made for a `T`.
        unsafe { place.write(value) };
        Ok(Self(place, PhantomData))
    }

    pub(crate) fn into_inner(self) -> T {
        let place = ManuallyDrop::new(self).0;
        // SAFETY: the box owned the block and the value, and will not be dropped.
        unsafe {
            let _block = Block::<A>::reclaim::<T, ()>(place, 0);
            place.read()
        }
    }
}

impl<T, A: Heap> core::ops::Deref for Boxed<T, A> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the box owns the value.
        unsafe { self.0.as_ref() }
    }
}

impl<T, A: Heap> core::ops::DerefMut for Boxed<T, A> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the box owns the value, and is borrowed exclusively.
        unsafe { self.0.as_mut() }
    }
}

impl<T, A: Heap> Drop for Boxed<T, A> {
    fn drop(&mut self) {
        // SAFETY: the box owns the block and the value.
        unsafe {
            let _block = Block::<A>::reclaim::<T, ()>(self.0, 0);
            self.0.drop_in_place();
        }
    }
}

/// A `Box<[T]>` of values with no destructor, which are lent out by pointer.
pub(crate) struct Array<T, A: Heap>(NonNull<[T]>, PhantomData<A>);

impl<T, A: Heap> Array<T, A> {
    pub(crate) fn new(value: impl Fn(usize) -> T, length: usize) -> Result<Self, SetupError> {
        let start = Block::<A>::allocate::<(), T>(length)?.cast::<T>();
        // SAFETY: the block is fresh, and has room for `length` of `T` from its start.
        (0..length).for_each(|index| unsafe { start.add(index).write(value(index)) });
        Ok(Self(NonNull::slice_from_raw_parts(start, length), PhantomData))
    }

    pub(crate) fn as_ptr(&self) -> NonNull<[T]> {
        self.0
    }
}

impl<T, A: Heap> Drop for Array<T, A> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this length.
        drop(unsafe { Block::<A>::reclaim::<(), T>(self.0.cast(), self.0.len()) });
    }
}
