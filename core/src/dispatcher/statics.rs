//! Dispatchers in static storage.

use core::cell::UnsafeCell;
use core::fmt;
use core::ops::Deref;
use core::ptr::NonNull;

use super::runner::{Local, Runner};
use crate::error::{Refused, SetupError};
use crate::features::{self, IfTable};
use crate::handler::Handler;
use crate::kernel::Status;
use crate::kernel::build::StoreSlot;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::source::table::Entry;
use crate::kernel::vtable::Runnable;
use crate::mailbox::Address;
use crate::options::Options;
use crate::registration::Registration;
use crate::storage::counted::{Lifetime, Ref};
use crate::sync::MAX_CAPACITY;
use crate::sync::lock::Lock;

#[repr(C)]
struct Storage<const SOURCES: usize> {
    scheduler: Scheduler,
    table: IfTable<Table<SOURCES>>,
}

#[repr(C)]
struct Table<const SOURCES: usize> {
    entries: [Entry; SOURCES],
    slots: UnsafeCell<[StoreSlot; SOURCES]>,
}

// SAFETY: the slots are reached only through their scheduler, under its lock.
unsafe impl<const SOURCES: usize> Sync for Table<SOURCES> {}

impl<const SOURCES: usize> Table<SOURCES> {
    const_fn! {
        const fn new() -> Self {
            let slots = UnsafeCell::new(array![StoreSlot::new(); SOURCES]);
            Self { entries: array![Entry::new(); SOURCES], slots }
        }
    }
}

impl<const SOURCES: usize> Storage<SOURCES> {
    const_fn! {
        const fn new() -> Self {
            const {
                assert!(SOURCES <= MAX_CAPACITY, "a Dispatcher cannot have that many sources");
                assert!(
                    SOURCES == 0 || features::TABLE,
                    "timers and flags need the `sources` feature"
                );
            }
            let table = optional!(features::TABLE, Table::new());
            Self { scheduler: Scheduler::new(Lifetime::forever()), table }
        }
    }

    #[inline]
    fn share(&'static self) -> Ref<Scheduler> {
        // Set here and not in `new`, so that the static is all zeros and takes no flash.
        if let Some(Table { entries, slots }) = self.table.get().filter(|_| SOURCES > 0) {
            // SAFETY: the table is static, follows this scheduler, and is only ever given to it.
            unsafe {
                self.scheduler
                    .lend_table(entries.as_slice().into(), NonNull::new_unchecked(slots.get()))
            };
        }
        // SAFETY: this is a static `repr(C)` block that starts with the scheduler.
        unsafe { Ref::from_static(self) }
    }
}

/// Runs handlers, by priority, whenever it is polled. It has room for `SOURCES` timers, flags,
/// requests, monitors and second mailboxes in all, beside any static timers and flags, and for any
/// number of handlers, since each is stored in its mailbox.
///
/// It never sleeps: a backend does that, or a loop of your own. For preemption, have one
/// dispatcher a level, and poll the higher ones from software interrupts.
///
/// ```
/// # use postlude_core::*;
/// static KEYS: Mailbox<char, 8> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// DISPATCHER.register(&KEYS, |key: char| print!("{key}"))?;
/// KEYS.post('k')?;
/// assert_eq!(DISPATCHER.poll(), Status::Idle);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Dispatcher<const SOURCES: usize = 0>(Storage<SOURCES>);

impl<const SOURCES: usize> Dispatcher<SOURCES> {
    const_fn! {
        /// A dispatcher with no handlers.
        pub const fn new() -> Self {
            Self(Storage::new())
        }
    }

    /// A handle to it, which has no size in its type.
    #[inline]
    pub fn runner(&'static self) -> Runner {
        // SAFETY: this type gives out no other kind of runner.
        unsafe { Runner::new(self.0.share()) }
    }

    /// Short for [`runner().register(..)`](Runner::register).
    ///
    /// # Errors
    ///
    /// As for [`Runner::register`].
    #[inline]
    pub fn register<M, H: Handler<M> + Send + 'static>(
        &'static self,
        mailbox: impl Into<Address<M>>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        self.runner().register(mailbox, handler)
    }

    /// Short for [`runner().register_with(..)`](Runner::register_with).
    ///
    /// # Errors
    ///
    /// As for [`Runner::register`].
    #[inline]
    pub fn register_with<M, H: Handler<M> + Send + 'static>(
        &'static self,
        mailbox: impl Into<Address<M>>,
        options: impl Into<Options>,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        self.runner().register_with(mailbox, options, handler)
    }

    /// Short for [`runner().register_from(..)`](Runner::register_from).
    ///
    /// # Errors
    ///
    /// As for [`Runner::register_from`].
    #[cfg(feature = "lifecycle")]
    #[inline]
    pub fn register_from<M, H: Handler<M> + Send + 'static>(
        &'static self,
        mailbox: impl Into<Address<M>>,
        options: impl Into<Options>,
        build: impl FnOnce(&Registration<M>) -> H,
    ) -> Result<Registration<M>, SetupError> {
        self.runner().register_from(mailbox, options, build)
    }

    /// Short for [`runner().poll()`](Runner::poll).
    #[inline]
    pub fn poll(&self) -> Status {
        // SAFETY: every handler here is `Send`.
        unsafe { Runnable::new(self) }.pass(self.turn()).0
    }
}

/// A [`Dispatcher`] whose handlers need not be `Send`, because only one context can run them.
///
/// ```
/// # use postlude_core::*;
/// # use std::{cell::Cell, rc::Rc};
/// static LEVELS: Mailbox<u8, 4> = Mailbox::new();
/// static DISPATCHER: LocalDispatcher = LocalDispatcher::new();
///
/// let runner = DISPATCHER.claim()?;
/// let led = Rc::new(Cell::new(0));
/// let owned = led.clone();
/// runner.register(&LEVELS, move |level| owned.set(level)).unwrap();
/// LEVELS.post(9)?;
/// runner.poll();
/// assert_eq!(led.get(), 9);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LocalDispatcher<const SOURCES: usize = 0> {
    storage: Storage<SOURCES>,
    claimed: Lock<bool>,
}

impl<const SOURCES: usize> LocalDispatcher<SOURCES> {
    const_fn! {
        /// A dispatcher with no handlers.
        pub const fn new() -> Self {
            Self { storage: Storage::new(), claimed: Lock::new(false) }
        }
    }

    /// Its one runner, which cannot leave the caller's thread.
    ///
    /// # Errors
    ///
    /// [`SetupError::Occupied`] after the first time.
    pub fn claim(&'static self) -> Result<Runner<Local>, SetupError> {
        if core::mem::replace(&mut **self.claimed.lock(), true) {
            return Err(SetupError::Occupied);
        }
        // SAFETY: this is the first and last runner that it gives out.
        Ok(unsafe { Runner::new(self.storage.share()) })
    }
}

impl<const SOURCES: usize> Deref for Dispatcher<SOURCES> {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.0.scheduler
    }
}

impl<const SOURCES: usize> Deref for LocalDispatcher<SOURCES> {
    type Target = Scheduler;

    #[inline]
    fn deref(&self) -> &Scheduler {
        &self.storage.scheduler
    }
}

impl<const SOURCES: usize> Default for Dispatcher<SOURCES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const SOURCES: usize> Default for LocalDispatcher<SOURCES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const SOURCES: usize> fmt::Debug for Dispatcher<SOURCES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dispatcher").field(&**self).finish()
    }
}

impl<const SOURCES: usize> fmt::Debug for LocalDispatcher<SOURCES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalDispatcher").field(&**self).finish()
    }
}
