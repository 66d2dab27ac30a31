//! The loop itself: wait, hand out what came, run a pass.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, mem};

use postlude_core::backend::{Settings, Ticket};
use postlude_core::{Instant, Status};
use postlude_std::Runtime;
use rustix::event::Timespec;
use rustix::event::epoll::{self, Event, EventData, EventFlags};
use rustix::io::Errno;

use crate::alarm::Alarm;
use crate::bell::Bell;
use crate::doorbell::Doorbell;
use crate::poller::{ALARM, BELL, Poller};
use crate::{BuildError, Watcher};

/// The most events in one wait. epoll takes ready descriptors in rotation, so none is left out. If
/// one that is left behind may outrank a call or beat a timeout, the pass looks for it.
const BATCH: usize = 64;

/// Each [`Status`] here is one that `prepare_to_sleep` gave, so after an idle one a post rings the
/// bell, and at no other time.
pub(crate) struct Driver<K> {
    pub(crate) runtime: Runtime<K>,
    pub(crate) watcher: Watcher,
    pub(crate) bell: Arc<Bell>,
    alarm: Alarm,
}

impl<K> Driver<K> {
    pub(crate) fn new(sources: usize) -> Result<Self, BuildError> {
        let (bell, alarm) = (Bell::new()?, Alarm::new()?);
        let mut settings = Settings::default();
        settings.sources = sources;
        let link = Arc::new(OnceLock::new());
        let doorbell = Doorbell { bell: bell.clone(), poller: link.clone() };
        let runtime = Runtime::new(doorbell, settings).map_err(BuildError::Setup)?;
        let poller = Arc::new(Poller::new(runtime.runner().remote(), sources)?);
        link.get_or_init(|| Arc::downgrade(&poller));
        for (fd, data) in [(bell.as_fd(), BELL), (alarm.as_fd(), ALARM)] {
            epoll::add(&poller, fd, EventData::new_u64(data), EventFlags::IN | EventFlags::ET)
                .map_err(io::Error::from)?;
        }
        runtime.prepare_to_sleep();
        Ok(Self { runtime, watcher: Watcher(poller), bell, alarm })
    }

    /// Fails in a forked child, whose descriptors are shared with its parent's loop.
    #[inline]
    fn check_process(&self) -> io::Result<()> {
        #[cold]
        fn inherited() -> io::Error {
            io::Error::new(
                io::ErrorKind::Unsupported,
                "a forked child cannot run its parent's loop",
            )
        }

        if self.bell.is_inherited() { Err(inherited()) } else { Ok(()) }
    }

    /// Runs until shutdown has finished.
    pub(crate) fn run(&self) -> io::Result<()> {
        self.check_process()?;
        let mut status = self.runtime.prepare_to_sleep();
        while status != Status::Stopped {
            status = self.turn::<true, true>(status)?;
        }
        Ok(())
    }

    /// Shuts down with no help from the OS, after it has failed the loop or where it may not sleep.
    pub(crate) fn abandon(&self) {
        self.runtime.request_shutdown(Duration::ZERO);
        while self.runtime.runner().poll() != Status::Stopped {}
    }

    /// Takes one batch of events, sleeping for it if there is nothing to do, and runs one pass.
    pub(crate) fn step(&self, status: Status) -> io::Result<Status> {
        self.turn::<true, false>(status)
    }

    /// Like [`step`](Self::step), but it never sleeps.
    pub(crate) fn step_at_once(&self) -> io::Result<Status> {
        self.check_process()?;
        self.turn::<false, false>(self.runtime.prepare_to_sleep())
    }

    /// With `STAYS`, it waits again after each event that leaves nothing else to do.
    fn turn<const SLEEPS: bool, const STAYS: bool>(&self, status: Status) -> io::Result<Status> {
        let events =
            &mut [Event { flags: EventFlags::empty(), data: EventData::new_u64(0) }; BATCH];
        let epoll = self.watcher.0.as_fd();
        if let Status::Busy | Status::Stopped = status {
            let count = wait(epoll, events, false)?;
            return self.queue_and_poll(&events[..count], false);
        }

        let (mut left, mut first) = (Ok(0), true);
        let refused = self.runtime.runner().deliver(status, |status| {
            if !STAYS && !mem::take(&mut first) {
                return None;
            }
            let alarm = match status {
                // An alarm that was set now could lose the race to an event of lower priority.
                Status::IdleUntil(deadline) if self.alarm.has_missed(deadline) => {
                    left = wait(epoll, events, false);
                    return None;
                }
                Status::IdleUntil(deadline) => self.wake_by(deadline),
                _ => Ok(()),
            };
            match alarm.and_then(|()| wait(epoll, events, SLEEPS)) {
                Ok(1) => {
                    let Event { flags, data, .. } = events[0];
                    Some((Ticket::from_bits(data.u64()), flags.bits()))
                }
                // One of several must wait its turn, since a later one may outrank it.
                other => {
                    left = other;
                    None
                }
            }
        });
        self.queue_and_poll(&events[..if refused { 1 } else { left? }], true)
    }

    fn queue_and_poll(&self, events: &[Event], was_idle: bool) -> io::Result<Status> {
        // A handler may have forked, in a direct delivery before this or in the pass below.
        self.check_process()?;
        self.runtime.cancel_sleep();
        let poller = &self.watcher.0;
        poller.begin_pass(events, was_idle);
        self.runtime.runner().poll();
        self.check_process()?;
        poller.end_pass(|| self.alarm.went_off())?;
        Ok(self.runtime.prepare_to_sleep())
    }

    /// Has the next sleep end by `deadline`.
    #[inline]
    pub(crate) fn wake_by(&self, deadline: Instant) -> io::Result<()> {
        self.alarm.go_off_by(deadline)
    }

    /// Leaves the loop so that its descriptor is readable whenever it has something to do.
    pub(crate) fn rest(&self, status: Status) -> io::Result<()> {
        self.check_process()?;
        match status {
            Status::Busy => self.bell.ring(),
            Status::IdleUntil(deadline) => self.wake_by(deadline)?,
            Status::Idle | Status::Stopped => {}
        }
        Ok(())
    }
}

#[inline(always)]
fn wait(epoll: BorrowedFd<'_>, events: &mut [Event; BATCH], sleep: bool) -> io::Result<usize> {
    let timeout = (!sleep).then_some(&Timespec { tv_sec: 0, tv_nsec: 0 });
    match epoll::wait(epoll, events, timeout) {
        Ok(count) => Ok(count),
        Err(Errno::INTR) => Ok(0),
        Err(errno) => Err(errno.into()),
    }
}
