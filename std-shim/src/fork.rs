//! Telling a forked child's copy of something from the original.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// How many forks lie between this process and the first that asked.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in. A copy that a child has inherited from `fork` shares the
/// original's descriptors and has none of its threads, so it must do nothing.
///
/// ```
/// let owner = postlude_std::backend::Process::current();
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
    static WATCHING: std::sync::Once = std::sync::Once::new();

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        postlude_core::backend::note_fork();
    }

    // SAFETY: the function only adds to atomics, which a child of a threaded process may do.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}
