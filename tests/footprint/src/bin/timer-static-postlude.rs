//! `timer`, with a static timer that the alarm keeps.
#![no_std]
#![no_main]

use core::time::Duration;

use cortex_m_rt::{entry, exception};
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Mailbox, StaticTimer};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static TICKS: Mailbox<(), 1> = Mailbox::new();
static TICKER: StaticTimer<Clock<Timer>> = StaticTimer::with_alarm(&CLOCK, &TICKS, |_| ());
static DISPATCHER: Dispatcher = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

on_interrupt!(Alarm, || CLOCK.on_alarm_with_timers(&[&TICKER], &[]));

#[exception]
fn SysTick() {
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
    _ = TICKER.every(Duration::from_millis(10));
    start();
    loop {
        bare_metal::run(&runner, cortex_m::asm::wfi);
    }
}
