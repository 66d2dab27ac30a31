//! Lets the bus's future sleep until the bus's interrupt.

use core::cell::Cell;
use core::future::poll_fn;
use core::task::{Poll, Waker};

use critical_section::Mutex;

static WAKER: Mutex<Cell<Option<Waker>>> = Mutex::new(Cell::new(None));

/// Waits until `check` has a value. When it has none, it must have enabled the interrupt.
pub(super) fn until<T>(mut check: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
    poll_fn(move |cx| {
        replace(Some(cx.waker().clone()));
        check().map_or(Poll::Pending, Poll::Ready)
    })
}

pub(super) fn wake() {
    if let Some(waker) = replace(None) {
        waker.wake();
    }
}

fn replace(waker: Option<Waker>) -> Option<Waker> {
    critical_section::with(|cs| WAKER.borrow(cs).replace(waker))
}
