//! The socket that clients connect to.

use std::io;
use std::net::{SocketAddr, TcpListener};

pub type Listener = TcpListener;

pub fn bind(address: SocketAddr) -> io::Result<Listener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    // As long a queue as the system allows. Beyond its end, a client is stalled for a second.
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}
