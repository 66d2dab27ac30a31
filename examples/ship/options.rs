//! The command line.

use std::net::{SocketAddr, ToSocketAddrs};
use std::{io, io::Write, path::PathBuf, process::exit, time::Duration};

use lexopt::prelude::*;

const HELP: &str = "\
Usage: ship --to HOST:PORT [--timeout SECONDS] [--follow] [--metrics FILE] [FILE|-]

Sends each line of FILE or standard input, less its LF or CRLF, to a RELP server. A line
over 8096 bytes is reported, and not sent. Exits 0 only if every line was acknowledged.

  --timeout SECONDS   reconnect after so long with no answer, and drain for at most so
                      long after SIGTERM or SIGINT (default: 10)
  --follow            at the end of a file, wait for more, across truncation and rotation
  --metrics FILE      rewrite FILE each second, for Prometheus (needs the feature `metrics`)
";

pub struct Options {
    pub to: Vec<SocketAddr>,
    pub timeout: Duration,
    pub follow: bool,
    pub metrics: Option<PathBuf>,
    pub file: Option<PathBuf>,
}

impl Options {
    pub fn from_env() -> Result<Self, lexopt::Error> {
        let (mut to, mut timeout, mut follow, mut file) = (vec![], 10.0, false, None);
        let (mut metrics, mut args) = (None, lexopt::Parser::from_env());
        while let Some(option) = args.next()? {
            match option {
                Long("to") => to = args.value()?.parse_with(str::to_socket_addrs)?.collect(),
                Long("timeout") => timeout = args.value()?.parse()?,
                Long("follow") => follow = true,
                Long("metrics") => metrics = Some(args.value()?.into()),
                Value(path) if file.is_none() => file = Some(PathBuf::from(path)),
                Long("help") | Short('h') => exit(write!(io::stdout(), "{HELP}").is_err().into()),
                _ => return Err(option.unexpected()),
            }
        }
        if to.first().is_none_or(|to: &SocketAddr| to.port() == 0) {
            return Err("--to HOST:PORT is needed, with a port other than 0".into());
        } else if !(0.001..=1e9).contains(&timeout) {
            return Err("--timeout must be from 0.001 to 1000000000 seconds".into());
        }
        let file = file.filter(|path| path.as_os_str() != "-");
        Ok(Self { to, timeout: Duration::from_secs_f64(timeout), follow, metrics, file })
    }
}
