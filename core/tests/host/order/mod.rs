//! The rules of order and time, on a virtual clock that handlers move to show how long they take.

#[cfg(feature = "sources")]
mod alarm_timers;
#[cfg(feature = "sources")]
mod alarms;
#[cfg(feature = "figures")]
mod figures;
#[cfg(feature = "lifecycle")]
mod growth;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
mod idleness;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
mod leaving;
#[cfg(feature = "lifecycle")]
mod limits;
#[cfg(feature = "liveness")]
mod liveness;
#[cfg(feature = "sources")]
mod priorities;
#[cfg(feature = "sources")]
mod short_calls;
mod slots;
#[cfg(feature = "sources")]
mod static_timers;
#[cfg(feature = "sources")]
mod ticks;
#[cfg(feature = "sources")]
mod timeouts;
#[cfg(feature = "figures")]
mod waits;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use postlude_core::backend::Local;
use postlude_core::*;

use crate::system::{Clock, dispatcher, mailbox, register, run};

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

impl Clock {
    fn spend(&self, duration: Duration) {
        self.set((self.now() + duration).as_nanos());
    }
}

/// A dispatcher whose handlers log their messages.
struct Bench {
    runner: Runner<Local>,
    clock: Clock,
    log: Rc<RefCell<Vec<u64>>>,
}

impl Bench {
    fn new<const SOURCES: usize>() -> Self {
        let clock = Clock::default();
        Self { runner: dispatcher::<SOURCES>(clock.clone()), clock, log: Rc::default() }
    }

    /// Registers a handler, with room for 64 messages, whose every call `takes` that long.
    fn serve(&self, priority: Priority, takes: Duration) -> Registration<u64> {
        register(&self.runner, mailbox::<_, 64>(), priority, self.handler(takes)).unwrap()
    }

    fn handler(&self, takes: Duration) -> impl Fn(u64) + use<> {
        let (clock, log) = (self.clock.clone(), self.log.clone());
        move |number| {
            log.borrow_mut().push(number);
            clock.spend(takes);
        }
    }

    /// Runs all that is ready, and returns what was handled since the last time.
    fn run(&self) -> Vec<u64> {
        run(&self.runner);
        self.log.take()
    }

    /// Runs once a millisecond.
    #[cfg(feature = "sources")]
    fn run_for(&self, milliseconds: u64) -> Vec<u64> {
        for _ in 0..milliseconds {
            run(&self.runner);
            self.clock.spend(ms(1));
        }
        self.run()
    }
}
