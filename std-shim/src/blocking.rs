//! Blocking a thread on a future, for a limited time, and never from inside a handler.

use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{error, fmt, hint};

use crate::clock::now;
use crate::contain::inside_handler;
use crate::parker::Parker;

/// How many times a wait looks for a wake-up before it sleeps.
const SPINS: u32 = 64;

/// Why a wait ended without what it was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitError {
    /// The limit passed.
    TimedOut,
    /// A handler may not block: it could be waiting for itself. Ask for a completion instead.
    InsideHandler,
    /// The runtime has shut down, or is a forked child's copy.
    Stopped,
    /// The OS failed the loop that the wait was running, with this error number.
    Os(i32),
}

impl fmt::Display for WaitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimedOut => "the wait timed out",
            Self::InsideHandler => "a handler may not block",
            Self::Stopped => "the runtime has shut down",
            Self::Os(number) => return std::io::Error::from_raw_os_error(*number).fmt(f),
        })
    }
}

impl error::Error for WaitError {}

/// Blocks until `future` is ready, for at most `limit`, with no allocation. Pass `&mut future` to
/// be able to wait for it again.
///
/// # Errors
///
/// [`WaitError::TimedOut`] or [`WaitError::InsideHandler`].
///
/// ```
/// # use postlude_std as postlude;
/// # use std::time::Duration;
/// let replies = postlude::pool(1)?;
/// let (completion, answer) = replies.vacancy()?.reply();
/// std::thread::spawn(move || completion.complete(42));
/// assert_eq!(postlude::wait(answer, Duration::from_secs(60))?, Ok(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn wait<F: Future>(future: F, limit: Duration) -> Result<F::Output, WaitError> {
    if inside_handler() {
        return Err(WaitError::InsideHandler);
    }
    let mut future = pin!(future);
    let parker = Parker::of_this_thread();
    let waker = parker.waker();
    let mut deadline = None;
    loop {
        let seen = parker.wakes();
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        let time = now();
        let left = deadline.get_or_insert(time + limit).duration_since(time);
        if left.is_zero() {
            return Err(WaitError::TimedOut);
        }
        let woken = (0..SPINS).any(|_| {
            hint::spin_loop();
            parker.wakes() != seen
        });
        if !woken {
            parker.park(seen, left);
        }
    }
}
