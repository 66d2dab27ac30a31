//! Numeric ids for shared values.

use core::fmt;

use super::table::{Route, RouteError, Table};
use crate::pool::Shared;
use crate::sync::lock::Lock;

/// A table of up to `N` ids, each bound at run time to one [`Shared`] value.
///
/// It is for receivers that must keep one order among them, which the mailboxes behind a
/// [`Router`](super::Router) do not. The poster looks the receiver up, and sends it along in the
/// message to a mailbox that all share. Each such message keeps its receiver alive, so once an id is
/// unbound, its slot in the pool comes free just when the last of them has been handled.
///
/// `N` is a power of two from 2 to 32,768; any other does not compile.
///
/// # Interrupts
///
/// Every method may be called from one.
///
/// ```
/// # use postlude_core::*;
/// type Command = fn(u8);
///
/// static COMMANDS: Pool<Command, 1> = Pool::new();
/// static BY_OPCODE: IdTable<Command, 8> = IdTable::new();
/// static CALLS: Mailbox<(Shared<Command>, u8), 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// DISPATCHER.register(&CALLS, |(command, byte): (Shared<Command>, u8)| command(byte))?;
/// let route = BY_OPCODE.bind(7, &COMMANDS.take(|byte| println!("{byte}"))?.share())?;
///
/// CALLS.post((BY_OPCODE.get(7).ok_or(Refusal::UnknownId)?, 42))?;
/// BY_OPCODE.unbind(route)?;
/// assert_eq!(COMMANDS.figures().depth, 1); // a call to it still waits
/// while DISPATCHER.poll() == Status::Busy {}
/// assert_eq!(COMMANDS.figures().depth, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct IdTable<T, const N: usize> {
    table: Lock<Table<Shared<T>, N>>,
}

impl<T, const N: usize> IdTable<T, N> {
    const_fn! {
        /// An empty table.
        pub const fn new() -> Self {
            Self { table: Lock::new(Table::new()) }
        }
    }

    /// Binds `id` to a clone of `value`.
    ///
    /// # Errors
    ///
    /// [`RouteError::DuplicateId`] or [`RouteError::TableFull`].
    pub fn bind(&self, id: u32, value: &Shared<T>) -> Result<Route, RouteError> {
        self.table.lock().bind(id, value)
    }

    /// Frees the route's id, and returns what it was bound to.
    ///
    /// # Errors
    ///
    /// [`RouteError::UnknownId`] if the route is stale.
    pub fn unbind(&self, route: Route) -> Result<Shared<T>, RouteError> {
        self.table.lock().unbind(route)
    }

    /// The value bound to `id` now.
    #[inline]
    pub fn get(&self, id: u32) -> Option<Shared<T>> {
        self.table.lock().get(id).cloned()
    }
}

impl<T, const N: usize> Default for IdTable<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for IdTable<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = self.table.lock().len();
        f.debug_struct("IdTable").field("bound", &bound).field("capacity", &N).finish()
    }
}
