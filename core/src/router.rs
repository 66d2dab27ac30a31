//! Numeric ids for addresses.

use core::fmt;
use core::hash::Hasher;
use core::ops::RangeInclusive;

use hash32::BuildHasherDefault;
use heapless::index_map::IndexMap;

use crate::error::{Refusal, Refused};
use crate::features::HOST;
use crate::mailbox::Address;
use crate::sync::lock::Lock;

/// A table of up to `N` ids, each bound at run time to one [`Address`].
///
/// `N` is a power of two from 2 to 32,768; any other does not compile.
///
/// # Interrupts
///
/// Every method may be called from one.
///
/// ```
/// # use postlude_core::*;
/// static ROUTER: Router<&str, 8> = Router::new();
/// static INBOX: Mailbox<&str, 4> = Mailbox::new();
///
/// let route = ROUTER.bind_free(100..=199, INBOX.address())?;
/// ROUTER.post(route.id(), "hello")?;
/// ROUTER.unbind(route)?;
/// assert_eq!(ROUTER.post(route.id(), "again").unwrap_err().reason, Refusal::UnknownId);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Router<M, const N: usize> {
    table: Lock<Table<M, N>>,
}

struct Table<M, const N: usize> {
    routes: IndexMap<u32, (u64, Address<M>), BuildHasherDefault<IdHasher>, N>,
    /// Counts attempts to bind. It tells routes apart, and moves the search for a free id along,
    /// so that an id is reused as late as possible.
    serial: u64,
}

/// One binding of an id. Once unbound it is stale, even if the id is bound again.
///
/// See [`Router`] for an example.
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

impl<M, const N: usize> Router<M, N> {
    const_fn! {
        /// An empty router.
        pub const fn new() -> Self {
            const {
                assert!(
                    N >= 2 && N <= 32_768 && N.is_power_of_two(),
                    "a Router's capacity is a power of two from 2 to 32,768"
                );
            }
            Self { table: Lock::new(Table { routes: IndexMap::new(), serial: 0 }) }
        }
    }

    /// Binds `id` to `address`.
    ///
    /// # Errors
    ///
    /// [`RouteError::DuplicateId`] or [`RouteError::TableFull`].
    pub fn bind(&self, id: u32, address: Address<M>) -> Result<Route, RouteError> {
        self.try_bind(id, &address)
    }

    /// Binds a free id in `range` to `address`. It tries at most `N + 1` ids.
    ///
    /// # Errors
    ///
    /// [`RouteError::RangeFull`] or [`RouteError::TableFull`].
    pub fn bind_free(
        &self,
        range: RangeInclusive<u32>,
        address: Address<M>,
    ) -> Result<Route, RouteError> {
        let (first, last) = (*range.start(), *range.end());
        if range.is_empty() {
            return Err(RouteError::RangeFull);
        }
        let serial = self.table.lock().serial as u32;
        // A length of zero here is the whole of `u32`.
        let length = (last - first).wrapping_add(1);
        let start = first + serial.checked_rem(length).unwrap_or(serial);
        (start..=last)
            .chain(first..start)
            .map(|id| self.try_bind(id, &address))
            .find(|bound| *bound != Err(RouteError::DuplicateId))
            .unwrap_or(Err(RouteError::RangeFull))
    }

    fn try_bind(&self, id: u32, address: &Address<M>) -> Result<Route, RouteError> {
        let mut table = self.table.lock();
        table.serial += 1;
        let serial = table.serial;
        if table.routes.contains_key(&id) {
            return Err(RouteError::DuplicateId);
        }
        // The caller's `address` outlives a clone dropped here, so nothing is freed under the lock.
        match table.routes.insert(id, (serial, address.clone())) {
            Ok(_) => Ok(Route { id, serial }),
            Err(_) => Err(RouteError::TableFull),
        }
    }

    /// Frees the route's id, and returns what it was bound to. What was posted stays queued.
    ///
    /// # Errors
    ///
    /// [`RouteError::UnknownId`] if the route is stale.
    pub fn unbind(&self, route: Route) -> Result<Address<M>, RouteError> {
        let mut table = self.table.lock();
        let current = table.routes.get(&route.id).is_some_and(|bound| bound.0 == route.serial);
        let removed = current.then(|| table.routes.swap_remove(&route.id)).flatten();
        removed.map(|(_, address)| address).ok_or(RouteError::UnknownId)
    }

    /// The address bound to `id` now.
    pub fn get(&self, id: u32) -> Option<Address<M>> {
        self.table.lock().routes.get(&id).map(|(_, address)| address.clone())
    }

    /// Posts to the address bound to `id` now.
    ///
    /// # Errors
    ///
    /// [`Refusal::UnknownId`], or whatever [`Address::post`] says.
    #[inline]
    pub fn post(&self, id: u32, message: M) -> Result<(), Refused<M>> {
        let table = self.table.lock();
        let Some((_, address)) = table.routes.get(&id) else {
            return Err(Refused::new(Refusal::UnknownId, message));
        };
        // The table keeps the mailbox alive meanwhile, which spares counting a reference.
        let quick = if HOST { address.mailbox.post_under_lock(message) } else { Err(message) };
        let message = match quick {
            Ok(wake) => {
                drop(table);
                wake.fire();
                return Ok(());
            }
            Err(message) => message,
        };
        let address = address.clone();
        drop(table);
        address.post(message)
    }
}

impl<M, const N: usize> Default for Router<M, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M, const N: usize> fmt::Debug for Router<M, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = self.table.lock().routes.len();
        f.debug_struct("Router").field("bound", &bound).field("capacity", &N).finish()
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
    /// The router holds as many ids as it can. Raise its `N`.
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
