//! What a source's constructor is given.

use crate::director::{self, Origin};
use crate::kernel::source::{Event, Firing};
use crate::time::Instant;

/// A timer has fallen due.
///
/// See [`StaticTimer`](crate::StaticTimer) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub struct Tick {
    /// What the timer was made with.
    pub key: u64,
    /// When it was due. For a periodic timer, the latest deadline that has passed.
    pub deadline: Instant,
    /// Earlier ticks that were merged into this one. It stops at `u32::MAX`.
    pub missed: u32,
}

impl Event for Tick {
    #[inline]
    fn new(Firing { key, deadline, value }: Firing) -> Self {
        director::note_origin(Origin::Timer(key));
        Self { key, deadline, missed: value }
    }
}

/// The bits that were raised since the last delivery.
///
/// See [`StaticFlags`](crate::StaticFlags) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "statics")))]
pub struct Raised {
    /// What the flags were made with.
    pub key: u64,
    /// Never zero.
    pub bits: u32,
}

impl Event for Raised {
    #[inline]
    fn new(Firing { key, value, .. }: Firing) -> Self {
        director::note_origin(Origin::Flags(key));
        Self { key, bits: value }
    }
}
