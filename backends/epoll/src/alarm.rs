//! The timerfd that ends a sleep. epoll's own timeout counts milliseconds, and would not reach an
//! outer loop.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use postlude_core::Instant;
use postlude_std::backend::now;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

/// Watched edge-triggered, it need not be read.
pub(crate) struct Alarm {
    timer: OwnedFd,
    set_for: Cell<Instant>,
}

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self { timer, set_for: Cell::new(Instant::MAX) })
    }

    /// Has it go off at `deadline` or before. It is never put back: a timeout that is reset on
    /// every event then costs one needless wake-up, and not a system call each time.
    #[inline]
    pub(crate) fn go_off_by(&self, deadline: Instant) -> io::Result<()> {
        if deadline < self.set_for.get() { self.set(deadline) } else { Ok(()) }
    }

    /// Whether `deadline` has passed with no alarm set for it. The clock is read only if there is
    /// none.
    #[inline]
    pub(crate) fn has_missed(&self, deadline: Instant) -> bool {
        deadline < self.set_for.get() && deadline <= now()
    }

    pub(crate) fn went_off(&self) {
        self.set_for.set(Instant::MAX);
    }

    fn set(&self, deadline: Instant) -> io::Result<()> {
        // Zero would switch it off, and a kernel with 32-bit time takes no more than 68 years.
        let delay = deadline
            .duration_since(now())
            .clamp(Duration::from_nanos(1), Duration::from_secs(i32::MAX as u64));
        let it_value = Timespec::try_from(delay).map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        self.set_for.set(deadline);
        Ok(())
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}
