//! An embassy time driver for the board's dual timer: one half counts and the other is the alarm.
//!
//! Its tick is the hardware's, so that embassy pays for no conversion.

use core::cell::UnsafeCell;
use core::task::Waker;

use embassy_time_queue_utils::Queue;
use postlude_boards::{Interrupt, Register, on_interrupt};

pub const TICKS_IN_10_MS: u64 = 250_000;

// SAFETY: these are the dual timer's registers.
const REGISTERS: [Register; 5] = unsafe {
    [
        Register::new(0x4000_2004),
        Register::new(0x4000_2008),
        Register::new(0x4000_2020),
        Register::new(0x4000_2028),
        Register::new(0x4000_202C),
    ]
};
const COUNT: Register = REGISTERS[0];
const COUNT_CONTROL: Register = REGISTERS[1];
const ALARM: Register = REGISTERS[2];
const ALARM_CONTROL: Register = REGISTERS[3];
const ALARM_CLEAR: Register = REGISTERS[4];

struct State {
    now: u64,
    queue: Queue,
}

impl State {
    fn now(&mut self) -> u64 {
        self.now += u64::from((!COUNT.read()).wrapping_sub(self.now as u32));
        self.now
    }

    /// Wakes what is due, and sets the alarm for the rest, at most half a wrap ahead.
    fn expire(&mut self) {
        let now = self.now();
        let wait = self.queue.next_expiration(now) - now;
        ALARM_CLEAR.write(1);
        ALARM.write(wait.min(1 << 31) as u32);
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
    COUNT_CONTROL.write(0x82);
    ALARM.write(1 << 31);
    ALARM_CONTROL.write(0xE2);
    postlude_boards::enable(Interrupt::Alarm);
}
