//! Numeric ids, for addresses and for shared values.

mod id_table;
mod table;

use core::fmt;
use core::ops::RangeInclusive;

pub use id_table::IdTable;
use table::Table;
pub use table::{Route, RouteError};

use crate::error::{Refusal, Refused};
use crate::features::HOST;
use crate::mailbox::Address;
use crate::sync::lock::Lock;

/// A table of up to `N` ids, each bound at run time to one [`Address`].
///
/// `N` is a power of two from 2 to 32,768; any other does not compile.
///
/// Each mailbox keeps its own order. For one order across ids, see [`IdTable`].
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
    table: Lock<Table<Address<M>, N>>,
}

impl<M, const N: usize> Router<M, N> {
    const_fn! {
        /// An empty router.
        pub const fn new() -> Self {
            Self { table: Lock::new(Table::new()) }
        }
    }

    /// Binds `id` to `address`.
    ///
    /// # Errors
    ///
    /// [`RouteError::DuplicateId`] or [`RouteError::TableFull`].
    pub fn bind(&self, id: u32, address: Address<M>) -> Result<Route, RouteError> {
        self.table.lock().bind(id, &address)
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
        let serial = self.table.lock().serial() as u32;
        // A length of zero here is the whole of `u32`.
        let length = (last - first).wrapping_add(1);
        let start = first + serial.checked_rem(length).unwrap_or(serial);
        (start..=last)
            .chain(first..start)
            .map(|id| self.table.lock().bind(id, &address))
            .find(|bound| *bound != Err(RouteError::DuplicateId))
            .unwrap_or(Err(RouteError::RangeFull))
    }

    /// Frees the route's id, and returns what it was bound to. What was posted stays queued.
    ///
    /// # Errors
    ///
    /// [`RouteError::UnknownId`] if the route is stale.
    pub fn unbind(&self, route: Route) -> Result<Address<M>, RouteError> {
        self.table.lock().unbind(route)
    }

    /// The address bound to `id` now.
    pub fn get(&self, id: u32) -> Option<Address<M>> {
        self.table.lock().get(id).cloned()
    }

    /// Posts to the address bound to `id` now.
    ///
    /// # Errors
    ///
    /// [`Refusal::UnknownId`], or whatever [`Address::post`] says.
    #[inline]
    pub fn post(&self, id: u32, message: M) -> Result<(), Refused<M>> {
        let table = self.table.lock();
        let Some(address) = table.get(id) else {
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
        let bound = self.table.lock().len();
        f.debug_struct("Router").field("bound", &bound).field("capacity", &N).finish()
    }
}
