//! An eventfd that is written and never read.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::Wake;

use postlude_std::backend::Process;
use rustix::event::{EventfdFlags, eventfd};

/// Watched edge-triggered, it gives an event for each ring, or one for several.
#[derive(Debug)]
pub(crate) struct Bell {
    fd: OwnedFd,
    process: Process,
}

impl Bell {
    pub(crate) fn new() -> io::Result<Arc<Self>> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self { fd, process: Process::current() }))
    }

    /// Whether it is a forked child's copy, whose descriptor leads to the parent's loop.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        !self.process.is_current()
    }

    /// One system call and nothing else, so a Unix signal handler may do it.
    pub(crate) fn ring(&self) {
        if !self.is_inherited() {
            // It cannot block, and fails only after 2⁶⁴ rings.
            let _ = rustix::io::write(&self.fd, &1_u64.to_ne_bytes());
        }
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
