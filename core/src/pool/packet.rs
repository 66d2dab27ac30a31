//! A slot in use: empty, with one owner, or shared.

use core::fmt;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::slot::{Slot, Tag};
use crate::features::HOST;
use crate::unwind::shield;

/// A slot that has been taken, and not yet filled. Dropping it gives the slot back.
///
/// See [`PoolHandle`](crate::PoolHandle) for an example.
#[must_use = "dropping a vacancy gives its slot back"]
pub struct Vacancy<T>(NonNull<Slot<T>>);

/// A value in a [`Pool`](crate::Pool), like a `Box`. Dropping it frees the slot.
///
/// See `Pool` for an example.
pub struct Owned<T>(NonNull<Slot<T>>);

/// A value in a [`Pool`](crate::Pool), like an `Arc`. Dropping the last clone frees the slot.
///
/// See `Pool` for an example.
pub struct Shared<T>(NonNull<Slot<T>>);

// SAFETY: it has its slot to itself, and that may hold a kept `T`.
unsafe impl<T: Send> Send for Vacancy<T> {}
// SAFETY: a shared reference gives nothing.
unsafe impl<T> Sync for Vacancy<T> {}
// SAFETY: it owns a `T`, as a `Box` does.
unsafe impl<T: Send> Send for Owned<T> {}
// SAFETY: a shared reference gives only `&T`.
unsafe impl<T: Sync> Sync for Owned<T> {}
// SAFETY: it shares a `T` that any holder may drop, as an `Arc` does.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as for `Send`, since a shared one can be cloned.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Vacancy<T> {
    /// # Safety
    ///
    /// The caller has `slot` to itself, and gives it up. It holds a value only if that is kept.
    #[inline]
    pub(super) unsafe fn new(slot: NonNull<Slot<T>>) -> Self {
        Self(slot)
    }

    /// Moves `value` in. It is dropped when the slot is freed.
    #[inline]
    pub fn fill(self, value: T) -> Owned<T> {
        if self.slot().tag.kept.replace(false) {
            // SAFETY: a kept value is there, and is no longer marked as such.
            shield(|| self.slot().value.with_mut(|kept| unsafe { (*kept).assume_init_drop() }));
        }
        // SAFETY: the slot is ours alone, and empty.
        self.slot().value.with_mut(|slot| unsafe { (*slot).write(value) });
        Owned(ManuallyDrop::new(self).0)
    }

    /// Takes over the value that the slot's last user left, and calls `first` only if there is
    /// none. The value stays when the slot is freed, so a large buffer is set up once, and never
    /// copied or cleared.
    #[inline]
    pub fn reuse(self, first: impl FnOnce() -> T) -> Owned<T> {
        if !self.slot().tag.kept.get() {
            // SAFETY: the slot is ours alone, and empty.
            self.slot().value.with_mut(|slot| unsafe { (*slot).write(first()) });
            self.slot().tag.kept.set(true);
        }
        Owned(ManuallyDrop::new(self).0)
    }

    #[inline]
    fn slot(&self) -> &Slot<T> {
        // SAFETY: the pool lives while a slot is in use.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Vacancy<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the slot is ours alone, and holds a value only if that is kept.
        unsafe { Tag::release(self.0.cast()) }
    }
}

impl<T> Owned<T> {
    /// Gives up writing, for a handle that can be cloned.
    #[inline]
    pub fn share(self) -> Shared<T> {
        let slot = ManuallyDrop::new(self).0;
        // SAFETY: the pool lives while a slot is in use.
        unsafe { slot.as_ref() }.tag.refs.reset();
        Shared(slot)
    }

    /// Moves the value out, and frees the slot.
    pub fn into_inner(this: Self) -> T {
        let vacancy = Vacancy(ManuallyDrop::new(this).0);
        vacancy.slot().tag.kept.set(false);
        // SAFETY: the value is there, and the slot no longer counts as holding one.
        vacancy.slot().value.with(|value| unsafe { (*value).assume_init_read() })
    }
}

impl<T> Drop for Owned<T> {
    #[inline]
    fn drop(&mut self) {
        // It frees the slot even if the value's destructor panics.
        let vacancy = Vacancy(self.0);
        if !vacancy.slot().tag.kept.get() {
            // SAFETY: the value is there, and this is its last use.
            vacancy.slot().value.with_mut(|value| unsafe { (*value).assume_init_drop() });
        }
    }
}

impl<T> Shared<T> {
    /// Takes the right to write back, if this is the only handle.
    ///
    /// # Errors
    ///
    /// The handle comes back if there are others.
    pub fn try_unshare(this: Self) -> Result<Owned<T>, Self> {
        if this.slot().tag.refs.is_unique() {
            Ok(Owned(ManuallyDrop::new(this).0))
        } else {
            Err(this)
        }
    }

    #[inline]
    fn slot(&self) -> &Slot<T> {
        // SAFETY: the pool lives while a slot is in use.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Shared<T> {
    /// Gives the handle up. Of all that do so, the last gets the value.
    #[inline]
    pub(crate) fn release(this: Self) -> Option<Owned<T>> {
        let this = ManuallyDrop::new(this);
        this.slot().tag.refs.release().then(|| Owned(this.0))
    }

    pub(crate) fn into_raw(this: Self) -> NonNull<()> {
        ManuallyDrop::new(this).0.cast()
    }

    /// # Safety
    ///
    /// `raw` came from [`into_raw`](Self::into_raw) for this `T`, and is used once.
    pub(crate) unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }

    pub(crate) fn count_discarded(this: &Self) {
        // SAFETY: `this` keeps the slot in use.
        unsafe { Tag::pool(this.0.cast()) }.count_discarded();
    }
}

/// Whether a [`Shared`] of any type has other handles.
///
/// # Safety
///
/// `raw` came from [`Shared::into_raw`], and has not been given up.
pub(crate) unsafe fn has_other_handles(raw: NonNull<()>) -> bool {
    // SAFETY: a slot starts with its tag, and the caller's handle keeps it in use.
    !unsafe { raw.cast::<Tag>().as_ref() }.refs.is_unique()
}

impl<T> Clone for Shared<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.slot().tag.refs.retain();
        Self(self.0)
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        let refs = &self.slot().tag.refs;
        // The last holder need not count itself out, as sharing starts the count again.
        if HOST && refs.is_unique() || refs.release() {
            drop(Owned(self.0));
        }
    }
}

impl<T> From<Owned<T>> for Shared<T> {
    #[inline]
    fn from(owned: Owned<T>) -> Self {
        owned.share()
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the value is there, and ours alone.
        unsafe { self.0.as_ref().value.with(|value| (*value).assume_init_ref()) }
    }
}

impl<T> DerefMut for Owned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the value is there, ours alone, and borrowed exclusively.
        unsafe { self.0.as_ref().value.with_mut(|value| (*value).assume_init_mut()) }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the value is there, and nobody writes it while it is shared.
        self.slot().value.with(|value| unsafe { (*value).assume_init_ref() })
    }
}

// The value is never pinned through a handle.
impl<T> Unpin for Vacancy<T> {}
impl<T> Unpin for Owned<T> {}
impl<T> Unpin for Shared<T> {}

impl<T> fmt::Debug for Vacancy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vacancy").finish_non_exhaustive()
    }
}

impl<T: fmt::Debug> fmt::Debug for Owned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

#[cfg(feature = "defmt")]
impl<T: defmt::Format> defmt::Format for Owned<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        T::format(self, f);
    }
}

#[cfg(feature = "defmt")]
impl<T: defmt::Format> defmt::Format for Shared<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        T::format(self, f);
    }
}
