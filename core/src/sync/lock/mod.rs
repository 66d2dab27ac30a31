//! The one kind of lock: a critical section where spinning could deadlock against an interrupt, and
//! a spin lock with back-off elsewhere.
//!
//! A [`Guard`] has two halves, and each target needs only one. Its [`Section`] keeps interrupts
//! out, and is shared by all the locks taken inside it. Its [`Held`] keeps other threads from one
//! lock, and is the way to the value. So on bare metal a nested lock costs nothing.
//!
//! Every user keeps three rules, on which the critical section's soundness rests:
//!
//! - No code from outside this crate runs under a lock that guards data, so none is re-entered. The
//!   exception is an engine's `Slots`, which its `unsafe impl` vouches for.
//! - A nested lock is let go before the section that it was taken in.
//! - Locks nest in this order only: deadlines or router, join, mailbox or pool, registry, ready
//!   queue, shards by their number, wait list. A mailbox's cursor is inside its mailbox, and has none
//!   inside. A join comes before one that it is a part of, and a second mailbox before its first. A
//!   topic, a reply and a spawned future have none inside.
//!   Only a thread that forks holds any other two of the outer kinds, and it only tries mailboxes.
//!   Joining a group holds two registries, and only tries the second.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use crate::storage::hook::Hook;

#[cfg(all(feature = "host", not(loom)))]
mod bare;
mod once;
// The spin lock, unless one of these puts another file in its place. With `bare-metal`, only an OS
// that has no interrupt handlers of the application's own, and so is there for host tests, keeps
// it.
#[cfg_attr(
    all(
        not(loom),
        any(
            postlude_critical_section,
            target_os = "none",
            all(
                feature = "bare-metal",
                not(any(
                    windows,
                    target_family = "wasm",
                    target_vendor = "apple",
                    target_os = "android",
                    target_os = "dragonfly",
                    target_os = "freebsd",
                    target_os = "illumos",
                    target_os = "linux",
                    target_os = "netbsd",
                    target_os = "openbsd",
                    target_os = "solaris",
                ))
            )
        )
    ),
    path = "critical_section.rs"
)]
#[cfg_attr(loom, path = "loom.rs")]
mod spin;

use self::spin as raw;
pub(crate) use once::Once;
pub(crate) use raw::{MASKS_INTERRUPTS, Section};
#[cfg(all(feature = "host", not(loom)))]
pub(crate) use {bare::BareLock, raw::back_off};

static BACK_OFF: Hook<fn(u32)> = Hook::new();

/// Sets what a thread does between attempts at a contended lock. The hook gets the number of
/// attempts so far, and should yield and then sleep as that grows: the holder may be waiting
/// for this very CPU.
///
/// # Safety
///
/// The hook runs while other locks are held. It must neither unwind nor call this library.
#[cfg_attr(not(feature = "host"), allow(dead_code, reason = "only `host` exports it"))]
#[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
pub unsafe fn set_back_off(hook: fn(u32)) {
    BACK_OFF.set(hook);
}

/// The flag comes first, to share a cache line with the value's first fields.
#[repr(C)]
pub(crate) struct Lock<T> {
    flag: raw::Flag,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a `Held`, of which a lock has one at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    const_fn! {
        pub(crate) const fn new(value: T) -> Self {
            Self { flag: raw::Flag::new(), value: UnsafeCell::new(value) }
        }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, &Self> {
        Guard::new(self)
    }

    #[inline(always)]
    pub(crate) fn into_inner(self) -> T {
        self.value.into_inner()
    }

    #[inline(always)]
    fn flag_to_take(&self) -> &raw::Flag {
        #[cfg(postlude_observe_writes)]
        super::observed::report(self, super::observed::Origin::Lock(core::any::type_name::<T>()));
        &self.flag
    }
}

/// A pointer to something with a lock in it. A guard keeps this pointer and not one to the lock, so
/// that it reaches the rest of the owner too, and still fits in two registers.
pub(crate) trait Lockable<'a>: Copy {
    type Value: 'a;

    /// It is the same lock every time.
    fn as_lock(self) -> &'a Lock<Self::Value>;
}

impl<'a, T> Lockable<'a> for &'a Lock<T> {
    type Value = T;

    #[inline(always)]
    fn as_lock(self) -> Self {
        self
    }
}

