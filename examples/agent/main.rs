//! A small service on the event loop: a client sends bytes, half-closes, and reads their entropy.
//!
//! The main thread runs [`server`], one handler for every socket, timeout and signal. It reads into
//! pooled packets, which `scan`'s handlers count on a thread pool.

mod connection;
mod counters;
#[path = "../scan/entropy.rs"]
mod entropy;
mod options;
mod pipeline;
mod server;

use std::error::Error;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::Duration;

use postlude::epoll::{Interest, SIGINT, SIGTERM};
use postlude::{EventLoop, ThreadPool};
use rustix::process::{Resource, getrlimit, setrlimit};

use counters::Counters;
use options::{HELP, Options};
use pipeline::Pipeline;
use server::{Event, Server};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// The listener, two signals, the flags for freed packets, and two timers.
const OWN_SOURCES: usize = 6;

fn main() -> ExitCode {
    let outcome = match Options::from_env() {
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

    let listener = listen(options.listen)
        .map_err(|cause| format!("cannot listen on {}: {cause}", options.listen))?;
    let address = listener.local_addr()?;

    // Each connection has a watch and a timeout, and may reserve one slot for its summary.
    let event_loop = EventLoop::builder().sources(2 * options.connections + OWN_SOURCES).build()?;
    let watcher = event_loop.watcher();
    let pool = ThreadPool::builder().name("agent").build()?;
    let (pipeline, counters) = (Pipeline::new(&pool, options)?, Counters::new()?);
    let server = Server::new(options, watcher.clone(), pipeline.clone(), counters.clone());
    let server = event_loop.register_with(options.connections + 1, "server", server)?;

    pipeline.start(&pool, options, server.flags(0, |_| Event::PacketFreed)?)?;
    let _sigterm = watcher.signal(&server, SIGTERM, 0, |_| Event::Stop)?;
    let _sigint = watcher.signal(&server, SIGINT, 0, |_| Event::Stop)?;
    let listener = watcher.watch(&server, listener, Interest::READ, 0, |_| Event::Incoming)?;
    server.post(Event::Listen(listener))?;

    print(format_args!("listening on {address}\n"))?;
    let reports = [event_loop.run()?, pool.shutdown(Duration::from_secs(5))];
    print(counters)?;
    match reports.iter().find(|report| !report.is_clean()) {
        Some(report) => Err(format!("work was lost: {report}").into()),
        None => Ok(()),
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    // As long a queue as the system allows. Beyond its end, a client is stalled for a second.
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

fn print(text: impl std::fmt::Display) -> Result<()> {
    match write!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
