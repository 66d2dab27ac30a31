//! What has gone wrong in a runtime, beyond what its mailboxes count.

use std::any::Any;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::fork::Process;

pub(crate) type Payload = Box<dyn Any + Send>;

pub(crate) struct Incidents {
    /// The runtime's. In any other, a thread that has gone may hold the mutex.
    pub(crate) process: Process,
    /// The first that nobody has taken.
    first_panic: Mutex<Option<Payload>>,
    /// Whether there has been one, for a simulator that asks after every call.
    has_panicked: AtomicBool,
    failed_operations: AtomicU64,
    /// A set, so that it does not grow with each drain that runs out of time.
    overdue: Mutex<BTreeSet<&'static str>>,
}

impl Default for Incidents {
    fn default() -> Self {
        Self {
            process: Process::current(),
            first_panic: Mutex::default(),
            has_panicked: AtomicBool::new(false),
            failed_operations: AtomicU64::new(0),
            overdue: Mutex::default(),
        }
    }
}

impl Incidents {
    pub(crate) fn take_panic(&self) -> Option<Payload> {
        let may_have_one = self.has_panicked.load(Relaxed) && self.process.is_current();
        may_have_one.then(|| lock(&self.first_panic).take())?
    }

    #[cold]
    pub(crate) fn note_panic(&self, payload: Payload) {
        if !self.process.is_current() {
            return dispose(payload);
        }
        self.has_panicked.store(true, Relaxed);
        let mut first = lock(&self.first_panic);
        if first.is_none() {
            *first = Some(payload);
        } else {
            drop(first);
            dispose(payload);
        }
    }

    /// Counts operations that the runtime's streams accepted, and then failed.
    pub(crate) fn note_failed(&self, operations: u64) {
        self.failed_operations.fetch_add(operations, Relaxed);
    }

    pub(crate) fn note_overdue(&self, handler: &'static str) {
        lock(&self.overdue).insert(handler);
    }

    pub(crate) fn overdue(&self) -> Vec<&'static str> {
        lock(&self.overdue).iter().copied().collect()
    }

    pub(crate) fn failed(&self) -> u64 {
        self.failed_operations.load(Relaxed)
    }
}

impl Drop for Incidents {
    fn drop(&mut self) {
        self.take_panic().into_iter().for_each(dispose);
    }
}

/// A payload's own destructor can panic.
pub(crate) fn dispose(payload: Payload) {
    if let Err(another) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(another);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
