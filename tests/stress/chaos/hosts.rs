//! What differs from one backend to the next.

use std::ops::Deref;
use std::time::Duration;

use fastrand::Rng;
use postlude::backend::{Anywhere, Local};
use postlude::{Report, Runtime, Sim, ThreadPool};

use crate::round::{LONG, THREADS};
use crate::world::{Kind, SOURCES};

pub trait Host: Deref<Target = Runtime<Self::Kind>> {
    type Kind: Kind;

    /// The most threads that act beside the test's own.
    const THREADS: usize;

    fn start(rng: &mut Rng) -> Self;

    /// What other threads can register handlers with, if the handlers have threads of their own.
    fn remote(&self) -> Option<Runtime> {
        None
    }

    /// Lets handlers run for a while, if they need the test's thread for that.
    fn serve(&self, _: &mut Rng) {}

    fn settle(&self);

    fn stop(&self, limit: Duration) -> Report;
}

impl Host for ThreadPool {
    type Kind = Anywhere;

    const THREADS: usize = THREADS;

    fn start(rng: &mut Rng) -> Self {
        let spin = Duration::from_micros(rng.choice([0, 2, 20]).unwrap());
        Self::builder().workers(rng.usize(1..=4)).sources(SOURCES).spin(spin).build().unwrap()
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

impl Host for Sim {
    type Kind = Local;

    /// None, so that a seed decides everything.
    const THREADS: usize = 0;

    fn start(_: &mut Rng) -> Self {
        let sim = Self::with_sources(SOURCES).unwrap();
        sim.allow_panics();
        sim
    }

    fn serve(&self, rng: &mut Rng) {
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
