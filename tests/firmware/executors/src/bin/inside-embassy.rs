//! A dispatcher as embassy's main task, on embassy's clock.
#![no_std]
#![no_main]

#[allow(dead_code)]
#[path = "../../../../footprint/src/bin/timer-embassy/driver.rs"]
mod driver;

use embassy_executor::Spawner;
use embassy_time::Timer;
use postlude::{Instant, Platform};
use postlude_boards::{Interrupt, enable, on_interrupt};
use postlude_executors::{DISPATCHER, ask, finish, on_sample};

/// The driver counts at 25 MHz.
const NANOS_A_TICK: u64 = 40;

on_interrupt!(NoiseLow, || on_sample());

#[embassy_executor::task]
async fn asker() {
    ask().await;
}

struct EmbassyClock;

impl Platform for EmbassyClock {
    fn now(&self) -> Instant {
        Instant::from_nanos(embassy_time::Instant::now().as_ticks() * NANOS_A_TICK)
    }

    fn resolution_nanos(&self) -> u32 {
        NANOS_A_TICK as u32
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    driver::start();
    enable(Interrupt::NoiseLow);
    DISPATCHER.attach(&EmbassyClock).unwrap();
    spawner.spawn(asker().unwrap());

    let ticks = |wait: core::time::Duration| (wait.as_nanos() as u64).div_ceil(NANOS_A_TICK);
    DISPATCHER.runner().run(|wait| Timer::after_ticks(ticks(wait))).await;
    finish("embassy");
}
