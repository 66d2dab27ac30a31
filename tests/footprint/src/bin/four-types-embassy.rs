//! Four channels and four tasks, of which the main task is one.
#![no_std]
#![no_main]

use cortex_m_rt::exception;
use embassy_executor::Spawner;
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, channel::Channel};
use postlude_footprint::{
    Button, CAPACITY, Command, Message, Motion, Sample, consume, produce, start,
};

static SAMPLES: Channel<CriticalSectionRawMutex, Sample, CAPACITY> = Channel::new();
static BUTTONS: Channel<CriticalSectionRawMutex, Button, CAPACITY> = Channel::new();
static MOTIONS: Channel<CriticalSectionRawMutex, Motion, CAPACITY> = Channel::new();
static COMMANDS: Channel<CriticalSectionRawMutex, Command, CAPACITY> = Channel::new();

#[exception]
fn SysTick() {
    produce(|number| match number % 4 {
        0 => _ = SAMPLES.try_send(Sample::new(number)),
        1 => _ = BUTTONS.try_send(Button::new(number)),
        2 => _ = MOTIONS.try_send(Motion::new(number)),
        _ => _ = COMMANDS.try_send(Command::new(number)),
    });
}

#[embassy_executor::task]
async fn buttons() {
    loop {
        consume(BUTTONS.receive().await.number());
    }
}

#[embassy_executor::task]
async fn motions() {
    loop {
        consume(MOTIONS.receive().await.number());
    }
}

#[embassy_executor::task]
async fn commands() {
    loop {
        consume(COMMANDS.receive().await.number());
    }
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    spawner.spawn(buttons().unwrap());
    spawner.spawn(motions().unwrap());
    spawner.spawn(commands().unwrap());
    start();
    loop {
        consume(SAMPLES.receive().await.number());
    }
}
