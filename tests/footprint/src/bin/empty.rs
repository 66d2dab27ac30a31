//! The baseline for sizes: the interrupt consumes its own messages, and nothing is queued.
#![no_std]
#![no_main]

use cortex_m_rt::{entry, exception};
use postlude_footprint::{consume, produce, start};

#[exception]
fn SysTick() {
    produce(consume);
}

#[entry]
fn main() -> ! {
    start();
    loop {
        cortex_m::asm::wfi();
    }
}
