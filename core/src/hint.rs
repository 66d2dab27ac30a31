//! Hints to the compiler.

/// Marks the branch that calls it as seldom taken, as `core::hint::cold_path` does from Rust 1.95.
#[cold]
#[inline(always)]
pub(crate) fn cold_path() {}
