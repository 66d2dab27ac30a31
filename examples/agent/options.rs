//! The command line.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use lexopt::prelude::*;

pub const HELP: &str = "\
Usage: agent [OPTIONS]
       agent --stats PID

A client sends bytes, half-closes, and reads ENTROPY<TAB>BYTES and a newline, with
entropy in bits a byte; or a line that starts with `error: `.

  --listen ADDRESS          IP:PORT, where port 0 is any (default: 127.0.0.1:0)
  --max-connections N       refuse clients beyond this many (default: 4096)
  --packets N               buffers of 16 KiB; with none free, reading stops (default: 64)
  --idle-timeout SECONDS    drop a client that sends nothing for so long (default: 30)
  --total-timeout SECONDS   drop a client that is still sending so long after it was
                            accepted (default: the idle timeout plus 300)
  --drain-timeout SECONDS   time for clients to finish once stopped (default: 10)
  --stats PID               print the counters of a running agent

SIGTERM or SIGINT stops accepting, finishes the connections that are open, and prints
the counters. A second one cuts the wait short, and a third kills the agent.
";

/// How long the pool has to add up the last packets, once clients have been cut off.
const WIND_UP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Options {
    pub help: bool,
    pub stats: Option<u32>,
    pub listen: SocketAddr,
    pub connections: usize,
    pub packets: usize,
    pub idle_timeout: Duration,
    total_timeout: Option<Duration>,
    pub drain_timeout: Duration,
}

impl Options {
    pub fn parse(args: impl IntoIterator<Item: Into<OsString>>) -> Result<Self, lexopt::Error> {
        let mut options = Self {
            help: false,
            stats: None,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            connections: 4096,
            packets: 64,
            idle_timeout: Duration::from_secs(30),
            total_timeout: None,
            drain_timeout: Duration::from_secs(10),
        };
        let mut args = lexopt::Parser::from_args(args);
        while let Some(option) = args.next()? {
            match option {
                Long("help") | Short('h') => options.help = true,
                Long("stats") => options.stats = Some(args.value()?.parse()?),
                Long("listen") => options.listen = args.value()?.parse()?,
                Long("max-connections") => options.connections = args.value()?.parse_with(count)?,
                Long("packets") => options.packets = args.value()?.parse_with(count)?,
                Long("idle-timeout") => options.idle_timeout = args.value()?.parse_with(time)?,
                Long("total-timeout") => {
                    options.total_timeout = Some(args.value()?.parse_with(time)?)
                }
                Long("drain-timeout") => options.drain_timeout = args.value()?.parse_with(time)?,
                _ => return Err(option.unexpected()),
            }
        }
        Ok(options)
    }

    /// The default follows the idle timeout, so as not to cut a long one short.
    pub fn total_timeout(&self) -> Duration {
        self.total_timeout.unwrap_or(self.idle_timeout.saturating_add(Duration::from_secs(300)))
    }

    /// The one limit of the loop and the pool. What is left when it passes is lost.
    pub fn shutdown_limit(&self) -> Duration {
        self.drain_timeout.saturating_add(WIND_UP)
    }
}

fn count(text: &str) -> Result<usize, &'static str> {
    let count = text.parse().ok().filter(|count| (1..=100_000).contains(count));
    count.ok_or("expected a number from 1 to 100000")
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a positive number of seconds")
}
