//! 64 handlers at three priorities, each with a timer: does that keep interrupts masked longer?

use core::num::NonZeroU8;
use core::time::Duration;

use cortex_m_rt::{entry, exception};
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Mailbox, Priority};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

const CROWD: usize = 64;

/// `None` is a tick.
static EVENTS: [Mailbox<Option<Sample>, CAPACITY>; CROWD] = [const { Mailbox::new() }; CROWD];
static DISPATCHER: Dispatcher<CROWD> = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

on_interrupt!(Alarm, || CLOCK.on_alarm(&[&DISPATCHER]));

#[exception]
fn SysTick() {
    produce(|number| _ = EVENTS[number as usize / 2 % CROWD].post(Some(Sample::new(number))));
}

fn handle(event: Option<Sample>) {
    event.map_or_else(tick, |sample| consume(sample.number()));
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    let runner = DISPATCHER.runner();
    _ = runner.attach(&CLOCK);
    // Each gets two messages of a burst, so its first turn ends with it going back in line.
    runner.set_turn(NonZeroU8::MIN);
    let priorities = [Priority::High, Priority::Normal, Priority::Low].into_iter().cycle();
    for ((mailbox, priority), number) in EVENTS.iter().zip(priorities).zip(0..CROWD as u32) {
        _ = runner.register_with(mailbox, priority, handle);
        // Each a little longer, so that each tick sinks through the whole heap.
        let period = Duration::new(0, 20_000_000 + 3_000 * number);
        _ = mailbox.address().every(period, 0, |_| None);
    }
    start();
    loop {
        bare_metal::run(&runner, CLOCK.idle(cortex_m::asm::wfi));
    }
}
