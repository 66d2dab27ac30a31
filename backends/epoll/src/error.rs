//! Why a loop or a watch could not be made.

use std::{error, fmt, io};

use postlude_core::{SetupError, SourceError};
use rustix::io::Errno;

/// Why an event loop could not be built.
#[derive(Debug)]
#[non_exhaustive]
pub enum BuildError {
    /// The thread's name has a NUL in it.
    BadName,
    /// The dispatcher could not be made.
    Setup(SetupError),
    /// The OS refused a descriptor or a thread.
    Os(io::Error),
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadName => f.write_str("a thread's name cannot have a NUL in it"),
            Self::Setup(cause) => write!(f, "cannot make the dispatcher: {cause}"),
            Self::Os(cause) => write!(f, "cannot start the event loop: {cause}"),
        }
    }
}

impl error::Error for BuildError {}

impl From<io::Error> for BuildError {
    fn from(cause: io::Error) -> Self {
        Self::Os(cause)
    }
}

/// Why a descriptor or a signal could not be watched, or a watch changed.
#[derive(Debug)]
#[non_exhaustive]
pub enum WatchError {
    /// This loop watches the descriptor already. Change that watch's interest instead.
    AlreadyWatched,
    /// It is always ready, as a regular file or a directory is. Use it from a thread pool.
    NotPollable,
    /// The handler is not one of this loop's. Watch from one that is, and post on from there.
    OtherDispatcher,
    /// There is no such signal, or it cannot be handled later: it is `SIGKILL` or `SIGSTOP`, or
    /// reports a fault, as `SIGABRT`, `SIGBUS`, `SIGFPE`, `SIGILL`, `SIGSEGV`, `SIGSYS` and
    /// `SIGTRAP` do.
    BadSignal(i32),
    /// The loop has no room for another source, or the handler is missing or on its way out.
    Source(SourceError),
    /// This is a forked child's copy, and the loop is its parent's. Build a loop in the child.
    Forked,
    /// The OS refused for another reason.
    Os(io::Error),
}

impl WatchError {
    pub(crate) fn of_epoll(errno: Errno) -> Self {
        match errno {
            Errno::EXIST => Self::AlreadyWatched,
            Errno::PERM => Self::NotPollable,
            _ => Self::Os(errno.into()),
        }
    }
}

impl fmt::Display for WatchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AlreadyWatched => f.write_str("the descriptor is watched already"),
            Self::NotPollable => f.write_str("a regular file or a directory cannot be watched"),
            Self::OtherDispatcher => f.write_str("the handler is not one of this loop's"),
            Self::BadSignal(number) => write!(f, "signal {number} cannot be caught"),
            Self::Source(cause) => cause.fmt(f),
            Self::Forked => {
                f.write_str("the event loop belongs to the process that forked this one")
            }
            Self::Os(cause) => write!(f, "the OS refused the watch: {cause}"),
        }
    }
}

impl error::Error for WatchError {}

impl From<SourceError> for WatchError {
    fn from(cause: SourceError) -> Self {
        Self::Source(cause)
    }
}
