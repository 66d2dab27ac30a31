//! Synchronisation primitives, and the widths that suit the target. Under `--cfg loom` the
//! primitives are loom's, so that the models run the code that ships.

#[macro_use]
#[cfg_attr(loom, path = "primitives_loom.rs")]
pub(crate) mod primitives;
#[allow(unsafe_code)]
pub(crate) mod lock;
#[cfg(postlude_observe_writes)]
pub(crate) mod observed;
#[cfg(feature = "host")]
pub(crate) mod per_thread;
#[allow(unsafe_code)]
pub(crate) mod prefetch;
pub(crate) mod refcount;

pub(crate) use primitives::{UnsafeCell, atomic};
pub(crate) use width::{AtomicCount, Count, Total};

#[cfg(target_os = "none")]
mod width {
    pub(crate) type Count = u16;
    pub(crate) type AtomicCount = super::atomic::AtomicU16;
    pub(super) type SharedCount = super::primitives::portable::AtomicU16;
    pub(crate) type Total = u32;
}

#[cfg(not(target_os = "none"))]
mod width {
    /// A capacity, an index or a wrapping position.
    pub(crate) type Count = u32;
    /// A count that is only loaded and stored.
    pub(crate) type AtomicCount = super::atomic::AtomicU32;
    /// A count that can be added to, even where the CPU has no compare-and-swap.
    pub(super) type SharedCount = super::primitives::portable::AtomicU32;
    /// A wrapping total in the figures.
    pub(crate) type Total = u64;
}

/// The most slots in any one table. Half the range, so that positions can be told apart.
pub(crate) const MAX_CAPACITY: usize = (Count::MAX / 2) as usize;

/// In a `repr(C)` struct, starts a new cache line. The small build has no use for that.
#[cfg_attr(feature = "host", repr(align(64)))]
pub(crate) struct CacheLine;
