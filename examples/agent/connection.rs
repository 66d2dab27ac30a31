//! One client's socket, and its two timeouts.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use postlude::epoll::{Interest, Watch, Watcher};
use postlude::{Address, Timer};

use crate::Result;
use crate::pipeline::Packet;
use crate::server::Event;

pub struct Connection {
    socket: Watch<Rc<TcpStream>>,
    idle: Timer,
    /// Never put back, or a client could keep its place by sending a byte now and then.
    deadline: Timer,
}

impl Connection {
    /// It starts paused, and has `total` to send everything.
    pub fn new(
        socket: Rc<TcpStream>,
        key: usize,
        total: Duration,
        watcher: &Watcher,
        server: &Address<Event>,
    ) -> Result<Self> {
        socket.set_nonblocking(true)?;
        let socket = watcher.watch(server, socket, Interest::NONE, key as u64, |ready| {
            Event::Readable(ready.key as usize)
        })?;
        let idle =
            server.after(Duration::MAX, key as u64, |tick| Event::Silent(tick.key as usize))?;
        let deadline = server.after(total, key as u64, |tick| Event::TooSlow(tick.key as usize));
        // Dropping a timer does not end it.
        let deadline = deadline.inspect_err(|_| _ = idle.cancel())?;
        Ok(Self { socket, idle, deadline })
    }

    /// Waits for the client to send more, for at most `limit`.
    pub fn expect_more(&self, limit: Duration) -> Result<()> {
        self.idle.reset(limit);
        Ok(self.socket.set_interest(Interest::READ)?)
    }

    /// Stops the idle timeout too, since this wait is not the client's doing.
    pub fn pause(&self) -> Result<()> {
        self.idle.reset(Duration::MAX);
        Ok(self.socket.set_interest(Interest::NONE)?)
    }

    pub fn read(&self, packet: &mut Packet) -> io::Result<usize> {
        packet.len = (&**self.socket).read(&mut packet.bytes)?;
        Ok(packet.len)
    }

    pub fn close_with(self, line: impl Display) -> io::Result<()> {
        last_words(&self.socket, line)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.idle.cancel();
        self.deadline.cancel();
    }
}

/// Sends the one line that a client ever gets. The socket's buffer is empty, so it cannot block.
pub fn last_words(mut socket: &TcpStream, line: impl Display) -> io::Result<()> {
    let mut buffer = io::Cursor::new([0; 128]);
    writeln!(buffer, "{line}")?;
    socket.write_all(&buffer.get_ref()[..buffer.position() as usize])?;
    // Closing with input unread resets the connection, so the client is shown the end first. It
    // may have gone by now.
    let _ = socket.shutdown(Shutdown::Write);
    Ok(())
}
