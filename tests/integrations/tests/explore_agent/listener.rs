//! A Unix socket in the place of the agent's TCP one, since what is sent to it is there at once.

use std::cell::Cell;
use std::io::{self, Write};
use std::net::{self, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::{process, thread};

/// It is sent to each client as it is accepted. So the test knows which were, and one that closes
/// with it unread resets its connection.
pub const GREETING: &str = ">";

thread_local! {
    /// How many more times `accept` is to fail, as it does with no descriptor to spare.
    pub static FAILURES: Cell<u64> = const { Cell::new(0) };
}

pub struct Listener(UnixListener);

/// Each explorer has one thread, and so an address of its own.
pub fn address() -> io::Result<SocketAddr> {
    let (process, thread) = (process::id(), thread::current().id());
    SocketAddr::from_abstract_name(format!("postlude-agent-{process}-{thread:?}"))
}

pub fn bind(_: net::SocketAddr) -> io::Result<Listener> {
    let listener = UnixListener::bind_addr(&address()?)?;
    listener.set_nonblocking(true)?;
    Ok(Listener(listener))
}

impl Listener {
    pub fn accept(&self) -> io::Result<(TcpStream, ())> {
        if FAILURES.replace(FAILURES.get().saturating_sub(1)) > 0 {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let (mut socket, _) = self.0.accept()?;
        // The client may have gone.
        let _ = socket.write_all(GREETING.as_bytes());
        Ok((OwnedFd::from(socket).into(), ()))
    }

    pub fn local_addr(&self) -> io::Result<&str> {
        Ok("a Unix socket")
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
