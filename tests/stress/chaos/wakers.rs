//! Wakers that now and then panic when they are woken, cloned or dropped.

use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use std::time::Duration;

use postlude::{WaitError, wait};

use crate::faults::{Site, expecting};

const ONE_IN: u32 = 4;

/// Its data is an `Arc<Waker>`, the real one. Each function does its work before it panics, so a
/// wake-up that goes missing is the library's fault.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

unsafe fn clone(real: *const ()) -> RawWaker {
    Site::WakerClone.maybe_panic_uncounted(2 * ONE_IN);
    // SAFETY: the waker that is being cloned keeps the `Arc` alive.
    unsafe { Arc::increment_strong_count(real.cast::<Waker>()) };
    RawWaker::new(real, &VTABLE)
}

unsafe fn wake(real: *const ()) {
    // SAFETY: this takes over the count that `clone` added.
    unsafe { Arc::from_raw(real.cast::<Waker>()) }.wake_by_ref();
    Site::WakerWake.maybe_panic_uncounted(ONE_IN);
}

unsafe fn wake_by_ref(real: *const ()) {
    // SAFETY: the waker that is being woken keeps the `Arc` alive.
    unsafe { &*real.cast::<Waker>() }.wake_by_ref();
    Site::WakerWake.maybe_panic_uncounted(ONE_IN);
}

unsafe fn release(real: *const ()) {
    // SAFETY: this gives back the count that `clone` added.
    unsafe { Arc::decrement_strong_count(real.cast::<Waker>()) };
    Site::WakerDrop.maybe_panic_uncounted(ONE_IN);
}

/// Polls `future` with such a waker in front of `real`. A clone's panic is the poller's own, and
/// gives `None`.
pub fn poll_fragilely<F: Future + ?Sized>(
    future: Pin<&mut F>,
    real: &Waker,
) -> Option<Poll<F::Output>> {
    let real = Arc::new(real.clone());
    // SAFETY: it borrows the count of `real`, which outlives it, and it is never dropped.
    let waker = ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(&real).cast(), &VTABLE) });
    expecting(Site::WakerClone, || future.poll(&mut Context::from_waker(&waker)))
}

/// Blocks on what `make` makes, and on a fresh one each time that a panic ends it.
pub fn wait_fragilely<F: Future>(
    make: impl Fn() -> F,
    limit: Duration,
) -> Result<F::Output, WaitError> {
    let mut future = Box::pin(make());
    let persist = poll_fn(|cx| {
        loop {
            match poll_fragilely(future.as_mut(), cx.waker()) {
                Some(poll) => return poll,
                None => future.set(make()),
            }
        }
    });
    wait(persist, limit)
}
