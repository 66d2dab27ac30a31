//! Unix signals as a source. Whichever thread a signal lands on rings a bell that the loop
//! watches, so no signal mask is involved.

use std::io::ErrorKind;
use std::sync::Arc;

use postlude_core::{Address, Raised};
use signal_hook::consts::FORBIDDEN;
use signal_hook::{SigId, low_level};

use crate::bell::Bell;
use crate::{Interest, Watch, WatchError, Watcher};

/// Catches one Unix signal, until it is dropped. From then on the signal is ignored: its default
/// action does not come back.
///
/// ```
/// # use postlude_core::with_context;
/// # use postlude_epoll::*;
/// # use std::time::Duration;
/// let event_loop = EventLoop::builder().build()?;
/// let stop = event_loop.register(1, with_context(|_: Caught, cx| {
///     cx.scheduler().request_shutdown(Duration::from_secs(5));
/// }))?;
/// let _sigterm = event_loop.watcher().signal(&stop, SIGTERM, 0, |caught| caught)?;
/// # signal_hook::low_level::raise(SIGTERM)?;
/// event_loop.run()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it stops catching the signal"]
pub struct Signal {
    hook: SigId,
    _bell: Watch<Arc<Bell>>,
}

/// A signal has come, once or more since the last delivery.
///
/// See [`Signal`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caught {
    /// What the [`Signal`] was made with.
    pub key: u64,
}

impl From<Raised> for Caught {
    fn from(raised: Raised) -> Self {
        Self { key: raised.key }
    }
}

impl Watcher {
    /// Tells the handler at `address` when the process gets the signal `number`, with a message
    /// that `constructor` makes. Others who catch the same signal still hear it.
    ///
    /// # Errors
    ///
    /// Any [`WatchError`] but those about a descriptor.
    pub fn signal<M>(
        &self,
        address: &Address<M>,
        number: i32,
        key: u64,
        constructor: fn(Caught) -> M,
    ) -> Result<Signal, WatchError> {
        if FORBIDDEN.contains(&number) {
            return Err(WatchError::BadSignal(number));
        }
        let bell = Bell::new().map_err(WatchError::Os)?;
        let watch = self.watch_as(address, bell.clone(), Interest::READ.edge(), key, constructor);
        let watch = watch.map_err(|refused| refused.reason)?;
        // SAFETY: the action is one `write`, which is async-signal-safe, and it cannot panic.
        match unsafe { low_level::register(number, move || bell.ring()) } {
            Ok(hook) => Ok(Signal { hook, _bell: watch }),
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => {
                Err(WatchError::BadSignal(number))
            }
            Err(cause) => Err(WatchError::Os(cause)),
        }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        low_level::unregister(self.hook);
    }
}
