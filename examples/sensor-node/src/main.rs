//! Wires the handlers to each other and to the board.
//!
//! ```text
//! UART --frame--> Modbus --command--> Sequencer --request--> Device
//!                   ^--------------.
//! SHT4x --> sampler --reading--> Stats, Safety <--fault-- SWI0
//! ```
#![no_std]
#![no_main]

#[allow(unsafe_code)]
mod board;

use core::mem::MaybeUninit;

use cortex_m::{asm::wfi, peripheral::NVIC};
use cortex_m_rt::entry;
use nrf51_pac::{Interrupt, interrupt};
use postlude::bare_metal::{self, Clock};
use postlude::{
    AdaptedAddress, Dispatcher, Futures, Mailbox, Options, Pool, Priority, Published, Shared,
    StaticTimer, WhenFull, by_ref,
};
use sensor_node::device::Device;
use sensor_node::framing::Receiver;
use sensor_node::modbus::{self, Modbus};
use sensor_node::registers::{Register, Registers};
use sensor_node::safety::{self, Safety};
use sensor_node::sampler::{self, Reading, Readings};
use sensor_node::sequencer::{self, Command, Sequencer};
use sensor_node::stats::{self, Stats};
use sensor_node::watchdog::{self, Ping, Watchdog};

use board::{Board, Power, Timer0, uart};

type Alarm = Clock<Timer0>;
type News = Published<Shared<Reading>>;

/// It has room for two second mailboxes and one request.
static DISPATCHER: Dispatcher<3> = Dispatcher::new();
static CLOCK: Alarm = Clock::new(Timer0);

static MODBUS: Mailbox<modbus::Event, 8> = Mailbox::new();
static STATS: Mailbox<stats::Event, 4> = Mailbox::new();
static SAFETY: Mailbox<safety::Event, 2> = Mailbox::new();
static SAFETY_DATA: Mailbox<safety::Data, 4> = Mailbox::new();
static SEQUENCER: Mailbox<sequencer::Event, 2> = Mailbox::new();
static COMMANDS: Mailbox<Command, 2> = Mailbox::new();
static DEVICE: Mailbox<Command, 1> = Mailbox::new();
static WATCHDOG: Mailbox<watchdog::Event, 8> = Mailbox::new();
static FUTURES: Futures<1, 160> = Futures::new();

static GAP: StaticTimer<Alarm> = StaticTimer::with_alarm(&CLOCK, &MODBUS, |_| modbus::Event::Gap);
static WAIT: StaticTimer<Alarm> =
    StaticTimer::with_alarm(&CLOCK, &SEQUENCER, |_| sequencer::Event::Ready);
static ROUND: StaticTimer<Alarm> =
    StaticTimer::with_alarm(&CLOCK, &WATCHDOG, |_| watchdog::Event::Due);

static READINGS: Pool<Reading, 3> = Pool::new();
static TOPIC: Readings = Readings::new();
static RECEIVER: Receiver<Alarm> = Receiver::new(&GAP);
static REGISTERS: Registers = Registers::new();

