//! `rearm`, with static timers that the alarm keeps.
//! The runner finds [`rearm`] by name. The program says how many other timers there are.

use core::time::Duration;

use cortex_m_rt::{entry, exception};
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Mailbox, Rearm, StaticTimer};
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
static DISPATCHER: Dispatcher = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);
static TIMEOUT: StaticTimer<Clock<Timer>> = StaticTimer::with_alarm(&CLOCK, &TICKS, |_| ());
static OTHERS: [StaticTimer<Clock<Timer>>; OTHER_TIMERS] =
    [const { StaticTimer::with_alarm(&CLOCK, &TICKS, |_| ()) }; OTHER_TIMERS];
static ALL: [&StaticTimer<Clock<Timer>>; 1 + OTHER_TIMERS] = {
    let (mut all, mut index) = ([&TIMEOUT; _], 0);
    while index < OTHERS.len() {
        all[index] = &OTHERS[index];
        index += 1;
    }
    all
};

on_interrupt!(Alarm, || CLOCK.on_alarm_with_timers(&ALL, &[]));

/// Returns whether it was in time.
#[inline(never)]
#[unsafe(no_mangle)]
fn rearm() -> bool {
    !TIMEOUT.after(SILENCE).is_ok_and(Rearm::had_passed)
}

#[exception]
fn SysTick() {
    if !TIMEOUT.is_pending() || !rearm() {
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
    _ = runner.register(&SAMPLES, |sample: Sample| consume(sample.number()));
    _ = runner.register(&TICKS, |()| tick());
    for (timer, period) in OTHERS.iter().zip(PERIODS) {
        _ = timer.every(period);
    }
    _ = TIMEOUT.after(SILENCE);
    start();
    loop {
        bare_metal::run(&runner, cortex_m::asm::wfi);
    }
}
