//! Loom's primitives, under the names that `primitives.rs` gives those that ship.

pub(crate) use loom::cell::UnsafeCell;
#[cfg(feature = "host")]
pub(crate) use loom::hint::spin_loop;
pub(crate) use loom::sync::atomic;
pub(crate) use loom::sync::atomic as portable;

macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis const fn $($rest:tt)*) => {
        $(#[$attribute])* $visibility fn $($rest)*
    };
}

macro_rules! array {
    ($value:expr; $length:expr) => {
        core::array::from_fn(|_| $value)
    };
}
