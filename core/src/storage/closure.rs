//! A closure of any type that fits, stored inline.

use core::mem;

use super::inline::Inline;
use crate::kernel::lifecycle::Generation;

/// The most bytes that one may capture.
pub(crate) const CAPACITY: usize = 48;

/// Six handles are all that fit on a 64-bit target.
type Room = Inline<CAPACITY, { 6 * size_of::<Generation>() }>;

/// A `FnOnce(A) -> R + Send`.
pub(crate) struct Closure<A, R> {
    room: Room,
    /// Moves the closure out, and calls it if there is an argument. It is given this room, once.
    consume: unsafe fn(&Room, Option<A>) -> Option<R>,
}

// SAFETY: a shared reference gives no access to the closure.
unsafe impl<A, R> Sync for Closure<A, R> {}

impl<A, R> Closure<A, R> {
    pub(crate) fn new<F: FnOnce(A) -> R + Send + 'static>(closure: F) -> Self {
        unsafe fn consume<A, R, F: FnOnce(A) -> R>(room: &Room, argument: Option<A>) -> Option<R> {
            // SAFETY: `new` stored an `F`, which is consumed once.
            argument.map(unsafe { room.place::<F>().read() })
        }

        const {
            assert!(
                Room::fits::<F>(),
                "this closure captures too much for a Task: put its data in a Pool"
            );
        }
        let room = Room::empty();
        // SAFETY: it fits, as just checked.
        unsafe { room.place::<F>().write(closure) };
        Self { room, consume: consume::<A, R, F> }
    }

    /// Calls it, unless that has been done.
    #[inline]
    pub(crate) fn call(&mut self, argument: A) -> Option<R> {
        let consume = mem::replace(&mut self.consume, |_, _| None);
        // SAFETY: it matches what is in the room, and the next one does not look there.
        unsafe { consume(&self.room, Some(argument)) }
    }
}

impl<A, R> Drop for Closure<A, R> {
    fn drop(&mut self) {
        // SAFETY: `consume` matches what is in the room.
        unsafe { (self.consume)(&self.room, None) };
    }
}
