//! One mailbox and one handler.
#![no_std]
#![no_main]

use cortex_m_rt::{entry, exception};
use postlude::{Dispatcher, Mailbox, bare_metal};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start};

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static DISPATCHER: Dispatcher = Dispatcher::new();

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.post(Sample::new(number)));
}

#[entry]
fn main() -> ! {
    _ = DISPATCHER.register(&SAMPLES, |sample: Sample| consume(sample.number()));
    start();
    loop {
        bare_metal::run(&DISPATCHER.runner(), cortex_m::asm::wfi);
    }
}
