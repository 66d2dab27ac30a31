//! Which id is bound to what.

use core::fmt;
use core::hash::Hasher;

use hash32::BuildHasherDefault;
use heapless::index_map::IndexMap;

/// Its owner locks it, so `H` is one of the library's handles, whose `clone` runs no user's code.
pub(super) struct Table<H, const N: usize> {
    routes: IndexMap<u32, (u64, H), BuildHasherDefault<IdHasher>, N>,
    /// Counts attempts to bind. It tells routes apart, and moves the search for a free id along,
    /// so that an id is reused as late as possible.
    serial: u64,
}

impl<H: Clone, const N: usize> Table<H, N> {
    pub(super) const fn new() -> Self {
        const {
            assert!(
                N >= 2 && N <= 32_768 && N.is_power_of_two(),
                "the capacity of a Router or an IdTable is a power of two from 2 to 32,768"
            );
        }
        Self { routes: IndexMap::new(), serial: 0 }
    }

    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    pub(super) fn len(&self) -> usize {
        self.routes.len()
    }

    pub(super) fn bind(&mut self, id: u32, handle: &H) -> Result<Route, RouteError> {
        self.serial += 1;
        if self.routes.contains_key(&id) {
            return Err(RouteError::DuplicateId);
        }
        // The caller's `handle` outlives a clone dropped here, so nothing is freed under the lock.
        match self.routes.insert(id, (self.serial, handle.clone())) {
            Ok(_) => Ok(Route { id, serial: self.serial }),
            Err(_) => Err(RouteError::TableFull),
        }
    }

    pub(super) fn unbind(&mut self, route: Route) -> Result<H, RouteError> {
        let current = self.routes.get(&route.id).is_some_and(|bound| bound.0 == route.serial);
        let removed = current.then(|| self.routes.swap_remove(&route.id)).flatten();
        removed.map(|(_, handle)| handle).ok_or(RouteError::UnknownId)
    }

    #[inline]
    pub(super) fn get(&self, id: u32) -> Option<&H> {
        self.routes.get(&id).map(|(_, handle)| handle)
    }
}

/// One binding of an id. Once unbound it is stale, even if the id is bound again.
///
/// See [`Router`](super::Router) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Route {
    id: u32,
    serial: u64,
}

impl Route {
    /// The id to post to.
    pub const fn id(self) -> u32 {
        self.id
    }
}

/// Why an id could not be bound or unbound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum RouteError {
    /// The id is bound already.
    DuplicateId,
    /// The route was unbound already.
    UnknownId,
    /// Every id in the range is bound.
    RangeFull,
    /// The table holds as many ids as it can. Raise its `N`.
    TableFull,
}

impl fmt::Display for RouteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DuplicateId => "that id is bound already",
            Self::UnknownId => "that route is no longer bound",
            Self::RangeFull => "every id in the range is bound",
            Self::TableFull => "the router is full",
        })
    }
}

impl core::error::Error for RouteError {}

/// Hashes an id with one multiplication, since a post waits for that between its two locks.
#[derive(Default)]
struct IdHasher(u32);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    #[inline]
    fn write_u32(&mut self, id: u32) {
        // The table goes by the low bits, and the product's high ones are the best mixed.
        self.0 = (self.0 ^ id).wrapping_mul(0x9e37_79b9).swap_bytes();
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.into()
    }
}

impl hash32::Hasher for IdHasher {
    fn finish32(&self) -> u32 {
        self.0
    }
}
