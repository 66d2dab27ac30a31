//! An embassy time driver for the micro:bit's 16-bit timer.
//!
//! Its tick is the hardware's, so that embassy pays for no conversion.

use core::cell::UnsafeCell;
use core::task::Waker;

use embassy_time_queue_utils::Queue;
use postlude::bare_metal::{Alarm, Counter};
use postlude_boards::{Interrupt, Timer, on_interrupt};

pub const TICKS_IN_10_MS: u64 = 10_000;
const HALF_WRAP: u16 = 1 << 15;

struct State {
    now: u64,
    queue: Queue,
}

impl State {
    fn now(&mut self) -> u64 {
        self.now += u64::from((Timer.count() as u16).wrapping_sub(self.now as u16));
        self.now
    }

    /// Wakes what is due, and sets the alarm for the rest, at most half a wrap ahead.
    fn expire(&mut self) {
        let mut now = self.now();
        loop {
            let alarm = self.queue.next_expiration(now).min(now + u64::from(HALF_WRAP));
            Timer.set(u32::from(alarm as u16));
            // A comparator that the counter has passed would not match until the next wrap.
            now = self.now();
            if now < alarm {
                return;
            }
        }
    }
}

struct Driver(UnsafeCell<State>);

// SAFETY: the state is reached only through `with`.
unsafe impl Sync for Driver {}

impl Driver {
    fn with<R>(&self, use_state: impl FnOnce(&mut State) -> R) -> R {
        // SAFETY: interrupts are masked, and nothing that is passed here calls back into `with`.
        critical_section::with(|_| use_state(unsafe { &mut *self.0.get() }))
    }
}

impl embassy_time_driver::Driver for Driver {
    fn now(&self) -> u64 {
        self.with(State::now)
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        self.with(|state| {
            if state.queue.schedule_wake(at, waker) {
                state.expire();
            }
        });
    }
}

embassy_time_driver::time_driver_impl!(
    static DRIVER: Driver = Driver(UnsafeCell::new(State { now: 0, queue: Queue::new() }))
);

on_interrupt!(Alarm, || DRIVER.with(State::expire));

pub fn start() {
    Timer.set(HALF_WRAP.into());
    Timer::start();
    postlude_boards::enable(Interrupt::Alarm);
}
