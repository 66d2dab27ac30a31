//! The floor: a bare queue in a critical section, and a loop that knows its one consumer.
#![no_std]
#![no_main]

use core::cell::RefCell;

use cortex_m_rt::{entry, exception};
use critical_section::Mutex;
use heapless::Deque;
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start};

static SAMPLES: Mutex<RefCell<Deque<Sample, CAPACITY>>> = Mutex::new(RefCell::new(Deque::new()));

#[exception]
fn SysTick() {
    produce(|number| {
        let _ =
            critical_section::with(|cs| SAMPLES.borrow_ref_mut(cs).push_back(Sample::new(number)));
    });
}

#[entry]
fn main() -> ! {
    start();
    loop {
        let sample = critical_section::with(|cs| {
            let sample = SAMPLES.borrow_ref_mut(cs).pop_front();
            if sample.is_none() {
                cortex_m::asm::wfi();
            }
            sample
        });
        if let Some(sample) = sample {
            consume(sample.number());
        }
    }
}
