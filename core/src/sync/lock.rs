//! The one lock: a critical section on bare metal, where spinning would deadlock against an
//! interrupt on the same core, and a spin lock with back-off elsewhere.
//!
//! Every user of it keeps three rules, on which the bare-metal variant's soundness rests:
//!
//! - No code from outside this crate runs under it, so it is never re-entered.
//! - Guards are dropped in the reverse of the order in which they were taken.
//! - Locks nest in this order only: sources or router, mailbox or pool, ready queue, wait list.

#[cfg(feature = "host")]
pub use back_off::set_back_off;
pub(crate) use imp::{Guard, Lock};

/// State that is only ever reachable through a [`Lock`], so that a reference to it proves that
/// a lock is held.
pub(crate) trait Locked {}

#[cfg(target_os = "none")]
mod imp {
    use core::cell::UnsafeCell;
    use core::ops::{Deref, DerefMut};

    use super::Locked;

    pub(crate) struct Lock<T>(UnsafeCell<T>);

    // SAFETY: the value is reached only inside the critical section, by one context at a time.
    unsafe impl<T: Send> Sync for Lock<T> {}

    pub(crate) struct Guard<'a, T> {
        lock: &'a Lock<T>,
        restore: critical_section::RestoreState,
    }

    impl<T> Lock<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(UnsafeCell::new(value))
        }

        #[inline(always)]
        pub(crate) fn lock(&self) -> Guard<'_, T> {
            // SAFETY: the guard releases it, and guards are dropped in reverse order.
            let restore = unsafe { critical_section::acquire() };
            Guard { lock: self, restore }
        }

        /// Takes this lock inside another, which here costs nothing.
        #[inline(always)]
        pub(crate) fn lock_within(&self, _outer: &impl Locked) -> Nested<'_, T> {
            // SAFETY: `_outer` shows that the critical section is held, and it outlives this
            // reference because guards are dropped in reverse order. The lock order means that
            // this lock is not already taken.
            Nested(unsafe { &mut *self.0.get() })
        }
    }

    pub(crate) struct Nested<'a, T>(&'a mut T);

    impl<T> Deref for Nested<'_, T> {
        type Target = T;

        #[inline(always)]
        fn deref(&self) -> &T {
            self.0
        }
    }

    impl<T> DerefMut for Nested<'_, T> {
        #[inline(always)]
        fn deref_mut(&mut self) -> &mut T {
            self.0
        }
    }

    impl<T> Deref for Guard<'_, T> {
        type Target = T;

        #[inline(always)]
        fn deref(&self) -> &T {
            // SAFETY: the critical section is held, and the lock is never re-entered.
            unsafe { &*self.lock.0.get() }
        }
    }

    impl<T> DerefMut for Guard<'_, T> {
        #[inline(always)]
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: as in `deref`, and the guard is borrowed exclusively.
            unsafe { &mut *self.lock.0.get() }
        }
    }

    impl<T> Drop for Guard<'_, T> {
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: `restore` came from the matching `acquire`, the innermost one still held.
            unsafe { critical_section::release(self.restore) }
        }
    }
}

#[cfg(all(not(target_os = "none"), not(loom)))]
mod imp {
    use core::cell::UnsafeCell;
    use core::ops::{Deref, DerefMut};

    use spin::mutex::{SpinMutex, SpinMutexGuard};

    use super::Locked;

    /// The flag comes first, to share a cache line with the value's first fields. `SpinMutex<T>`
    /// would put it last.
    #[repr(C)]
    pub(crate) struct Lock<T> {
        flag: SpinMutex<()>,
        value: UnsafeCell<T>,
    }

    // SAFETY: the value is reached only while the flag is held, by one thread at a time.
    unsafe impl<T: Send> Sync for Lock<T> {}

    pub(crate) struct Guard<'a, T> {
        /// Not a reference, since the lock may be freed as soon as the flag is let go.
        value: *mut T,
        _flag: SpinMutexGuard<'a, ()>,
    }

    impl<T> Deref for Guard<'_, T> {
        type Target = T;

        #[inline]
        fn deref(&self) -> &T {
            // SAFETY: the flag is held, and the guard borrows the lock.
            unsafe { &*self.value }
        }
    }

    impl<T> DerefMut for Guard<'_, T> {
        #[inline]
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: as in `deref`, and the guard is borrowed exclusively.
            unsafe { &mut *self.value }
        }
    }

    impl<T> Lock<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self { flag: SpinMutex::new(()), value: UnsafeCell::new(value) }
        }

        #[inline]
        pub(crate) fn lock(&self) -> Guard<'_, T> {
            let flag = self.flag.try_lock().unwrap_or_else(|| self.lock_contended());
            Guard { value: self.value.get(), _flag: flag }
        }

        /// Takes this lock inside another.
        #[inline]
        pub(crate) fn lock_within(&self, _outer: &impl Locked) -> Guard<'_, T> {
            self.lock()
        }

        #[cold]
        fn lock_contended(&self) -> SpinMutexGuard<'_, ()> {
            let mut attempt = 0;
            loop {
                super::back_off::back_off(attempt);
                attempt = attempt.saturating_add(1);
                if !self.flag.is_locked()
                    && let Some(guard) = self.flag.try_lock()
                {
                    return guard;
                }
            }
        }
    }
}

#[cfg(loom)]
mod imp {
    use super::Locked;

    pub(crate) struct Lock<T>(loom::sync::Mutex<T>);
    pub(crate) type Guard<'a, T> = loom::sync::MutexGuard<'a, T>;

    impl<T> Lock<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> Guard<'_, T> {
            self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
        }

        pub(crate) fn lock_within(&self, _outer: &impl Locked) -> Guard<'_, T> {
            self.lock()
        }
    }
}

#[cfg(any(feature = "host", not(target_os = "none")))]
#[cfg_attr(any(loom, target_os = "none"), allow(dead_code))]
mod back_off {
    use core::ptr;
    use core::sync::atomic::{AtomicPtr, Ordering};

    static HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

    /// Sets what a thread does between attempts at a contended lock. The hook gets the number of
    /// attempts so far, and should yield and then sleep as that grows: the holder may be waiting
    /// for this very CPU.
    ///
    /// # Safety
    ///
    /// The hook runs while other locks are held. It must neither unwind nor call this library.
    pub unsafe fn set_back_off(hook: fn(u32)) {
        HOOK.store(hook as *mut (), Ordering::Relaxed);
    }

    pub(super) fn back_off(attempt: u32) {
        let hook = HOOK.load(Ordering::Relaxed);
        if hook.is_null() {
            (0..1u32 << attempt.min(6)).for_each(|_| core::hint::spin_loop());
        } else {
            // SAFETY: the only other value that `HOOK` ever has is a `fn(u32)`.
            let hook = unsafe { core::mem::transmute::<*mut (), fn(u32)>(hook) };
            hook(attempt);
        }
    }
}
