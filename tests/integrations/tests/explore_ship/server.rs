//! A RELP server on socket pairs, which looks at its one connection every few milliseconds.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

/// How it treats one connection. Counts are of frames, of which `open` is the first.
#[derive(Clone, Copy, PartialEq)]
pub enum Conduct {
    Sound,
    Down,
    HangsUpAfter(u32),
    SilentAfter(u32),
    /// The line of this number.
    Refuses(u64),
    /// It answers each batch from its last frame to its first.
    Backwards,
}

struct Connection {
    socket: UnixStream,
    conduct: Conduct,
    input: Vec<u8>,
}

#[derive(Default)]
pub struct Server {
    pub troubles: &'static [Conduct],
    connection: Option<Connection>,
    /// The numbers of the lines that it has answered with 200, in the order in which they came.
    pub accepted: Vec<u64>,
    /// The highest that it has been sent.
    highest: u64,
}

impl Server {
    pub fn dial(&mut self) -> io::Result<OwnedFd> {
        let conduct = self.troubles.split_off_first().copied().unwrap_or(Conduct::Sound);
        if conduct == Conduct::Down {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (socket, client) = UnixStream::pair()?;
        socket.set_nonblocking(true).and(client.set_nonblocking(true))?;
        self.connection = Some(Connection { socket, conduct, input: Vec::new() });
        Ok(client.into())
    }

    pub fn serve(&mut self) {
        let Some(Connection { socket, conduct, input }) = &mut self.connection else { return };
        let _ = socket.read_to_end(input);
        let (mut answers, mut hangs_up) = (Vec::new(), false);
        while let Some((number, command, data)) = take_frame(input) {
            let line = (command == "syslog").then(|| data.parse().unwrap());
            assert!(line <= Some(self.highest + 1), "a line was skipped");
            self.highest = self.highest.max(line.unwrap_or(0));
            match *conduct {
                Conduct::HangsUpAfter(count) if number > count => hangs_up = true,
                Conduct::SilentAfter(count) if number > count => {}
                Conduct::Refuses(refused) if line == Some(refused) => {
                    answers.push(format!("{number} rsp 3 500\n"));
                }
                _ => {
                    self.accepted.extend(line);
                    answers.push(format!("{number} rsp 3 200\n"));
                }
            }
        }
        if *conduct == Conduct::Backwards {
            answers.reverse();
        }
        // The client may have hung up.
        let _ = socket.write_all(answers.concat().as_bytes());
        self.connection.take_if(|_| hangs_up);
    }
}

fn take_frame(input: &mut Vec<u8>) -> Option<(u32, String, String)> {
    let mut words = str::from_utf8(input).unwrap().splitn(4, [' ', '\n']);
    let [number, command, size, rest] =
        [words.next()?, words.next()?, words.next()?, words.next()?];
    let size = size.parse().unwrap();
    let frame = (number.parse().unwrap(), command.into(), rest.get(..size)?.into());
    let end = input.len() - rest.len() + size + usize::from(size > 0);
    (end <= input.len()).then(|| drop(input.drain(..end))).map(|()| frame)
}
