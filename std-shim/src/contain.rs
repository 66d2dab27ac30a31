//! Catching handlers' panics, and knowing when a thread is inside a handler.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use postlude_core::{Instant, Platform};

thread_local! {
    /// The address of the platform whose handler this thread is running, or zero.
    static INSIDE: Cell<usize> = const { Cell::new(0) };
}

/// Whether the caller is inside a handler, of any runtime, where it may not block.
#[inline]
pub fn inside_handler() -> bool {
    INSIDE.get() != 0
}

pub(crate) type Payload = Box<dyn Any + Send>;

/// The first panic that nobody has taken.
#[derive(Default)]
pub(crate) struct FirstPanic(Mutex<Option<Payload>>);

impl FirstPanic {
    pub(crate) fn take(&self) -> Option<Payload> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    #[cold]
    fn offer(&self, payload: Payload) {
        let mut first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if first.is_none() {
            *first = Some(payload);
        } else {
            drop(first);
            dispose(payload);
        }
    }
}

impl Drop for FirstPanic {
    fn drop(&mut self) {
        self.take().into_iter().for_each(dispose);
    }
}

/// A payload's own destructor can panic.
pub(crate) fn dispose(payload: Payload) {
    if let Err(another) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(another);
    }
}

/// A backend's clock and wake-up, with containment added.
pub(crate) struct Contained<P> {
    pub(crate) platform: P,
    pub(crate) first_panic: Arc<FirstPanic>,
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

    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        let outer = INSIDE.replace(self.id());
        let outcome = catch_unwind(AssertUnwindSafe(user_code));
        INSIDE.set(outer);
        outcome.map_err(|payload| self.first_panic.offer(payload)).is_ok()
    }

    fn is_inside(&self) -> bool {
        INSIDE.get() == self.id()
    }
}
