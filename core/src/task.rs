//! A closure as a message.

use core::fmt;
use core::mem::ManuallyDrop;

use crate::kernel::lifecycle::Generation;
use crate::storage::inline::Inline;

/// Six handles are all that fit on a 64-bit target.
type Closure = Inline<{ Task::CAPACITY }, { 6 * size_of::<Generation>() }>;

/// A closure stored inline, to be run by a dispatcher with no allocation.
///
/// It is an ordinary message, and [`Task::run`] is its handler.
///
/// ```
/// # use postlude_core::*;
/// # use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
/// static TASKS: Mailbox<Task, 8> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
/// static ANSWER: AtomicU32 = AtomicU32::new(0);
///
/// DISPATCHER.register(&TASKS, Task::run)?;
/// let half = 21;
/// TASKS.post(Task::new(move || ANSWER.store(2 * half, Relaxed)))?;
/// DISPATCHER.poll();
/// assert_eq!(ANSWER.load(Relaxed), 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Task {
    closure: Closure,
    /// Moves the closure out, and calls it if told to.
    consume: unsafe fn(&Closure, bool),
}

// SAFETY: a shared reference gives no access to the closure.
unsafe impl Sync for Task {}

impl Task {
    /// The most bytes that a closure may capture. Put more in a [`Pool`](crate::Pool).
    ///
    /// The `lifecycle` feature adds 8 bytes to a registration, a permit, a completion and a loan. A
    /// task then has room for that growth in six of them, on top of this.
    pub const CAPACITY: usize = 48;

    /// Stores `closure`. One that captures more than [`CAPACITY`](Self::CAPACITY) bytes, or
    /// anything aligned beyond a `u64`, does not compile.
    pub fn new<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        unsafe fn consume<F: FnOnce()>(stored: &Closure, call: bool) {
            // SAFETY: `new` stored an `F`, and a task is consumed once.
            let closure = unsafe { stored.place::<F>().read() };
            if call {
                closure();
            }
        }

        const {
            assert!(
                Closure::fits::<F>(),
                "this closure captures too much for a Task: put its data in a Pool"
            );
        }
        let stored = Closure::empty();
        // SAFETY: it fits, as just checked.
        unsafe { stored.place::<F>().write(closure) };
        Self { closure: stored, consume: consume::<F> }
    }

    /// Calls the closure.
    pub fn run(self) {
        let task = ManuallyDrop::new(self);
        // SAFETY: `consume` matches the closure, and `drop` will not run.
        unsafe { (task.consume)(&task.closure, true) }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        // SAFETY: `consume` matches the closure, which `run` has not taken.
        unsafe { (self.consume)(&self.closure, false) }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
