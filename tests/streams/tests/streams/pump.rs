//! An engine of one's own on a `Pump`, which can stop in the middle of a submit.

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};
use std::task::Poll;
use std::thread;

use postlude::backend::{Engine, Pump, Queue, Slot, Work};
use postlude::stream::{Location, Stream, StreamError};
use postlude::{Failure, Options, Sim};

use crate::bench::LIMIT;
use crate::{heard, notified};

#[derive(Clone)]
struct Own(Arc<Inner>);

struct Inner {
    queue: Queue<Own>,
    pump: Pump<Own>,
    after_admission: Box<dyn Fn() -> Result<(), StreamError> + Send + Sync>,
    is_busy: AtomicBool,
}

impl Own {
    fn on(sim: &Sim, after: impl Fn() -> Result<(), StreamError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Inner {
            queue: Queue::new([Slot::EMPTY; 2]),
            pump: Pump::new(sim, Options::new()).unwrap(),
            after_admission: Box::new(after),
            is_busy: false.into(),
        }))
    }
}

// SAFETY: clones share one queue, and it touches no span.
#[allow(unsafe_code)]
unsafe impl Engine for Own {
    type Kernel = Infallible;
    type Slots = [Slot<Self>; 2];

    fn queue(&self) -> &Queue<Self> {
        &self.0.queue
    }

    fn location(&self) -> Location {
        Location::Host
    }

    fn can_copy(&self, _: Location, _: Location) -> bool {
        false
    }

    fn prepare(
        &self,
        kernel: &Infallible,
        _: &[usize],
    ) -> Result<(Infallible, usize), StreamError> {
        match *kernel {}
    }

    unsafe fn submit(&self, _: u64, _: &Work<Self>) -> Result<(), StreamError> {
        self.0.pump.admit().and_then(|()| (self.0.after_admission)())
    }

    unsafe fn check(&self, _: u64, _: &Work<Self>) -> Poll<Result<(), Failure>> {
        if self.0.is_busy.load(Relaxed) { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    fn wake(&self) {
        Pump::wake(self, |stream| &stream.0.pump);
    }
}

#[test]
fn work_that_was_admitted_just_before_shutdown_began_is_finished() {
    static ADMITTED: Barrier = Barrier::new(2);
    let sim = Sim::new();
    let stream = Own::on(&sim, || {
        (0..2).for_each(|_| _ = ADMITTED.wait());
        Ok(())
    });
    let outcome = thread::scope(|scope| {
        let submitter = scope.spawn(|| notified(&stream));
        ADMITTED.wait();
        sim.request_shutdown(LIMIT);
        sim.run_until_idle();
        ADMITTED.wait();
        submitter.join().unwrap()
    });
    assert!(sim.shutdown(LIMIT).is_clean());
    assert_eq!(heard(outcome), Ok(()));
}

#[test]
fn work_that_is_turned_down_after_admission_leaves_the_runtime_idle() {
    let sim = Sim::new();
    let stream = Own::on(&sim, || Err(StreamError::Driver(1)));
    assert_eq!(stream.wait_for(&stream), Err(StreamError::Driver(1)));
    assert_eq!(sim.wait_idle(LIMIT), Ok(()));
}

#[test]
fn shutdown_waits_for_a_device_that_ends_its_work_from_outside() {
    let sim = Sim::new();
    let stream = Own::on(&sim, || Ok(()));
    stream.0.is_busy.store(true, Relaxed);
    let outcome = notified(&stream);
    sim.request_shutdown(LIMIT);
    sim.run_until_idle();
    stream.0.is_busy.store(false, Relaxed);
    stream.wake();
    assert!(sim.shutdown(LIMIT).is_clean());
    assert_eq!(heard(outcome), Ok(()));
}
