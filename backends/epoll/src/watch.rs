//! Watching descriptors.

use std::fmt;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::Arc;

use postlude_core::backend::Ticket;
use postlude_core::{Address, Raised, Refused};

use crate::disposition::Disposition;
use crate::poller::Poller;
use crate::{Interest, Ready, WatchError};

/// Adds descriptors and signals to one event loop, from any thread or handler. A forked child's
/// copy adds nothing, and says [`WatchError::Forked`].
///
/// ```
/// # use postlude_epoll::*;
/// # use std::{io::Write, os::unix::net::UnixStream, time::Duration};
/// let event_loop = EventLoop::builder().build()?;
/// let runtime = event_loop.clone();
/// let sockets = event_loop.register(1, move |ready: Ready| {
///     assert!(ready.key == 7 && ready.is_readable());
///     runtime.request_shutdown(Duration::from_secs(5));
/// })?;
///
/// let (ours, mut theirs) = UnixStream::pair()?;
/// let _watch = event_loop.watcher().watch(&sockets, ours, Interest::READ, 7, |ready| ready)?;
/// theirs.write_all(b"hello")?;
/// assert!(event_loop.run()?.is_clean());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Watcher(pub(crate) Arc<Poller>);

impl Watcher {
    /// Tells the handler at `address` when `io` is ready, with a message that `constructor` makes.
    /// Readiness merges until it is delivered, and takes no slot in the mailbox. Nothing is
    /// allocated.
    ///
    /// `io` should be non-blocking. To keep another handle on it, pass an `Rc` or an `Arc`.
    ///
    /// # Errors
    ///
    /// `io` comes back with any [`WatchError`] but `BadSignal`.
    pub fn watch<M, T: AsFd + 'static>(
        &self,
        address: &Address<M>,
        io: T,
        interest: Interest,
        key: u64,
        constructor: fn(Ready) -> M,
    ) -> Result<Watch<T>, Refused<T, WatchError>> {
        self.watch_as(address, io, interest, None, key, constructor)
    }

    #[allow(unsafe_code)]
    pub(crate) fn watch_as<M, T: AsFd + 'static, E: From<Raised>>(
        &self,
        address: &Address<M>,
        io: T,
        interest: Interest,
        signal: Option<Disposition>,
        key: u64,
        constructor: fn(E) -> M,
    ) -> Result<Watch<T>, Refused<T, WatchError>> {
        // SAFETY: the watch owns `io`, lends it out only as `&T`, and removes the ticket before it
        // lets go. If the watch is leaked so is `io`, which borrows from nothing that could close.
        match unsafe { self.0.add(address, io.as_fd(), interest, signal, key, constructor) } {
            Ok(ticket) => Ok(Watch { place: Place { poller: self.0.clone(), ticket }, io }),
            Err(reason) => Err(Refused::new(reason, io)),
        }
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watcher").field(&self.0.as_fd()).finish()
    }
}

/// A descriptor that is watched. It dereferences to it, and owns it, so the descriptor cannot be
/// closed before the watch has ended. Dropping it does both.
///
/// Once a watch has ended it is silent, even if it was ready in the batch that is being handled.
/// If another thread than the loop's ends or changes it, one call may be starting already.
///
/// A forked child may use, drop or remove its copy. That leaves the parent's watch as it is.
///
/// ```
/// # use postlude_epoll::*;
/// # use std::{io::Write, os::unix::net::UnixStream};
/// # let event_loop = EventLoop::builder().build()?;
/// # let sockets = event_loop.register(1, |_: Ready| {})?;
/// # let (socket, _peer) = UnixStream::pair()?;
/// let watch = event_loop.watcher().watch(&sockets, socket, Interest::WRITE, 0, |ready| ready)?;
/// (&*watch).write_all(b"a request")?;
/// watch.set_interest(Interest::READ)?;
/// let socket: UnixStream = watch.remove();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A borrowed descriptor will not do, as its owner could close it after leaking the watch:
///
/// ```compile_fail,E0597
/// # use postlude_epoll::*;
/// # use std::os::unix::net::UnixStream;
/// # let event_loop = EventLoop::builder().build()?;
/// # let sockets = event_loop.register(1, |_: Ready| {})?;
/// # let (socket, _peer) = UnixStream::pair()?;
/// let _ = event_loop.watcher().watch(&sockets, &socket, Interest::READ, 0, |ready| ready);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a watch ends it"]
pub struct Watch<T> {
    /// Declared first, to be dropped first.
    place: Place,
    io: T,
}

struct Place {
    poller: Arc<Poller>,
    ticket: Ticket,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.poller.remove(self.ticket);
    }
}

impl<T> Watch<T> {
    /// Waits for `interest` from now on. Readiness that is outside it and has not been delivered is
    /// dropped. Setting the level-triggered interest that it has already makes no system call.
    ///
    /// # Errors
    ///
    /// [`WatchError::Source`] if the handler has gone or is on its way out,
    /// [`WatchError::Forked`] or [`WatchError::Os`].
    pub fn set_interest(&self, interest: Interest) -> Result<(), WatchError> {
        self.place.poller.change(self.place.ticket, interest)
    }

    /// Ends the watch, and gives the descriptor back, open.
    pub fn remove(self) -> T {
        let Self { place, io } = self;
        drop(place);
        io
    }
}

impl<T> Deref for Watch<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.io
    }
}

impl<T: fmt::Debug> fmt::Debug for Watch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watch").field(&self.io).finish()
    }
}
