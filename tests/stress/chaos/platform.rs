//! A backend of the test's own, whose platform now and then panics in every method.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use postlude::backend::{Anywhere, Settings, Threads, now};
use postlude::{Instant, Platform, Report, Runner, Runtime, Status, ThreadPool};

use crate::books::lock;
use crate::faults::Site;
use crate::hosts::Host;
use crate::round::LONG;
use crate::setting::setting;
use crate::world::SOURCES;

pub struct Unreliable {
    runtime: Runtime,
    threads: Threads,
}

impl Host for Unreliable {
    type Kind = Anywhere;
    type Streams = ThreadPool;

    const HAS_OWN_PLATFORM: bool = true;

    fn start(rng: &mut Rng) -> Self {
        let runners = setting("POSTLUDE_WORKERS", rng.u64(1..=3)) as usize;
        let (bell, mut settings) = (Bell::default(), Settings::default());
        (settings.runners, settings.sources) = (runners, SOURCES);
        let runtime: Runtime = Runtime::new(bell.clone(), settings).unwrap();
        let mut threads = Threads::default();
        for _ in 0..runners {
            let (runner, bell) = (runtime.runner().clone(), bell.clone());
            threads.adopt(thread::spawn(move || run(&runner, &bell)));
        }
        Self { runtime, threads }
    }

    fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn remote(&self) -> Option<Runtime> {
        Some(self.runtime.clone())
    }

    fn settle(&self) {
        self.runtime.wait_idle(LONG).unwrap();
    }

    fn stop(&self, limit: Duration) -> Report {
        self.threads.shutdown(&self.runtime, limit)
    }
}

fn run(runner: &Runner, bell: &Bell) {
    loop {
        while runner.poll() == Status::Busy {}
        let deadline = match runner.prepare_to_sleep() {
            Status::Busy => continue,
            Status::Idle => Instant::MAX,
            Status::IdleUntil(deadline) => deadline,
            Status::Stopped => return,
        };
        if !bell.sleep_until(deadline) && !runner.cancel_sleep() {
            // A wake-up is on its way, and is this runner's to take.
            bell.sleep_until(Instant::MAX);
        }
    }
}

/// Counts the wake-ups that no runner has taken.
#[derive(Clone, Default)]
struct Bell(Arc<(Mutex<usize>, Condvar)>);

impl Bell {
    /// Returns whether it was woken.
    fn sleep_until(&self, deadline: Instant) -> bool {
        let ((rings, bell), left) = (&*self.0, deadline.duration_since(now()));
        let (mut rings, _) =
            bell.wait_timeout_while(lock(rings), left, |rings| *rings == 0).unwrap();
        rings.checked_sub(1).map(|left| *rings = left).is_some()
    }
}

impl Platform for Bell {
    fn now(&self) -> Instant {
        Site::Now.stumble(128);
        now()
    }

    fn resolution_nanos(&self) -> u32 {
        Site::Resolution.stumble(8);
        1
    }

    fn wake(&self) {
        Site::Wake.stumble(4);
        *lock(&self.0.0) += 1;
        self.0.1.notify_one();
    }

    fn poll_events(&self) {
        Site::PollEvents.stumble(8);
    }

    fn note_orphaned(&self, _: u64) {
        Site::NoteOrphaned.stumble(2);
    }

    fn note_overdue(&self, _: &'static str) {
        Site::NoteOverdue.stumble(2);
    }
}
