//! Catching handlers' panics, and knowing when a thread is inside a handler.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use postlude_core::{HandlerInfo, Instant, Platform};

use crate::directory::Directory;
use crate::incidents::Incidents;
use crate::polling;

thread_local! {
    /// The address of the platform whose handler this thread is running, or zero.
    static INSIDE: Cell<usize> = const { Cell::new(0) };
}

/// Whether the caller is inside a handler, of any runtime, where it may not block.
#[inline]
pub fn inside_handler() -> bool {
    INSIDE.get() != 0
}

/// Whose code a thread is running: one runtime's handler, or none. A simulator changes it as it
/// plays several threads on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller(usize);

impl Caller {
    /// A thread or an interrupt that is in no handler.
    pub const OUTSIDE: Self = Self(0);

    /// Whose this thread is running now.
    pub fn current() -> Self {
        Self(INSIDE.get())
    }

    /// Runs `work` as this caller.
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(usize);

        impl Drop for Restore {
            fn drop(&mut self) {
                INSIDE.set(self.0);
            }
        }

        let _restore = Restore(INSIDE.replace(self.0));
        work()
    }
}

/// The address of the platform whose handler the caller is inside.
pub(crate) fn current_platform() -> Option<usize> {
    Some(INSIDE.get()).filter(|&address| address != 0)
}

/// For a forked child, whose thread may be the copy of one that was inside a handler.
#[cfg(unix)]
pub(crate) fn leave_handler() {
    INSIDE.set(0);
}

/// A backend's clock and wake-up, with containment added.
pub(crate) struct Contained<P> {
    pub(crate) platform: P,
    pub(crate) incidents: Arc<Incidents>,
    pub(crate) directory: Arc<Directory>,
}

impl<P> Contained<P> {
    fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl<P: Platform> Platform for Contained<P> {
    fn now(&self) -> Instant {
        self.platform.now()
    }

    fn resolution_nanos(&self) -> u32 {
        self.platform.resolution_nanos()
    }

    fn wake(&self) {
        self.platform.wake();
    }

    fn poll_events(&self) {
        self.platform.poll_events();
    }

    fn poll_devices(&self, may_block: &mut dyn FnMut()) -> bool {
        let again = polling::ask_awaited(self.id(), |device| {
            may_block();
            let mut again = false;
            // What this runs is treated as a handler: it may not wait, and its panic is caught.
            self.contain(&mut || again = device.poll());
            again
        });
        again | self.platform.poll_devices(may_block)
    }

    fn note_orphaned(&self, ticket: u64) {
        self.platform.note_orphaned(ticket);
    }

    fn note_overdue(&self, handler: &'static str) {
        self.incidents.note_overdue(handler);
        self.platform.note_overdue(handler);
    }

    fn note_removed(&self, handler: &HandlerInfo) {
        self.directory.note_removed(handler);
        self.platform.note_removed(handler);
    }

    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        let outcome = Caller(self.id()).run(|| catch_unwind(AssertUnwindSafe(user_code)));
        outcome.map_err(|payload| self.incidents.note_panic(payload)).is_ok()
    }

    fn is_inside(&self) -> bool {
        INSIDE.get() == self.id()
    }
}
