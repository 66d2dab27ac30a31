//! `one-type`, whose interrupt also puts off a timeout, as a serial receiver does at each byte.
//! The runner finds [`rearm`] by name. The program says how many other timers there are.

use core::cell::OnceCell;
use core::time::Duration;

use cortex_m_rt::{entry, exception};
use critical_section::Mutex;
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Mailbox, Race};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};
use semihosting::process::exit;

use crate::OTHER_TIMERS;

/// Longer than the time between interrupts.
const SILENCE: Duration = Duration::from_millis(5);
/// The timeout falls before, between and after these.
const PERIODS: [Duration; 3] =
    [Duration::from_millis(7), Duration::from_millis(9), Duration::from_millis(11)];

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static TICKS: Mailbox<(), 1> = Mailbox::new();
static DISPATCHER: Dispatcher<{ 1 + OTHER_TIMERS }> = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);
static TIMEOUT: Mutex<OnceCell<postlude::Timer>> = Mutex::new(OnceCell::new());

on_interrupt!(Alarm, || CLOCK.on_alarm(&[&DISPATCHER]));

/// Returns whether it was in time.
#[inline(never)]
#[unsafe(no_mangle)]
fn rearm(timeout: &postlude::Timer) -> bool {
    timeout.reset(SILENCE) == Race::Won
}

#[exception]
fn SysTick() {
    let timeout = critical_section::with(|cs| TIMEOUT.borrow(cs).get().cloned());
    if !timeout.is_some_and(|timeout| rearm(&timeout)) {
        exit(1);
    }
    produce(|number| _ = SAMPLES.post(Sample::new(number)));
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    let runner = DISPATCHER.runner();
    _ = runner.attach(&CLOCK);
    _ = runner.register(&SAMPLES, |sample: Sample| consume(sample.number()));
    _ = runner.register(&TICKS, |()| tick());
    for &period in &PERIODS[..OTHER_TIMERS] {
        _ = TICKS.address().every(period, 0, drop);
    }
    if let Ok(timeout) = TICKS.address().after(SILENCE, 0, drop) {
        critical_section::with(|cs| _ = TIMEOUT.borrow(cs).set(timeout));
    }
    start();
    loop {
        bare_metal::run(&runner, CLOCK.idle(cortex_m::asm::wfi));
    }
}
