//! How the queue calls an engine and drops its handles, so that a panic there costs nothing.
//!
//! With `std` a panic is caught on the spot. Without it the panic goes on to the caller, and
//! [`finally`] puts the books right on its way out.

use core::mem::ManuallyDrop;
use core::ops::Deref;

use super::{Engine, Queue};
use crate::unwind::{guarded, insist, shield};

/// For a call that has no side effect and whose answer cannot be done without.
#[inline(always)]
pub(super) fn ask<R>(question: impl Fn() -> R) -> R {
    insist(&question).unwrap_or_else(question)
}

#[inline(always)]
pub(super) fn queue_of<E: Engine>(stream: &E) -> &Queue<E> {
    ask(|| stream.queue())
}

pub(super) fn wake<E: Engine>(stream: &E) {
    insist(|| stream.wake());
}

/// Runs `work`, and then `after`, even if `work` unwinds.
#[inline(always)]
pub(super) fn finally<S, R>(
    state: &mut S,
    work: impl FnOnce(&mut S) -> R,
    mut after: impl FnMut(&mut S),
) -> R {
    let result = guarded(state, work, &mut after);
    after(state);
    result
}

/// Lends `value` to `work`, and gives it back. If `work` unwinds, `rescue` gets it instead.
#[inline(always)]
pub(super) fn with_rescue<T, R>(
    value: T,
    work: impl FnOnce(&mut T) -> R,
    mut rescue: impl FnMut(T),
) -> (T, R) {
    let mut value = ManuallyDrop::new(value);
    let result = guarded(
        &mut value,
        |value| work(value),
        // SAFETY: this runs once, and only on an unwinding, which never gets to the last line.
        |value| rescue(unsafe { ManuallyDrop::take(value) }),
    );
    (ManuallyDrop::into_inner(value), result)
}

/// A handle that the queue keeps. It may be its stream's last, whose destructor may panic.
pub(super) struct Handle<E>(ManuallyDrop<E>);

impl<E: Engine> Handle<E> {
    pub fn to(stream: &E) -> Self {
        Self(ManuallyDrop::new(ask(|| stream.clone())))
    }

    pub fn queue(&self) -> &Queue<E> {
        queue_of(&self.0)
    }
}

impl<E> Deref for Handle<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.0
    }
}

impl<E> Drop for Handle<E> {
    fn drop(&mut self) {
        // SAFETY: nothing else drops or takes it, and it is not used again.
        shield(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}
