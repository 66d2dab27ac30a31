//! `timer`, where the tick stands for feeding a watchdog, and comes only while no handler has stalled.
#![no_std]
#![no_main]

use core::time::Duration;

use cortex_m_rt::{entry, exception};
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Mailbox};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static TICKS: Mailbox<(), 1> = Mailbox::new();
static DISPATCHER: Dispatcher<1> = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

on_interrupt!(Alarm, || CLOCK.on_alarm(&[&DISPATCHER]));

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.post(Sample::new(number)));
}

fn feed() {
    if DISPATCHER.stalled(Duration::from_secs(1)).next().is_none() {
        tick();
    }
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    let runner = DISPATCHER.runner();
    _ = runner.attach(&CLOCK);
    _ = runner.register(&SAMPLES, |sample: Sample| consume(sample.number()));
    _ = runner.register(&TICKS, |()| feed());
    _ = TICKS.address().every(Duration::from_millis(10), 0, drop);
    start();
    loop {
        bare_metal::run(&runner, CLOCK.idle(cortex_m::asm::wfi));
    }
}
