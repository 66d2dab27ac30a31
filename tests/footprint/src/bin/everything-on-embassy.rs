//! `timer`, with a pooled buffer, an outcome, a hold, a removal, shutdown with a time limit, and
//! counters. Unlike postlude's it has no tracing, priorities, timing of waits or missed ticks.
#![no_std]
#![no_main]

#[cfg_attr(target_has_atomic = "32", path = "timer-embassy/driver.rs")]
#[cfg_attr(not(target_has_atomic = "32"), path = "../microbit_driver.rs")]
mod driver;

use core::hint::black_box;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_futures::select::{Either, select};
use embassy_sync::{
    blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel, signal::Signal,
};
use embassy_time::{Duration, Ticker, with_timeout};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

const TASKS: usize = 3;

type Packet = &'static mut u32;

struct Done {
    key: u64,
    packet: Packet,
}

enum Control {
    Hold,
    Resume,
    Remove,
}

static SAMPLES: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();
static FREE: Channel<CriticalSectionRawMutex, Packet, 1> = Channel::new();
static RESULTS: Channel<CriticalSectionRawMutex, Done, 1> = Channel::new();
static CONTROL: Signal<CriticalSectionRawMutex, Control> = Signal::new();
static STOP_SAMPLES: Signal<CriticalSectionRawMutex, ()> = Signal::new();
static STOP_TICKS: Signal<CriticalSectionRawMutex, ()> = Signal::new();
static STOPPED: Channel<CriticalSectionRawMutex, (), TASKS> = Channel::new();
static CLOSED: AtomicBool = AtomicBool::new(false);
static FIGURES: [AtomicU32; 4] = [const { AtomicU32::new(0) }; 4];
const ACCEPTED: usize = 0;
const REFUSED: usize = 1;
const HANDLED: usize = 2;
const PEAK: usize = 3;

/// Each figure has one writer.
fn count(figure: usize) {
    FIGURES[figure].store(FIGURES[figure].load(Relaxed) + 1, Relaxed);
}

#[exception]
fn SysTick() {
    produce(|number| {
        if !CLOSED.load(Relaxed) && SAMPLES.try_send(Sample::new(number)).is_ok() {
            count(ACCEPTED);
            FIGURES[PEAK].store(FIGURES[PEAK].load(Relaxed).max(SAMPLES.len() as u32), Relaxed);
        } else {
            count(REFUSED);
        }
    });
}

#[embassy_executor::task]
async fn samples() {
    while let Either::First(sample) = select(SAMPLES.receive(), STOP_SAMPLES.wait()).await {
        consume(sample.number());
        count(HANDLED);
    }
    _ = STOPPED.try_send(());
}

#[embassy_executor::task]
async fn ticks() {
    let mut ticker = Ticker::every(Duration::from_ticks(driver::TICKS_IN_10_MS));
    while let Either::First(()) = select(ticker.next(), STOP_TICKS.wait()).await {
        tick();
    }
    _ = STOPPED.try_send(());
}

#[embassy_executor::task]
async fn results() {
    let mut held = false;
    loop {
        let next = if held {
            Either::First(CONTROL.wait().await)
        } else {
            select(CONTROL.wait(), RESULTS.receive()).await
        };
        match next {
            Either::First(Control::Hold) => held = true,
            Either::First(Control::Resume) => held = false,
            Either::First(Control::Remove) => break,
            Either::Second(done) => {
                black_box(done.key);
                _ = FREE.try_send(done.packet);
            }
        }
    }
    while let Ok(done) = RESULTS.try_receive() {
        _ = FREE.try_send(done.packet);
    }
    _ = STOPPED.try_send(());
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    static mut BUFFER: u32 = 0;
    driver::start();
    spawner.spawn(samples().unwrap());
    spawner.spawn(ticks().unwrap());
    spawner.spawn(results().unwrap());
    let buffer = &raw mut BUFFER;
    // SAFETY: this runs once, and nothing else names the buffer.
    _ = FREE.try_send(unsafe { &mut *buffer });

    CONTROL.signal(Control::Hold);
    if let Ok(packet) = FREE.try_receive() {
        *packet = 1;
        _ = RESULTS.try_send(Done { key: 0, packet });
    }
    CONTROL.signal(Control::Resume);
    let figures = FIGURES.each_ref().map(|figure| figure.load(Relaxed));
    black_box((figures, RESULTS.len()));
    if black_box(false) {
        CLOSED.store(true, Relaxed);
        STOP_SAMPLES.signal(());
        STOP_TICKS.signal(());
        CONTROL.signal(Control::Remove);
        let all_stopped = async {
            for _ in 0..TASKS {
                STOPPED.receive().await;
            }
        };
        let limit = Duration::from_ticks(100 * driver::TICKS_IN_10_MS);
        black_box(with_timeout(limit, all_stopped).await.is_ok());
    }
    CONTROL.signal(Control::Remove);
    start();
}
