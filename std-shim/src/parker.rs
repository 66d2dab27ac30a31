//! Wakers for blocked threads, with no allocation.
//!
//! A waker may outlive its thread, so it points into a static table. Threads that share a place in
//! it see each other's wake-ups, and just check again.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::task::{RawWaker, RawWakerVTable, Waker};
use std::time::Duration;

use crate::fork::Process;

#[repr(align(64))]
pub(crate) struct Parker {
    wakes: AtomicU32,
    parked: AtomicU32,
    /// It is in a cell only for a forked child to replace.
    bed: UnsafeCell<(Mutex<()>, Condvar)>,
}

// SAFETY: what is in the cell is `Sync`, and is written only while the process has one thread.
unsafe impl Sync for Parker {}

static PARKERS: [Parker; 64] = [const { Parker::new() }; 64];

static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|parker| RawWaker::new(parker, &VTABLE), wake, wake, |_| {});

unsafe fn wake(parker: *const ()) {
    // SAFETY: this vtable is only ever paired with a pointer into `PARKERS`.
    unsafe { &*parker.cast::<Parker>() }.unpark();
}

/// Forgets the parent's threads, any of which may have been asleep here or held a mutex.
///
/// # Safety
///
/// The caller is the process's only thread, and is not inside a parker's method.
#[cfg(unix)]
pub(crate) unsafe fn reset_all() {
    for parker in &PARKERS {
        parker.parked.store(0, Relaxed);
        // SAFETY: only those methods borrow it. The old one is not dropped, as it may seem in use.
        unsafe { parker.bed.get().write((Mutex::new(()), Condvar::new())) };
    }
}

impl Parker {
    const fn new() -> Self {
        Self {
            wakes: AtomicU32::new(0),
            parked: AtomicU32::new(0),
            bed: UnsafeCell::new((Mutex::new(()), Condvar::new())),
        }
    }

    fn bed(&self) -> &(Mutex<()>, Condvar) {
        // SAFETY: only `reset_all` writes it, when no method is running.
        unsafe { &*self.bed.get() }
    }

    pub(crate) fn of_this_thread() -> &'static Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static PLACE: usize = {
            // From now on a fork resets the parkers, even in a process that has no runtime.
            Process::current();
            NEXT.fetch_add(1, Relaxed) % PARKERS.len()
        });
        &PARKERS[PLACE.with(|place| *place)]
    }

    pub(crate) fn waker(&'static self) -> Waker {
        // SAFETY: the parker is static and `Sync`, so any thread may wake it at any time.
        unsafe { Waker::new(std::ptr::from_ref(self).cast(), &VTABLE) }
    }

    /// Read this before checking what is waited for, and give it to [`park`](Self::park).
    pub(crate) fn wakes(&self) -> u32 {
        self.wakes.load(SeqCst)
    }

    /// Sleeps for up to `limit`, unless there has been a wake-up since `seen`.
    pub(crate) fn park(&self, seen: u32, limit: Duration) {
        let (lock, signal) = self.bed();
        let lock = lock.lock().unwrap_or_else(PoisonError::into_inner);
        // Sequentially consistent: either this sees the wake-up, or the waker sees this count.
        self.parked.fetch_add(1, SeqCst);
        if self.wakes() == seen {
            drop(signal.wait_timeout(lock, limit));
        }
        self.parked.fetch_sub(1, SeqCst);
    }

    fn unpark(&self) {
        self.wakes.fetch_add(1, SeqCst);
        if self.parked.load(SeqCst) > 0 {
            let (lock, signal) = self.bed();
            drop(lock.lock());
            signal.notify_all();
        }
    }
}
