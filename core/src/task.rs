//! A closure as a message.

use core::fmt;

use crate::storage::closure::{CAPACITY, Closure};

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
pub struct Task(Closure<(), ()>);

impl Task {
    /// The most bytes that a closure may capture. Put more in a [`Pool`](crate::Pool).
    ///
    /// The `lifecycle` feature adds 8 bytes to a registration, a permit, a completion and a loan. A
    /// task then has room for that growth in six of them, on top of this.
    pub const CAPACITY: usize = CAPACITY;

    /// Stores `closure`. One that captures more than [`CAPACITY`](Self::CAPACITY) bytes, or
    /// anything aligned beyond a `u64`, does not compile.
    pub fn new<F: FnOnce() + Send + 'static>(closure: F) -> Self {
        Self(Closure::new(move |()| closure()))
    }

    /// Calls the closure.
    pub fn run(mut self) {
        self.0.call(());
        // There is nothing left to drop, and this saves a call to find that out.
        core::mem::forget(self);
    }
}

/// A closure that has not run is dropped with it.
impl Drop for Task {
    fn drop(&mut self) {}
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}
