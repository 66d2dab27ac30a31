//! `timer`, and on every tick a request with a pooled buffer, whose reply has a timeout.
#![no_std]
#![no_main]

#[cfg_attr(target_has_atomic = "32", path = "timer-embassy/driver.rs")]
#[cfg_attr(not(target_has_atomic = "32"), path = "../microbit_driver.rs")]
mod driver;

use core::hint::black_box;

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::{
    blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel, signal::Signal,
};
use embassy_time::{Duration, Ticker, with_timeout};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

type Packet = &'static mut [u32; 4];

static SAMPLES: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();
static FREE: Channel<CriticalSectionRawMutex, Packet, 2> = Channel::new();
static REQUESTS: Channel<CriticalSectionRawMutex, Packet, 2> = Channel::new();
static REPLY: Signal<CriticalSectionRawMutex, Packet> = Signal::new();

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.try_send(Sample::new(number)));
}

#[embassy_executor::task]
async fn server() {
    loop {
        let packet = REQUESTS.receive().await;
        packet[0] += 1;
        REPLY.signal(packet);
    }
}

#[embassy_executor::task]
async fn client() {
    let mut ticker = Ticker::every(Duration::from_ticks(driver::TICKS_IN_10_MS));
    loop {
        ticker.next().await;
        let Ok(packet) = FREE.try_receive() else { continue };
        *packet = [1; 4];
        _ = REQUESTS.try_send(packet);
        match with_timeout(Duration::from_ticks(driver::TICKS_IN_10_MS / 2), REPLY.wait()).await {
            Ok(packet) => {
                black_box(packet[0]);
                tick();
                _ = FREE.try_send(packet);
            }
            Err(_) => _ = black_box(0),
        }
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    static mut BUFFERS: [[u32; 4]; 2] = [[0; 4]; 2];
    driver::start();
    let buffers = &raw mut BUFFERS;
    // SAFETY: this runs once, and nothing else names the buffers.
    for buffer in unsafe { &mut *buffers } {
        _ = FREE.try_send(buffer);
    }
    spawner.spawn(server().unwrap());
    spawner.spawn(client().unwrap());
    start();
    loop {
        consume(SAMPLES.receive().await.number());
    }
}
