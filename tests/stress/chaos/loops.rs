//! The epoll backend, on the test's thread and on its own, with a socket that keeps falling ready.

use std::cell::Cell;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use fastrand::Rng;
use postlude::backend::{Anywhere, Local};
use postlude::epoll::{Interest, LoopThread, Watch, Watcher};
use postlude::{EventLoop, Report, Runtime, ThreadPool};

use crate::faults::Site;
use crate::hosts::Host;
use crate::message::Message;
use crate::round::LONG;
use crate::world::{SOURCES, STATIONS, World};

pub struct Watching<L> {
    event_loop: L,
    /// A watched socket, and its other end.
    sockets: Cell<Option<(Watch<UnixStream>, UnixStream)>>,
}

impl<L> Watching<L> {
    fn new(event_loop: L) -> Self {
        Self { event_loop, sockets: Cell::new(None) }
    }

    fn stir(&self, watcher: &Watcher, world: &World, rng: &mut Rng) {
        match rng.u8(..) {
            0..4 => {
                let (ours, theirs) = UnixStream::pair().unwrap();
                theirs.set_nonblocking(true).unwrap();
                let inbox = world.station(rng.usize(..STATIONS)).inbox;
                let ready = |_| Message::Ready.delivery(Site::FlagsConstructor);
                let watch = watcher.watch(&inbox, ours, Interest::READ.edge(), 0, ready);
                self.sockets.set(watch.ok().map(|watch| (watch, theirs)));
            }
            4..32 => {
                let mut sockets = self.sockets.take();
                sockets.iter_mut().for_each(|(_, theirs)| _ = theirs.write(&[0]));
                self.sockets.set(sockets);
            }
            _ => {}
        }
    }
}

impl Host for Watching<EventLoop> {
    type Kind = Local;
    type Streams = ThreadPool;

    fn start(_: &mut Rng) -> Self {
        Self::new(EventLoop::builder().sources(SOURCES).build().unwrap())
    }

    fn runtime(&self) -> &Runtime<Local> {
        &self.event_loop
    }

    fn serve(&self, world: &World, rng: &mut Rng) {
        self.stir(self.event_loop.watcher(), world, rng);
        (0..rng.u8(..8)).for_each(|_| _ = self.event_loop.dispatch().unwrap());
    }

    fn settle(&self) {
        self.event_loop.wait_idle(LONG).unwrap();
    }

    fn stop(&self, limit: Duration) -> Report {
        self.event_loop.shutdown(limit)
    }
}

impl Host for Watching<LoopThread> {
    type Kind = Anywhere;
    type Streams = ThreadPool;

    fn start(_: &mut Rng) -> Self {
        Self::new(EventLoop::builder().sources(SOURCES).spawn("loop").unwrap())
    }

    fn runtime(&self) -> &Runtime {
        &self.event_loop
    }

    fn remote(&self) -> Option<Runtime> {
        Some(self.runtime().clone())
    }

    fn serve(&self, world: &World, rng: &mut Rng) {
        self.stir(self.event_loop.watcher(), world, rng);
    }

    fn settle(&self) {
        self.event_loop.wait_idle(LONG).unwrap();
    }

    fn stop(&self, limit: Duration) -> Report {
        self.event_loop.shutdown(limit)
    }
}