/// Proves that the lock in `P` is held, and dereferences to what it guards.
pub(crate) struct Held<'a, P> {
    owner: P,
    _key: raw::Key<'a>,
    not_send: PhantomData<*const ()>,
}

impl<'a, P: Lockable<'a>> Held<'a, P> {
    /// Takes a lock in the application's critical section, which must outlast it.
    #[cfg(feature = "platform")]
    #[inline(always)]
    pub(crate) fn masked(owner: P, _: critical_section::CriticalSection<'a>) -> Self {
        Self::take(owner)
    }

    /// Takes another lock, which is later in the order, inside this one.
    #[inline(always)]
    pub(crate) fn nest<'b, Q: Lockable<'b>>(&self, owner: Q) -> Held<'b, Q> {
        Held::take(owner)
    }

    #[inline(always)]
    fn take(owner: P) -> Self {
        Self { owner, _key: owner.as_lock().flag_to_take().acquire(), not_send: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn owner(&self) -> P {
        self.owner
    }
}

impl<'a, P: Lockable<'a>> Deref for Held<'a, P> {
    type Target = P::Value;

    #[inline(always)]
    fn deref(&self) -> &P::Value {
        // SAFETY: the flag or the critical section keeps every other context out, and this one
        // never takes a lock that it holds, by the rules above.
        unsafe { &*self.owner.as_lock().value.get() }
    }
}

impl<'a, P: Lockable<'a>> DerefMut for Held<'a, P> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut P::Value {
        // SAFETY: as in `deref`, and the only way to the value is borrowed exclusively.
        unsafe { &mut *self.owner.as_lock().value.get() }
    }
}

/// An outermost lock.
pub(crate) struct Guard<'a, P> {
    held: Held<'a, P>,
    section: Section,
}

impl<'a, P: Lockable<'a>> Guard<'a, P> {
    #[inline(always)]
    pub(crate) fn new(owner: P) -> Self {
        Self::within(owner, Section::enter())
    }

    /// It may fail if the lock is held. That leaves the caller's usual path with no call in it.
    #[inline(always)]
    pub(crate) fn try_new(owner: P) -> Option<Self> {
        let section = Section::enter();
        let _key = owner.as_lock().flag_to_take().try_acquire()?;
        Some(Self { held: Held { owner, _key, not_send: PhantomData }, section })
    }

    /// For a runner, which others wait for: if the lock is held, it tries again at once a few times
    /// before it backs off.
    #[cfg(feature = "host")]
    #[inline(always)]
    pub(crate) fn promptly(owner: P) -> Self {
        let section = Section::enter();
        let _key = owner.as_lock().flag_to_take().acquire_promptly();
        Self { held: Held { owner, _key, not_send: PhantomData }, section }
    }

    /// The first attempt of [`promptly`](Self::promptly).
    #[cfg(feature = "host")]
    #[inline(always)]
    pub(crate) fn try_promptly(owner: P) -> Option<Self> {
        let section = Section::enter();
        let _key = owner.as_lock().flag_to_take().try_acquire_promptly()?;
        Some(Self { held: Held { owner, _key, not_send: PhantomData }, section })
    }

    /// Takes a lock, and takes over the section.
    #[inline(always)]
    pub(crate) fn within(owner: P, section: Section) -> Self {
        Self { held: Held::take(owner), section }
    }

    /// Lets the lock go, and keeps interrupts masked for the next.
    #[inline(always)]
    pub(crate) fn into_section(self) -> Section {
        self.section
    }

    /// Makes an outermost lock of one that was nested in `section`.
    #[inline(always)]
    pub(crate) fn from_parts(held: Held<'a, P>, section: Section) -> Self {
        Self { held, section }
    }

    /// Lets interrupts in between two parts of a long step, so anything may have changed after it.
    /// It does nothing to a spin lock.
    #[inline(always)]
    pub(crate) fn allow_interrupts(&mut self) {
        self.section.allow_interrupts();
    }
}

impl<'a, P> Deref for Guard<'a, P> {
    type Target = Held<'a, P>;

    #[inline(always)]
    fn deref(&self) -> &Held<'a, P> {
        &self.held
    }
}

impl<P> DerefMut for Guard<'_, P> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.held
    }
}
