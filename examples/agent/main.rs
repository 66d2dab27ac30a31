//! A small service on the event loop: a client sends bytes, half-closes, and reads their entropy.
//!
//! The main thread runs [`server`], one handler for every socket, timeout and signal. It reads into
//! pooled packets, which the handlers in [`entropy`] count on a thread pool.

mod connection;
mod counters;
#[path = "../shared/entropy.rs"]
mod entropy;
mod listener;
mod options;
mod pipeline;
mod server;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use postlude::{EventLoop, Group, ThreadPool};
use rustix::process::{Resource, getrlimit, setrlimit};

use counters::Counters;
use options::{HELP, Options};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let outcome = match Options::parse(std::env::args_os().skip(1)) {
        Ok(Options { help: true, .. }) => print(HELP),
        Ok(Options { stats: Some(pid), .. }) => Counters::of_process(pid)
            .map_err(|cause| format!("cannot read the counters of process {pid}: {cause}").into())
            .and_then(print),
        Ok(options) => serve(&options),
        Err(error) => {
            eprintln!("agent: {error}; see --help");
            return ExitCode::from(2);
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("agent: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve(options: &Options) -> Result<()> {
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    // With too few, clients wait their turn.
    let _ = setrlimit(Resource::Nofile, descriptors);

    let event_loop = EventLoop::builder().sources(server::sources(options)).build()?;
    let pool = ThreadPool::builder().name("agent").build()?;
    let group = Group::new(&[&event_loop, &pool])?;
    let counters = Counters::new(counters::KEY)?;
    let _monitor = server::register(&event_loop, event_loop.watcher(), &pool, options, &counters)?;

    event_loop.run()?;
    let report = group.shutdown(options.shutdown_limit());
    print(counters)?;
    if report.is_clean() { Ok(()) } else { Err(format!("work was lost: {report}").into()) }
}

fn print(text: impl std::fmt::Display) -> Result<()> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Ends the process at once, with no shutdown.
fn die(error: &dyn Error) -> ! {
    eprintln!("agent: {error}");
    std::process::exit(1)
}
