//! What differs from one backend to the next.

use std::time::Duration;

use fastrand::Rng;
use postlude::backend::{Anywhere, Local, Pump};
use postlude::{Options, Report, Runtime, Sim, ThreadPool};

use crate::device::{Device, Streams};
use crate::engine::Fickle;
use crate::round::{LONG, THREADS};
use crate::setting::setting;
use crate::world::{Kind, SOURCES, World};

pub trait Host {
    type Kind: Kind;
    /// Where its streams run.
    type Streams: StreamHost;

    /// The most threads that act beside the test's own.
    const THREADS: usize = THREADS;

    /// Its platform is the test's, and panics.
    const HAS_OWN_PLATFORM: bool = false;

    fn start(rng: &mut Rng) -> Self;

    fn runtime(&self) -> &Runtime<Self::Kind>;

    /// What other threads can register handlers with, if the handlers have threads of their own.
    fn remote(&self) -> Option<Runtime> {
        None
    }

    /// Does whatever it needs the test's thread for, for a while.
    fn serve(&self, _: &World, _: &mut Rng) {}

    fn settle(&self);

    fn stop(&self, limit: Duration) -> Report;
}

pub trait StreamHost: Host {
    fn device(&self, rng: &mut Rng) -> Box<dyn Device>;
}

impl Host for ThreadPool {
    type Kind = Anywhere;
    type Streams = Self;

    fn start(rng: &mut Rng) -> Self {
        let spin = Duration::from_micros(rng.choice([0, 2, 20]).unwrap());
        let workers = setting("POSTLUDE_WORKERS", rng.choice([1, 2, 2, 3, 4, 16]).unwrap());
        Self::builder().workers(workers as usize).sources(SOURCES).spin(spin).build().unwrap()
    }

    fn runtime(&self) -> &Runtime {
        self
    }

    fn remote(&self) -> Option<Runtime> {
        Some(Runtime::clone(self))
    }

    fn settle(&self) {
        self.wait_idle(LONG).unwrap();
    }

    fn stop(&self, limit: Duration) -> Report {
        self.shutdown(limit)
    }
}

impl StreamHost for ThreadPool {
    fn device(&self, rng: &mut Rng) -> Box<dyn Device> {
        if rng.bool() {
            let pump = || Pump::new(self, Options::new()).unwrap();
            return Box::new(Streams::new(|| Fickle::new(rng.usize(2..16), pump())));
        }
        Box::new(Streams::new(|| self.stream(rng.usize(2..16)).unwrap()))
    }
}

impl Host for Sim {
    type Kind = Local;
    type Streams = Self;

    /// None, so that a seed decides everything.
    const THREADS: usize = 0;

    fn start(_: &mut Rng) -> Self {
        let sim = Self::with_sources(SOURCES).unwrap();
        sim.allow_panics();
        sim
    }

    fn runtime(&self) -> &Runtime<Local> {
        self
    }

    fn serve(&self, _: &World, rng: &mut Rng) {
        match rng.u8(..16) {
            0 => self.advance(Duration::from_micros(rng.u64(..100))),
            1 => self.clock().jump(Duration::from_micros(rng.u64(..100))),
            2..6 => _ = self.step(),
            6..12 => _ = self.runner().poll(),
            _ => {}
        }
    }

    fn settle(&self) {
        self.wait_idle(LONG).unwrap();
    }

    fn stop(&self, limit: Duration) -> Report {
        self.shutdown(limit)
    }
}

impl StreamHost for Sim {
    fn device(&self, rng: &mut Rng) -> Box<dyn Device> {
        if rng.bool() {
            let pump = || Pump::new(self, Options::new()).unwrap();
            return Box::new(Streams::new(|| Fickle::new(rng.usize(2..16), pump())));
        }
        Box::new(Streams::new(|| self.stream(rng.usize(2..16)).unwrap()))
    }
}
