//! A device of one's own that idle workers ask, with the test as the only worker that runs.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use postlude::backend::{Polled, Polling, Settings, Worker};
use postlude::{Address, Instant, Platform, Runtime, Status, Task};

#[derive(Clone, Default)]
struct Wakes(Arc<AtomicU32>);

impl Platform for Wakes {
    fn now(&self) -> Instant {
        Instant::ZERO
    }

    fn wake(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// It has news at the tenth time of asking.
struct Slow {
    asked: AtomicU32,
    tasks: Address<Task>,
}

impl Polled for Slow {
    fn poll(&self) -> bool {
        let is_over = self.asked.fetch_add(1, Relaxed) >= 9;
        if is_over {
            self.tasks.post(Task::new(|| ())).unwrap();
        }
        !is_over
    }
}

#[test]
fn a_worker_asks_until_it_is_told_to_stop_and_meanwhile_a_post_wakes_another() {
    let (wakes, mut settings) = (Wakes::default(), Settings::default());
    settings.runners = 2;
    let runtime = Runtime::new(wakes.clone(), settings).unwrap();
    let tasks = runtime.register(2, Task::run).unwrap().address();
    let device = Arc::new(Slow { asked: AtomicU32::new(0), tasks: tasks.clone() });
    let polling = Arc::new(Polling::begin(device.clone()).unwrap());
    let own = polling.clone();
    tasks.post(Task::new(move || own.note_listener(None))).unwrap();
    while runtime.runner().poll() == Status::Busy {}

    // This stands for a second worker, asleep.
    assert_eq!(runtime.prepare_to_sleep(), Status::Idle);
    Worker::new(runtime.runner().clone(), 1).work(|_| true);
    assert_eq!((device.asked.load(Relaxed), wakes.0.load(Relaxed)), (10, 1));
    assert_eq!(tasks.figures().handled, 2);
    polling.end();
    assert_eq!(Arc::strong_count(&device), 1);
}
