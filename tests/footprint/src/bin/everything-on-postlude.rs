//! `timer` with every feature of the core, and a use of pools, completions, hold, removal,
//! shutdown, figures and the trace hook.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use cortex_m_rt::{entry, exception};
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Done, Mailbox, Owned, Pool, Priority, Removal};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static TICKS: Mailbox<(), 1> = Mailbox::new();
static RESULTS: Mailbox<Done<Owned<u32>>, 1> = Mailbox::new();
static PACKETS: Pool<u32, 1> = Pool::new();
static DISPATCHER: Dispatcher<1> = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

on_interrupt!(Alarm, || CLOCK.on_alarm(&[&DISPATCHER]));

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.post(Sample::new(number)));
}

fn use_the_rest() -> Option<()> {
    let results = DISPATCHER.register_with(&RESULTS, Priority::Low, drop).ok()?;
    let hold = results.hold().ok()?;
    results.reserve(0, |done| done).ok()?.complete(PACKETS.take(1).ok()?);
    hold.resume();
    black_box(results.figures());
    if black_box(false) {
        DISPATCHER.request_shutdown(Duration::from_secs(1));
    }
    results.remove(Removal::Discard).ok()
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    postlude::trace::set_hook(|event| _ = black_box(event));
    let runner = DISPATCHER.runner();
    _ = runner.attach(&CLOCK);
    _ = runner.register(&SAMPLES, |sample: Sample| consume(sample.number()));
    _ = runner.register(&TICKS, |()| tick());
    _ = TICKS.address().every(Duration::from_millis(10), 0, drop);
    if use_the_rest().is_some() {
        start();
    }
    loop {
        bare_metal::run(&runner, CLOCK.idle(cortex_m::asm::wfi));
    }
}
