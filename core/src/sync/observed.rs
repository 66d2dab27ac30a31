//! Under `--cfg postlude_observe_writes`, a hook hears of each lock that is taken, and of each write
//! to an atomic. Whatever else threads share is written under a lock, or by a token's holder.

use crate::storage::hook::Hook;

static OBSERVER: Hook<fn(&Write)> = Hook::borrowing();

/// A write that the calling thread is about to make.
pub struct Write {
    /// That of the lock or the atomic.
    pub address: usize,
    /// What makes it.
    pub origin: Origin,
}

/// What makes a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Taking the lock on a value of this type.
    Lock(&'static str),
    /// A store or a read-modify-write, at this file and line.
    Atomic(&'static str, u32),
}

/// Sets the hook, for the whole process. It runs under locks, and must not call this library.
pub fn observe(observer: fn(&Write)) {
    OBSERVER.set(observer);
}

pub(super) fn report<T>(place: &T, origin: Origin) {
    if let Some(observer) = OBSERVER.get() {
        observer(&Write { address: core::ptr::from_ref(place).addr(), origin });
    }
}

/// Atomics that report their writes. They do not dereference to the real ones, so an operation that
/// is missing here fails to compile rather than goes unheard.
#[allow(dead_code, reason = "not every width has a use for every operation")]
pub(crate) mod atomic {
    use core::panic::Location;
    pub(crate) use core::sync::atomic::Ordering;

    use super::{Origin, report};

    macro_rules! atomic {
        ($name:ident, $value:ty, $($update:ident),*) => {
            pub(crate) struct $name(core::sync::atomic::$name);

            impl $name {
                pub(crate) const fn new(value: $value) -> Self {
                    Self(core::sync::atomic::$name::new(value))
                }

                #[track_caller]
                fn written(&self) -> &core::sync::atomic::$name {
                    let caller = Location::caller();
                    report(self, Origin::Atomic(caller.file(), caller.line()));
                    &self.0
                }

                pub(crate) fn load(&self, order: Ordering) -> $value {
                    self.0.load(order)
                }

                #[track_caller]
                pub(crate) fn store(&self, value: $value, order: Ordering) {
                    self.written().store(value, order);
                }

                #[track_caller]
                pub(crate) fn compare_exchange_weak(
                    &self,
                    old: $value,
                    new: $value,
                    on_success: Ordering,
                    on_failure: Ordering,
                ) -> Result<$value, $value> {
                    self.written().compare_exchange_weak(old, new, on_success, on_failure)
                }

                $(#[track_caller]
                pub(crate) fn $update(&self, value: $value, order: Ordering) -> $value {
                    self.written().$update(value, order)
                })*
            }
        };
    }

    atomic!(AtomicBool, bool, swap);
    atomic!(AtomicU8, u8, swap);
    atomic!(AtomicU32, u32, swap, fetch_add, fetch_sub);
    atomic!(AtomicU64, u64, swap, fetch_xor);
}
