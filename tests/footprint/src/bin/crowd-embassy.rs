//! 64 tasks with a `Ticker` each, at the periods of postlude's crowd. The messages have one task.
#![no_std]
#![no_main]

#[path = "timer-embassy/driver.rs"]
mod driver;

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel};
use embassy_time::{Duration, Ticker};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

const CROWD: usize = 64;
const TICKS_IN_3_US: u64 = driver::TICKS_IN_10_MS * 3 / 10_000;

static SAMPLES: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.try_send(Sample::new(number)));
}

#[embassy_executor::task(pool_size = CROWD)]
async fn ticks(number: u32) {
    let period = 2 * driver::TICKS_IN_10_MS + TICKS_IN_3_US * u64::from(number);
    let mut ticker = Ticker::every(Duration::from_ticks(period));
    loop {
        ticker.next().await;
        tick();
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    driver::start();
    for number in 0..CROWD as u32 {
        spawner.spawn(ticks(number).unwrap());
    }
    start();
    loop {
        consume(SAMPLES.receive().await.number());
    }
}
