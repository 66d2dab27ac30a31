use std::future::poll_fn;
use std::task::Poll;

use postlude::*;
use postlude_conformance::Rig;

struct Simulated(Sim);

impl Simulated {
    fn new() -> Self {
        let sim = Sim::with_sources(Self::SOURCES).unwrap();
        sim.allow_panics();
        Self(sim)
    }
}

impl Rig for Simulated {
    runtime_rig!();

    fn local_runner(&self) -> Option<&Runner<backend::Local>> {
        Some(self.0.runner())
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        let done = poll_fn(|_| if done() { Poll::Ready(()) } else { Poll::Pending });
        self.0.wait(done, crate::PATIENCE).unwrap();
    }
}

postlude_conformance::tests!(Simulated::new());
