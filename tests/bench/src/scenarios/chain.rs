//! A ring of socket pairs with one token in it: each read writes to the next pair.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::Result;
use crate::case::Scenario;
use crate::tally::{self, Message};

pub static CHAIN_100: Scenario = Scenario::new("chain-100");
pub static CHAIN_1000: Scenario = Scenario::new("chain-1000");

/// One socket to watch, and the socket that feeds the next link.
pub struct Link {
    pub input: UnixStream,
    pub output: UnixStream,
}

/// Makes a ring in which the first link is readable.
pub fn ring(links: usize) -> Result<Vec<Link>> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;

    let pairs = (0..links).map(|_| UnixStream::pair());
    let (inputs, mut outputs): (Vec<_>, Vec<_>) = pairs.collect::<io::Result<_>>()?;
    outputs[0].write_all(&0_u64.to_ne_bytes())?;
    outputs.rotate_left(1);
    let link = |(input, output): (UnixStream, _)| {
        input.set_nonblocking(true)?;
        Ok(Link { input, output })
    };
    inputs.into_iter().zip(outputs).map(link).collect()
}

/// Passes the token on, with bare system calls, so that a count of instructions shows the loop and
/// not the C library.
#[inline]
pub fn pass(input: &UnixStream, output: &UnixStream) -> io::Result<()> {
    let mut token = [0; 8];
    rustix::io::read(input, &mut token)?;
    let sequence = u64::from_ne_bytes(token);
    tally::record(Message::new(sequence));
    rustix::io::write(output, &(sequence + 1).to_ne_bytes())?;
    Ok(())
}
