//! `timer-embassy`, with the micro:bit's time driver.
#![no_std]
#![no_main]

#[path = "../microbit_driver.rs"]
mod driver;

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel};
use embassy_time::{Duration, Ticker};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

static SAMPLES: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.try_send(Sample::new(number)));
}

#[embassy_executor::task]
async fn ticks() {
    let mut ticker = Ticker::every(Duration::from_ticks(driver::TICKS_IN_10_MS));
    loop {
        ticker.next().await;
        tick();
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    driver::start();
    spawner.spawn(ticks().unwrap());
    start();
    loop {
        consume(SAMPLES.receive().await.number());
    }
}
