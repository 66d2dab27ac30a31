//! A rig for each host backend.

/// The parts of a rig that are the same for every backend whose field `.0` leads to a `Runtime`.
macro_rules! runtime_rig {
    () => {
        fn scheduler(&self) -> &Scheduler {
            &self.0
        }

        fn register_with<M, H: Handler<M> + Send + 'static>(
            &self,
            mailbox: Address<M>,
            options: Options,
            handler: H,
        ) -> Result<Registration<M>, Refused<H, SetupError>> {
            self.0.register_with(mailbox, options, handler)
        }

        fn register_concurrent<M, H: ConcurrentHandler<M> + Send + 'static>(
            &self,
            mailbox: Address<M>,
            options: Options,
            handler: H,
        ) -> Result<Registration<M>, Refused<H, SetupError>> {
            self.0.register_concurrent(mailbox, options, handler)
        }

        fn keep<T: Sync + 'static>(&self, value: T) -> &'static T {
            super::keep(value)
        }

        fn mailbox<M: Send + 'static, const N: usize>(&self) -> Address<M> {
            mailbox(N).unwrap()
        }

        fn pool<T: Send + 'static, const N: usize>(&self) -> PoolHandle<T> {
            pool(N).unwrap()
        }
    };
}

#[cfg(target_os = "linux")]
mod epoll;
mod explored;
mod sim;
mod threads;

use std::sync::Mutex;
use std::thread;
use std::time::{self, Duration};

/// Leaks `value` where a leak checker can still find it.
fn keep<T: Sync + 'static>(value: T) -> &'static T {
    static KEPT: Mutex<Vec<&(dyn Sync + 'static)>> = Mutex::new(Vec::new());
    let kept = Box::leak(Box::new(value));
    KEPT.lock().unwrap().push(kept);
    kept
}

/// Waits for `done`, for a backend that has threads of its own.
fn watch_until(done: &mut dyn FnMut() -> bool) {
    let start = time::Instant::now();
    while !done() {
        assert!(start.elapsed() < crate::PATIENCE, "it never happened");
        thread::sleep(Duration::from_micros(50));
    }
}