#[entry]
fn main() -> ! {
    // A handler of more than two words lives in one of these, which `entry` makes safe to borrow.
    static mut MODBUS_STATE: MaybeUninit<Modbus<Port, Alarm>> = MaybeUninit::uninit();
    static mut SEQUENCER_STATE: MaybeUninit<Sequencer<Power, Alarm>> = MaybeUninit::uninit();
    static mut DEVICE_STATE: MaybeUninit<Device> = MaybeUninit::uninit();

    let Board { bus, power, dog, wedged } = board::start();
    let registers = &REGISTERS;
    registers.set(Register::Wedged, wedged.into());
    CLOCK.start();
    let runner = DISPATCHER.runner();
    must(runner.attach(&CLOCK));

    let modbus =
        Modbus { port: Port, receiver: &RECEIVER, registers, sequencer: COMMANDS.address() };
    let modbus = MODBUS_STATE.write(modbus);
    must(runner.register_with(&MODBUS, "modbus", by_ref(modbus)));
    must(runner.register_with(&STATS, "stats", Stats::new(registers)));

    let safety = Safety { registers, data: SAFETY_DATA.address() };
    let urgent = Options::new().name("safety").priority(Priority::High);
    let safety = must(runner.register_with(&SAFETY, urgent, safety));
    must(safety.add_mailbox(&SAFETY_DATA, safety::Event::Data));

    must(runner.register_from(&SEQUENCER, "sequencer", |me| {
        let commands = must(me.add_mailbox(&COMMANDS, sequencer::Event::Command));
        let sequencer = Sequencer::new(power, &WAIT, commands, DEVICE.address());
        by_ref(SEQUENCER_STATE.write(sequencer))
    }));
    let device = DEVICE_STATE.write(Device::new(registers));
    must(runner.register_with(&DEVICE, "device", by_ref(device)));

    let last = Options::new().name("watchdog").priority(Priority::Low);
    must(runner.register_with(&WATCHDOG, last, Watchdog::new(dog, ping_all, registers)));
    must(ROUND.every(watchdog::PERIOD));

    subscribe(MODBUS.address().adapt(|it: News| modbus::Event::Reading(it.value)));
    subscribe(STATS.address().adapt(|it: News| stats::Event::Reading(it.value)));
    subscribe(SAFETY_DATA.address().adapt(|it: News| safety::Data::Reading(it.value)));

    let spawner = must(runner.spawner(&FUTURES, Priority::Normal));
    let (delay, ping) = (must(spawner.delay()), Ping(WATCHDOG.address()));
    let sampler = sampler::sample(bus, delay, &CLOCK, READINGS.handle(), &TOPIC, ping);
    // It never ends, but every future has somewhere to say so.
    let ended = must(WATCHDOG.address().reserve(0, |_| watchdog::Event::Due));
    must(spawner.spawn(sampler, ended));

    board::unmask_interrupts();
    loop {
        bare_metal::run(&runner, CLOCK.idle(wfi));
    }
}

fn subscribe(to: AdaptedAddress<News>) {
    must(TOPIC.subscribe(to, WhenFull::Miss));
}

/// `unwrap`, less the code that formats an error: the node has nowhere to print one.
fn must<T, E>(result: Result<T, E>) -> T {
    match result {
        Ok(value) => value,
        Err(_) => panic!(),
    }
}

/// The watchdog runs last, so a mailbox that refuses is one whose handler takes nothing.
fn ping_all(ping: Ping) {
    let _ = MODBUS.post(modbus::Event::Ping(ping.clone()));
    let _ = STATS.post(stats::Event::Ping(ping.clone()));
    let _ = SEQUENCER.post(sequencer::Event::Ping(ping.clone()));
    let _ = SAFETY.post(safety::Event::Ping(ping));
}

/// The UART, and two registers that start drills.
struct Port;

impl modbus::Port for Port {
    fn send(&mut self, byte: u8) {
        uart::send(byte);
    }

    fn write(&mut self, register: u16, _: u16) -> bool {
        match register {
            0x11 => NVIC::pend(Interrupt::SWI0),
            0x12 => _ = STATS.post(stats::Event::Wedge),
            _ => return false,
        }
        true
    }
}

#[interrupt]
fn UART0() {
    if let Some(byte) = uart::on_interrupt() {
        RECEIVER.on_byte(byte);
    }
}

#[interrupt]
fn TIMER0() {
    CLOCK.on_alarm_with_timers(&[&GAP, &WAIT, &ROUND], &[&DISPATCHER]);
}

/// The fault drill: fills every slot for the safety handler's data, and then has a fault.
#[interrupt]
fn SWI0() {
    while SAFETY_DATA.post(safety::Data::Chatter).is_ok() {}
    REGISTERS.count(Register::Refused);
    // Beside one ping, only faults fill this mailbox. So one that is refused follows one that is heard.
    let _ = SAFETY.post(safety::Event::Fault(0x40));
}
