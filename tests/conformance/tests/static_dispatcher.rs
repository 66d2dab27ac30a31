//! The suite on a static dispatcher with a virtual clock. Built with this package alone, as
//! `.ci/small` does, it runs the core that firmware ships, the cases that need unwinding included.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use postlude_conformance::Rig;
use postlude_core::*;

const PASSES: usize = 1_000_000;
/// A case may wait for a time that is no timer's deadline.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

#[derive(Default)]
struct Board {
    nanos: AtomicU64,
}

impl Platform for Board {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.nanos.load(Relaxed))
    }

    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        let outer = INSIDE.replace(true);
        let finished = catch_unwind(AssertUnwindSafe(user_code)).is_ok();
        INSIDE.set(outer);
        finished
    }

    fn is_inside(&self) -> bool {
        INSIDE.get()
    }
}

struct Static {
    board: &'static Board,
    runner: Runner,
}

impl Static {
    fn new() -> Self {
        let board = Box::leak(Box::<Board>::default());
        let runner = Box::leak(Box::new(Dispatcher::<{ Self::SOURCES }>::new())).runner();
        runner.attach(board).unwrap();
        Self { board, runner }
    }

    fn sleep(&self) {
        let latest = self.board.now() + LONGEST_SLEEP;
        let until = match self.runner.prepare_to_sleep() {
            Status::Busy | Status::Stopped => return,
            Status::IdleUntil(deadline) => deadline.min(latest),
            Status::Idle => latest,
        };
        self.board.nanos.fetch_max(until.as_nanos(), Relaxed);
    }
}

impl Rig for Static {
    fn scheduler(&self) -> &Scheduler {
        &self.runner
    }

    fn register_with<M, H: Handler<M> + Send + 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        self.runner.register_with(mailbox, options, handler)
    }

    fn register_concurrent<M, H: ConcurrentHandler<M> + Send + 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        self.runner.register_concurrent(mailbox, options, handler)
    }

    fn send_runner(&self) -> Option<&Runner> {
        Some(&self.runner)
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        let mut status = Status::Busy;
        for _ in 0..PASSES {
            if done() {
                return;
            }
            if status != Status::Busy {
                self.sleep();
            }
            status = self.runner.poll();
        }
        panic!("the case waited in vain");
    }

    fn keep<T: Sync + 'static>(&self, value: T) -> &'static T {
        Box::leak(Box::new(value))
    }
}

impl Drop for Static {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.runner.request_shutdown(Duration::ZERO);
            self.run_until(&mut || self.runner.is_stopped());
        }
    }
}

postlude_conformance::tests!(Static::new());
