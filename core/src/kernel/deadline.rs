//! Something that is to happen at a time.
//!
//! A [`Deadline`] is a field of whatever it belongs to, a timer or a draining mailbox, so setting
//! one takes no room elsewhere and cannot fail. While it is set it is in its dispatcher's store,
//! and that dispatcher's lock on deadlines guards it.

use core::cell::Cell;
use core::ptr::NonNull;

use super::build::Rank;
use super::expiry::{DeadlinesGuard, link_service};
use crate::features::{IfLifecycle, LIFECYCLE, Optional};
use crate::storage::Packed;
use crate::storage::list::Links;
use crate::time::Instant;

/// What a deadline does when its time has come. It has just left the store, whose lock this takes
/// over. It is the only way to that code, which is therefore linked only if it is used.
pub(super) type Expire = unsafe fn(DeadlinesGuard<'_>, NonNull<Deadline>);

#[repr(C)]
pub(super) struct Deadline {
    /// For the store. While it is not set, its owner may use them for another list.
    links: Links,
    at: Cell<Packed<Instant>>,
    /// Without `lifecycle`, every deadline is a timer's.
    pub(super) expire: IfLifecycle<Cell<Option<Expire>>>,
    pub(super) rank: Rank,
}

impl Deadline {
    pub(super) const fn new() -> Self {
        let at = Cell::new(Packed(Instant::ZERO));
        let expire = Optional([const { Cell::new(None) }; LIFECYCLE as usize]);
        Self { links: Links::new(), at, expire, rank: Rank::new() }
    }

    #[cfg(not(feature = "host"))]
    #[inline(always)]
    pub(super) fn is_listed(&self) -> bool {
        self.links.is_linked()
    }

    /// Says what is to happen at its time. Call it before it is first set.
    #[inline(always)]
    pub(super) fn expire_with(&self, expire: Expire) {
        link_service();
        if let Some(place) = self.expire.get() {
            place.set(Some(expire));
        }
    }

    /// When it is due, or last was.
    #[inline(always)]
    pub(super) fn at(&self) -> Instant {
        self.at.get().get()
    }

    /// For one that is in no store.
    #[inline(always)]
    pub(super) fn set_at(&self, at: Instant) {
        self.at.set(Packed(at));
    }
}

/// Whose room a deadline takes, in a store that has a room for each entry of the sources' table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    Elsewhere,
    Table,
}
