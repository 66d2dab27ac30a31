//! One channel, read by the main task, which spares embassy a second one.
#![no_std]
#![no_main]

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start};

static SAMPLES: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.try_send(Sample::new(number)));
}

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    start();
    loop {
        consume(SAMPLES.receive().await.number());
    }
}
