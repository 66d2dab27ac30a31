//! Driver objects that nothing uses any more.
//!
//! Freeing one may wait for the whole device, and its last user may be a packet dropped on any
//! thread. So it waits here for the next call that is allowed to block.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::driver::{Context, DeviceMemory, Function, PinnedMemory};

/// Something of the driver's, or `()` for a context alone.
pub(crate) trait Retires: Send + 'static {
    /// Whether the application has let go of it too.
    fn is_unused(&mut self) -> bool {
        true
    }
}

impl Retires for () {}
impl Retires for DeviceMemory {}
impl Retires for PinnedMemory {}
impl Retires for Function {}

type Retired = (Box<dyn Retires>, Arc<Context>);

/// One list for the process, since a packet may outlive its device.
static RETIRED: Mutex<Vec<Retired>> = Mutex::new(Vec::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees what has retired, on the calling thread, whose context stays as it is.
pub(crate) fn free_retired() {
    let is_free = |(object, context): &mut Retired| {
        !(context.overrun.load(Relaxed) || context.is_inherited()) && object.is_unused()
    };
    let objects: Vec<_> = lock(&RETIRED).extract_if(.., is_free).collect();
    for (object, context) in objects {
        let visit = context.visit();
        drop(object);
        drop(visit);
        context.release();
    }
}

/// A `T` that retires when this is dropped.
pub(crate) struct Retiring<T: Retires>(Option<(Box<T>, Arc<Context>)>);

impl<T: Retires> Retiring<T> {
    pub fn new(object: T, context: &Arc<Context>) -> Self {
        Self(Some((Box::new(object), context.clone())))
    }
}

impl<T: Retires> Deref for Retiring<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match &self.0 {
            Some((object, _)) => object,
            None => unreachable!("only `drop` takes it"),
        }
    }
}

impl<T: Retires> Drop for Retiring<T> {
    fn drop(&mut self) {
        match self.0.take() {
            // A forked child must not free its parent's objects, and may find the list locked.
            Some(retired) if retired.1.is_inherited() => std::mem::forget(retired),
            Some((object, context)) => lock(&RETIRED).push((object, context)),
            None => {}
        }
    }
}
