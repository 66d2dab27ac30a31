//! A RELP server on loopback, which a test drives a frame at a time. It is strict about framing.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use socket2::{Domain, SockRef, Socket, Type};

use crate::LIMIT;

pub struct Server(TcpListener);

impl Server {
    pub fn new() -> Self {
        let server = Self::down();
        server.listen();
        server
    }

    /// It has its port, and refuses connections until it listens.
    pub fn down() -> Self {
        Self::down_at((Ipv4Addr::LOCALHOST, 0).into()).unwrap()
    }

    pub fn down_at(at: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(at), Type::STREAM, None)?;
        socket.set_read_timeout(Some(LIMIT))?;
        socket.bind(&at.into())?;
        Ok(Self(socket.into()))
    }

    pub fn listen(&self) {
        SockRef::from(&self.0).listen(16).unwrap();
    }

    /// Makes a client's writes fall short: the size of its buffer follows that of a segment.
    pub fn shrink_segments(&self) {
        SockRef::from(&self.0).set_tcp_mss(256).unwrap();
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// The next client, whose `open` has been read but not answered.
    pub fn accept(&self) -> Client {
        let (socket, _) = self.0.accept().unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(LIMIT)).unwrap();
        let mut client = Client { socket: BufReader::new(socket), last: 0 };
        let (command, offers) = client.frame();
        let offers = String::from_utf8(offers).unwrap();
        assert_eq!(command, "open");
        assert!(offers.starts_with("relp_version=") && offers.contains("\ncommands=syslog"));
        client
    }

    pub fn open(&self) -> Client {
        let mut client = self.accept();
        client.write(answer(1, "200 OK\nrelp_version=0\ncommands=syslog"));
        client
    }
}

pub fn answer(number: u32, text: &str) -> String {
    format!("{number} rsp {} {text}\n", text.len())
}

pub struct Client {
    socket: BufReader<TcpStream>,
    /// The number of the last frame that was read.
    pub last: u32,
}

impl Client {
    fn frame(&mut self) -> (String, Vec<u8>) {
        self.last += 1;
        assert_eq!(self.word(), (self.last.to_string(), b' '));
        let ((command, b' '), (length, after)) = (self.word(), self.word()) else { panic!() };
        let mut data = vec![0; length.parse().unwrap()];
        assert_eq!(after, if data.is_empty() { b'\n' } else { b' ' });
        if !data.is_empty() {
            self.socket.read_exact(&mut data).unwrap();
            assert_eq!(self.word(), (String::new(), b'\n'));
        }
        (command, data)
    }

    fn word(&mut self) -> (String, u8) {
        let mut word = String::new();
        for byte in (&mut self.socket).bytes() {
            match byte.unwrap() {
                end @ (b' ' | b'\n') => return (word, end),
                byte => word.push(byte.into()),
            }
        }
        panic!("the client hung up")
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.socket.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// Reads so many lines, and answers none.
    pub fn read(&mut self, count: usize) -> Vec<String> {
        let frames = (0..count).map(|_| self.frame());
        let lines = frames.inspect(|(command, _)| assert_eq!(command, "syslog"));
        lines.map(|(_, line)| String::from_utf8(line).unwrap()).collect()
    }

    /// Answers them all in one write.
    pub fn acknowledge(&mut self, numbers: impl IntoIterator<Item = u32>) {
        self.write(numbers.into_iter().map(|it| answer(it, "200 OK")).collect::<String>());
    }

    /// Reads and acknowledges one line.
    pub fn take(&mut self) -> String {
        let line = self.read(1).remove(0);
        self.acknowledge([self.last]);
        line
    }

    /// Acknowledges each line, and leaves the `close` after them unanswered.
    pub fn take_until_close(&mut self) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        loop {
            match self.frame() {
                (command, line) if command == "syslog" => lines.push(line),
                frame => break assert_eq!(frame, ("close".into(), Vec::new())),
            }
            self.acknowledge([self.last]);
        }
        lines
    }

    pub fn finish_with_bytes(mut self) -> Vec<Vec<u8>> {
        let lines = self.take_until_close();
        self.write(format!("{} rsp 0\n", self.last));
        assert_eq!(self.rest(), b"");
        lines
    }

    /// Acknowledges every line that is left, and the `close`.
    pub fn finish(self) -> Vec<String> {
        self.finish_with_bytes().into_iter().map(|it| String::from_utf8(it).unwrap()).collect()
    }

    /// Whatever the client sends until it hangs up.
    pub fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.socket.read_to_end(&mut rest) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        rest
    }
}
