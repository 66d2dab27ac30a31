use postlude::*;
use postlude_conformance::Rig;

struct Workers(ThreadPool);

impl Workers {
    fn new(workers: usize) -> Self {
        Self(ThreadPool::builder().workers(workers).sources(Self::SOURCES).build().unwrap())
    }
}

impl Rig for Workers {
    runtime_rig!();

    fn send_runner(&self) -> Option<&Runner> {
        Some(self.0.runner())
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        super::watch_until(done);
    }
}

mod one_worker {
    postlude_conformance::tests!(super::Workers::new(1));
}

mod four_workers {
    postlude_conformance::tests! {
        super::Workers::new(4),
        skip OneRunner: "four workers run at once; `one_worker` runs it",
    }
}
