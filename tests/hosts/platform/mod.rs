//! What the core promises to a backend: when it wakes it, and how long a pass can be.

mod events;
mod interruptions;
mod passes;
mod sleepers;
mod waiters;
mod workers;

use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::{self, Wake, Waker};
use std::time::Duration;

use postlude::backend::Settings;
use postlude::*;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Dials {
    nanos: AtomicU64,
    readings: AtomicUsize,
    wakes: AtomicUsize,
    overdue: AtomicUsize,
    /// How long a look for events takes.
    look_nanos: AtomicU64,
    /// What a device does each time that it is asked. It owes nothing once these have run out.
    device: Mutex<Vec<Job>>,
    /// What is to happen during a reading of the clock, and which.
    interruption: Mutex<Option<(usize, Job)>>,
}

impl Dials {
    /// Has `job` run in the reading that comes after so many more.
    fn at_reading(&self, after: usize, job: impl FnOnce() + Send + 'static) {
        let reading = self.readings.load(SeqCst) + after;
        *self.interruption.lock().unwrap() = Some((reading, Box::new(job)));
    }

    fn take_wakes(&self) -> usize {
        self.wakes.swap(0, SeqCst)
    }
}

impl Wake for Dials {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
    }
}

struct Board(Arc<Dials>);

impl Platform for Board {
    fn now(&self) -> Instant {
        let reading = self.0.readings.fetch_add(1, SeqCst);
        let interruption = self.0.interruption.lock().unwrap().take_if(|(at, _)| *at == reading);
        interruption.into_iter().for_each(|(_, job)| job());
        Instant::from_nanos(self.0.nanos.load(SeqCst))
    }

    fn wake(&self) {
        self.0.wake_by_ref();
    }

    fn note_overdue(&self, _: &'static str) {
        self.0.overdue.fetch_add(1, SeqCst);
    }

    fn poll_events(&self) {
        self.0.nanos.fetch_add(self.0.look_nanos.load(SeqCst), SeqCst);
    }

    fn poll_devices(&self, may_block: &mut dyn FnMut()) -> bool {
        let Some(job) = self.0.device.lock().unwrap().pop() else { return false };
        may_block();
        job();
        true
    }
}

/// A runtime that the test polls itself.
struct Manual {
    runtime: Runtime,
    dials: Arc<Dials>,
}

impl Manual {
    fn new(runners: usize) -> Self {
        let mut settings = Settings::default();
        settings.runners = runners;
        Self::with(settings)
    }

    fn with(settings: Settings) -> Self {
        let dials = Arc::<Dials>::default();
        Self { runtime: Runtime::new(Board(dials.clone()), settings).unwrap(), dials }
    }

    fn poll(&self) -> Status {
        self.runtime.runner().poll()
    }

    fn drain(&self) -> Status {
        (0..1000).map(|_| self.poll()).find(|&status| status != Status::Busy).unwrap()
    }

    /// Has every runner go to sleep.
    fn sleep(&self, runners: usize) -> Status {
        let status = self.drain();
        (0..runners).for_each(|_| assert_eq!(self.runtime.prepare_to_sleep(), status));
        self.dials.take_wakes();
        status
    }
}

impl Drop for Manual {
    fn drop(&mut self) {
        self.runtime.request_shutdown(Duration::ZERO);
        self.drain();
    }
}

const fn ns(nanos: u64) -> Duration {
    Duration::from_nanos(nanos)
}

/// Polls a future that is not ready, and returns what counts its wake-ups.
fn watch(future: Pin<&mut impl Future>) -> Arc<Dials> {
    let dials = Arc::<Dials>::default();
    assert!(future.poll(&mut task::Context::from_waker(&Waker::from(dials.clone()))).is_pending());
    dials
}
