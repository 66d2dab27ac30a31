//! What the C library is asked to do at a `fork`, and telling a child's copy of something from the
//! original.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// How many forks lie between this process and the first that asked.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in. A copy that a child has inherited from `fork` shares the
/// original's descriptors and has none of its threads, so it must do nothing.
///
/// ```
/// # use postlude_std as postlude;
/// let owner = postlude::backend::Process::current();
/// assert!(owner.is_current());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The caller's.
    pub fn current() -> Self {
        #[cfg(unix)]
        watch_for_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether it is the caller's. This is one atomic load, so a signal handler may ask.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

#[cfg(unix)]
fn watch_for_forks() {
    use postlude_core::backend::{after_fork, before_fork};

    static WATCHING: std::sync::Once = std::sync::Once::new();

    unsafe extern "C" fn prepare() {
        // A child would wait for ever for another thread to finish starting the clock.
        crate::clock::now();
        // SAFETY: the C library calls one of the two below next, on this thread. The manual forbids
        // a fork from a signal handler.
        unsafe { before_fork() }
    }

    unsafe extern "C" fn in_parent() {
        // SAFETY: the C library has just called `prepare` on this thread.
        unsafe { after_fork(false) }
    }

    unsafe extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        // A handler that forked is inert now, so nothing that the child waits for can be behind it.
        crate::contain::leave_handler();
        // SAFETY: this is the copy of the thread that called `prepare`, and the child's only one.
        // It is inside `fork`, which no parker calls.
        unsafe {
            crate::parker::reset_all();
            after_fork(true);
        }
    }

    WATCHING.call_once(|| {
        // SAFETY: each function is given for the step that it is written for. The child's neither
        // allocates nor takes a lock that another thread can have held.
        unsafe { libc::pthread_atfork(Some(prepare), Some(in_parent), Some(in_child)) };
    });
}
