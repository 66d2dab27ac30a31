//! The handler that polls a spawner's futures, and its message.
//!
//! A future belongs to its first [`Wakeup`], and from then on to the [`Poller`]'s list. Whichever has
//! it when it is dropped ends it. That is on a runner of the spawner's dispatcher, but for a first
//! wake-up that comes too late, which is dropped by the spawner's caller. So a future that is not
//! `Send` stays on its thread.

use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use super::slot::Control;
use crate::director::{self, Callee};
use crate::dispatcher::runner::Runner;
use crate::error::SetupError;
use crate::failure::Failure;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::vtable::{Binding, Serial};
use crate::mailbox::Address;
use crate::options::Options;
use crate::storage::list::List;

/// Asks for one poll. A future has at most one in the mailbox.
pub(super) struct Wakeup {
    future: NonNull<Control>,
    is_first: bool,
}

// SAFETY: only the poller follows the pointer, and a first wake-up's destructor, as said above.
unsafe impl Send for Wakeup {}

impl Wakeup {
    /// # Safety
    ///
    /// `future` reaches all of a slot whose future has not ended, and the result is for its
    /// spawner's mailbox. The first is made once, and any other only with the permit that the future
    /// went to sleep with.
    pub(super) unsafe fn new(future: NonNull<Control>, is_first: bool) -> Self {
        Self { future, is_first }
    }
}

impl Drop for Wakeup {
    fn drop(&mut self) {
        if self.is_first {
            // SAFETY: the future is this one's, and is in no list.
            unsafe { Control::end(self.future, &mut List::new(), Failure::ShuttingDown) }
        }
    }
}

pub(super) struct Poller(List<Control>);

impl Poller {
    #[inline]
    pub(super) fn register<K>(
        runner: &Runner<K>,
        wakeups: Address<Wakeup>,
        options: Options,
    ) -> Result<Address<Wakeup>, SetupError> {
        let poller = Self(List::new());
        // SAFETY: it only ever gets futures that a spawner of this kind admits.
        Ok(unsafe { runner.bind(wakeups, options, Binding::serial(&poller), poller) }?.into())
    }
}

/// It is no `Handler`, so that a simulator puts no panic in the place of a call.
impl Serial<Wakeup> for Poller {
    type Address = Address<Wakeup>;

    fn call(&mut self, wakeup: Wakeup, own: &Address<Wakeup>, _: &Scheduler) {
        director::call(own.id(), Callee::Spawner, || {
            let Wakeup { future, is_first } = *ManuallyDrop::new(wakeup);
            // SAFETY: a future ends only in a call for its own wake-up, or once there are no more
            // calls. So it is still in its slot, and is in this list unless it is new.
            unsafe {
                if is_first {
                    self.0.push_back(future);
                }
                Control::poll(future, &mut self.0, own);
            }
        });
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        while let Some(future) = self.0.first() {
            // SAFETY: it is in this list, and so has not ended.
            unsafe { Control::end(future, &mut self.0, Failure::ShuttingDown) }
        }
    }
}
