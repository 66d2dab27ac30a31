//! Unix signals as a source. Whichever thread a signal lands on rings a bell that the loop
//! watches. What else the signal does is up to its [disposition](crate::disposition).

use std::io::ErrorKind;
use std::process;
use std::sync::Arc;

use postlude_core::{Address, Raised};
use postlude_std::backend::Process;
use signal_hook::{SigId, low_level};

use crate::bell::Bell;
use crate::disposition::Disposition;
use crate::{Interest, Watch, WatchError, Watcher, mask};

/// Catches one Unix signal, until it is dropped or its handler goes. The last `Signal` of a number
/// to end decides what the signal does from then on, until a new one catches it:
///
/// | It ended because | The signal |
/// |---|---|
/// | It was dropped, its handler was removed, or its loop shut down | is ignored: its default action does not come back |
/// | Its handler panicked, or a panic dropped it, before any shutdown | does what it did before it was first caught, so the process can still be stopped |
///
/// A forked child's copy catches nothing, and there too the signal does what it did before.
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
    hook: Hook,
    disposition: Disposition,
    _bell: Watch<Arc<Bell>>,
}

impl Signal {
    /// Lets a second Ctrl-C end a slow shutdown. The first signal goes to the handler as usual, and
    /// the next takes its default action, which for `SIGINT` or `SIGTERM` ends the process at once.
    ///
    /// - It needs nothing of the loop, which may be stuck in a call or shutting down.
    /// - It outlasts the `Signal` and its loop. It ends when a new `Signal` is the only one of this
    ///   number.
    /// - All signals with this choice share one count, so `SIGINT` after `SIGTERM` is a second.
    ///   Making the choice starts the count again.
    /// - One signal never ends a shutdown that began for another reason. It counts as the first,
    ///   heard or not.
    ///
    /// ```
    /// # use postlude_epoll::*;
    /// # let event_loop = EventLoop::builder().build()?;
    /// # let stop = event_loop.register(1, |_: Caught| {})?;
    /// let _ctrl_c = event_loop.watcher().signal(&stop, SIGINT, 0, |c| c)?.second_is_fatal();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn second_is_fatal(self) -> Self {
        if self.hook.owner.is_current() {
            self.disposition.make_second_fatal();
        }
        self
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.hook.remove();
    }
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
    /// No thread's signal mask is changed. If every thread blocks the signal at the time of this
    /// call, as when the process inherited that mask, one more is started for the signal to land
    /// on, and lasts as long as the process.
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
        self.0.check_owner()?;
        let bell = Bell::new().map_err(WatchError::Os)?;
        // The bell comes first, so that every signal that finds a listener rings it.
        let (disposition, hook) = match &self.0.simulated {
            Some(signals) => (signals.catch(number, &bell)?, Hook::none()),
            None => {
                let disposition = Disposition::of(number).ok_or(WatchError::BadSignal(number))?;
                (disposition, Hook::ringing(bell.clone(), number)?)
            }
        };
        let (edges, listener) = (Interest::READ.edge(), Some(disposition.clone()));
        let watch = self.watch_as(address, bell, edges, listener, key, constructor);
        let _bell = watch.inspect_err(|_| hook.remove()).map_err(|refused| refused.reason)?;
        let signal = Signal { hook, disposition, _bell };
        if self.0.simulated.is_none() {
            mask::ensure_deliverable(number).map_err(WatchError::Os)?;
        }
        Ok(signal)
    }
}

/// Rings a bell at each signal, until it is removed.
#[derive(Debug)]
struct Hook {
    id: Option<SigId>,
    owner: Process,
}

impl Hook {
    /// For a simulated signal.
    fn none() -> Self {
        Self { id: None, owner: Process::current() }
    }

    fn ringing(bell: Arc<Bell>, number: i32) -> Result<Self, WatchError> {
        let (owner, pid) = (Process::current(), process::id());
        // A signal can reach a child before `owner` knows of the fork, so the id is compared too.
        let ring = move || {
            if owner.is_current() && process::id() == pid {
                bell.ring();
            }
        };
        // SAFETY: the action is an atomic load, `getpid` and `write`, which are async-signal-safe,
        // and it cannot panic.
        match unsafe { low_level::register(number, ring) } {
            Ok(id) => Ok(Self { id: Some(id), owner }),
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => {
                Err(WatchError::BadSignal(number))
            }
            Err(cause) => Err(WatchError::Os(cause)),
        }
    }

    fn remove(&self) {
        // It takes a lock, which a forked child may find held for good.
        if let Some(id) = self.id.filter(|_| self.owner.is_current()) {
            low_level::unregister(id);
        }
    }
}
