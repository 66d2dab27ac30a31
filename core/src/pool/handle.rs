//! The typed handle to a pool.

use core::fmt;
use core::marker::PhantomData;

use super::free_list::Handle;
use super::header::Header;
use super::{Owned, Vacancy};
use crate::error::{Refusal, Refused};
use crate::figures::PoolFigures;
use crate::storage::counted::Ref;
use crate::wait_list::Attempt;

/// Takes slots from one pool, static or on the heap. It is one pointer.
///
/// ```
/// # use postlude_core::*;
/// fn frame(pool: &PoolHandle<[u8; 1500]>) -> Result<Owned<[u8; 1500]>, Refusal> {
///     Ok(pool.vacancy()?.reuse(|| [0; 1500]))
/// }
///
/// static FRAMES: Pool<[u8; 1500], 4> = Pool::new();
/// assert!(frame(&FRAMES.handle()).is_ok());
/// ```
pub struct PoolHandle<T> {
    header: Handle,
    value: PhantomData<*mut T>,
}

// SAFETY: through it, values left in the pool reach other threads, one thread at a time.
unsafe impl<T: Send> Send for PoolHandle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for PoolHandle<T> {}

impl<T> PoolHandle<T> {
    /// # Safety
    ///
    /// The block has slots for `T`, as many as its capacity says and laid out as `acquire` expects,
    /// and `T` is `'static`. If it is on the heap, this is its only reference.
    #[inline]
    pub(super) unsafe fn from_header(header: Ref<Header>) -> Self {
        Self { header: Handle::from(header), value: PhantomData }
    }

    /// Moves `value` into a free slot.
    ///
    /// # Errors
    ///
    /// [`Refusal::Full`], with the value, if every slot is in use or kept for a waiter. The refusal
    /// is counted.
    #[inline]
    pub fn take(&self, value: T) -> Result<Owned<T>, Refused<T>> {
        match self.vacancy() {
            Ok(vacancy) => Ok(vacancy.fill(value)),
            Err(reason) => Err(Refused::new(reason, value)),
        }
    }

    /// Takes a free slot, to be filled next.
    ///
    /// # Errors
    ///
    /// [`Refusal::Full`] if every slot is in use or kept for a waiter. The refusal is counted.
    #[inline]
    pub fn vacancy(&self) -> Result<Vacancy<T>, Refusal> {
        self.try_vacancy(Attempt::Final).ok_or(Refusal::Full)
    }

    /// Waits for a free slot. Any number may wait, and the future may be dropped at any point.
    ///
    /// On a host, a waiter that is woken for a slot and finds it gone has the next one kept for it,
    /// until it is polled or dropped. So takers that never wait cannot starve it.
    #[cfg(feature = "async")]
    pub async fn room(&self) -> Vacancy<T> {
        self.header.room.until_room(self).await
    }

    /// The pool's load.
    pub fn figures(&self) -> PoolFigures {
        self.header.figures()
    }

    /// Whether this is a forked child's copy of a pool that its parent asked this of.
    #[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "only packets ask"))]
    pub(crate) fn is_inherited(&self) -> bool {
        self.header.origin.is_inherited()
    }

    #[inline]
    fn try_vacancy(&self, attempt: Attempt) -> Option<Vacancy<T>> {
        // SAFETY: the pool's slots are for `T`, and the one acquired is ours alone.
        unsafe { self.header.borrow().acquire(attempt).map(|slot| Vacancy::new(slot)) }
    }
}

#[cfg(feature = "async")]
impl<T> crate::wait_list::Slots for PoolHandle<T> {
    type Taken = Vacancy<T>;

    #[inline]
    fn try_take(&self, attempt: Attempt) -> Option<Vacancy<T>> {
        self.try_vacancy(attempt)
    }

    fn claim(&self) {
        self.header.change_claims(1);
    }

    fn withdraw_claim(&self) {
        self.header.change_claims(-1);
    }
}

impl<T> Clone for PoolHandle<T> {
    fn clone(&self) -> Self {
        Self { header: self.header.clone(), value: PhantomData }
    }
}

impl<T> fmt::Debug for PoolHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PoolHandle").field(&self.figures()).finish()
    }
}
