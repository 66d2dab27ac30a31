//! A log shipper. A thread reads lines into a pool, and posts them to a handler that speaks RELP.

mod metrics;
mod options;
mod reader;
mod relp;
mod sender;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{error::Error, fmt::Display, net::SocketAddr, os::fd::OwnedFd, process::ExitCode};
use std::{io, io::Write, sync::Arc, sync::OnceLock, time::Duration};

use postlude::epoll::{EventLoop, SIGINT, SIGTERM};
use rustix::{io::Errno, net, net::SocketFlags, net::SocketType};

use crate::{options::Options, reader::Input, sender::Event, sender::Sender};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// Lines that may wait behind a full window.
const QUEUE: usize = 128;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicU64,
    /// How many lines there are, once nothing is left unread.
    total: OnceLock<u64>,
    is_signalled: AtomicBool,
}

fn main() -> ExitCode {
    match Options::from_env().map_err(|error| warn(format_args!("{error}; see --help"))) {
        Ok(options) => ship(options).map_err(warn).map_or(ExitCode::FAILURE, |()| 0.into()),
        Err(()) => ExitCode::from(2),
    }
}

fn ship(Options { to, timeout, follow, metrics, file }: Options) -> Result<()> {
    let (event_loop, progress) = (EventLoop::builder().build()?, Arc::<Progress>::default());
    let input = Input::open(file.clone(), follow, progress.clone())?;
    let (watcher, mut addresses) = (event_loop.watcher(), to.into_iter().cycle());
    let dial = Box::new(move || dial(addresses.next().expect("at least one address")));
    // One more line is with the reader, so the pool is never empty.
    let (lines, pool) = (postlude::mailbox(QUEUE)?, postlude::pool(sender::WINDOW + QUEUE + 1)?);
    let sender = event_loop.try_register_from(1, "sender", |me| {
        let (watcher, progress, state) = (watcher.clone(), progress.clone(), Default::default());
        let timer = me.every(timeout, 0, |_| Event::Timer)?;
        let lines = me.add_mailbox(lines.clone(), Event::Line)?;
        Result::<_>::Ok(Sender { dial, watcher, timeout, timer, lines, progress, state })
    })?;
    let _export = metrics.map(|out| metrics::export(out, file, &event_loop, &pool)).transpose()?;
    let _term = watcher.signal(&sender, SIGTERM, 0, |_| Event::Signal)?;
    let _ctrl_c = watcher.signal(&sender, SIGINT, 0, |_| Event::Signal)?.second_is_fatal();
    let ended = sender.reserve(0, |_| Event::InputEnded)?;
    std::thread::spawn(move || ended.complete(input.post_lines(&pool, &lines).map_err(warn)));
    event_loop.wait(sender.removed(), Duration::MAX)?; // At a shutdown, or after a panic.

    match (progress.acknowledged.load(Relaxed), progress.total.get()) {
        (count, Some(&total)) if count == total => Ok(()),
        (count, Some(total)) => Err(format!("lines acknowledged: {count} of {total}").into()),
        (count, None) => Err(format!("lines acknowledged: {count}, but not the rest").into()),
    }
}

/// Begins to connect. If that fails later, the socket's first read or write says so.
fn dial(to: SocketAddr) -> io::Result<OwnedFd> {
    let family = if to.is_ipv4() { net::AddressFamily::INET } else { net::AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None)?;
    net::sockopt::set_tcp_nodelay(&socket, true)?;
    match net::connect(&socket, &to) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(error) => Err(error.into()),
    }
}

/// Unlike `eprintln!`, this carries on if standard error has been closed.
fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "ship: {text}");
}
