//! The whole node on a simulator, wired as in `main.rs` and with its capacities.

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;
use std::sync::mpsc::Sender;

use crate::device::Device;
use crate::framing::Receiver;
use crate::modbus::{self, Modbus};
use crate::registers::{Register, Registers};
use crate::safety::{self, Safety};
use crate::sampler::{self, Reading, Readings};
use crate::sequencer::{self, Command, Sequencer};
use crate::stats::{self, Stats};
use crate::watchdog::{self, Name, Ping, Watchdog};
use postlude::{
    Address, DispatcherClock, Hold, Mailbox, Options, PoolHandle, Priority, Published,
    Registration, Shared, Sim, StaticTimer, WhenFull,
};

use super::sampler::{Condition, Sht4x};
use super::sequencer::Power;
use super::watchdog::Diary;
use super::{Log, leak};

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type News = Published<Shared<Reading>>;

pub const FAULT: u16 = 0x40;

pub struct Node {
    pub receiver: &'static Receiver<DispatcherClock>,
    pub registers: &'static Registers,
    pub readings: PoolHandle<Reading>,
    pub drill: Drill,
    pub power: Rc<Cell<bool>>,
    sensor: Rc<Cell<Condition>>,
    diary: Log<Option<u8>>,
    modbus: Registration<modbus::Event>,
    stats: Registration<stats::Event>,
    sequencer: Registration<sequencer::Event>,
    safety: Registration<safety::Event>,
}

impl Node {
    /// What it sends goes to `line`.
    pub fn start(sim: &Sim, line: Sender<u8>) -> Outcome<Self> {
        let registers = leak(Registers::new());
        let (power, sensor, diary) = (Rc::default(), Rc::default(), Log::default());
        let stats = sim.register_with(4, "stats", Stats::new(registers))?;

        let data = leak(Mailbox::<safety::Data, 4>::new());
        let urgent = Options::new().name("safety").priority(Priority::High);
        let safety = sim.register_with(2, urgent, Safety { registers, data: data.address() })?;
        safety.add_mailbox(data, safety::Event::Data)?;
        let drill = Drill { registers, data: data.address(), safety: safety.address() };

        let (events, commands) = (leak(Mailbox::<_, 8>::new()), leak(Mailbox::<Command, 2>::new()));
        let receiver = leak(Receiver::new(leak(StaticTimer::new(events, |_| modbus::Event::Gap))));
        let port = Port { line, stats: stats.address() };
        let modbus = Modbus { port, receiver, registers, sequencer: commands.address() };
        let modbus = sim.register_with(events, "modbus", modbus)?;

        let device = sim.register_with(1, "device", Device::new(registers))?.address();
        let events = leak(Mailbox::<_, 2>::new());
        let wait = leak(StaticTimer::new(events, |_| sequencer::Event::Ready));
        let sequencer = sim.try_register_from(events, "sequencer", |me| {
            let commands = me.add_mailbox(commands, sequencer::Event::Command)?;
            Outcome::Ok(Sequencer::new(Power(Rc::clone(&power)), wait, commands, device))
        })?;

        let watched = (modbus.address(), stats.address(), sequencer.address(), safety.address());
        let ping_all = move |ping: Ping| {
            let _ = watched.0.post(modbus::Event::Ping(ping.clone()));
            let _ = watched.1.post(stats::Event::Ping(ping.clone()));
            let _ = watched.2.post(sequencer::Event::Ping(ping.clone()));
            let _ = watched.3.post(safety::Event::Ping(ping));
        };
        let dog = leak(Mailbox::<_, 8>::new());
        let last = Options::new().name("watchdog").priority(Priority::Low);
        sim.register_with(dog, last, Watchdog::new(Diary(diary.clone()), ping_all, registers))?;
        leak(StaticTimer::new(dog, |_| watchdog::Event::Due)).every(watchdog::PERIOD)?;

        let (topic, readings) = (leak(Readings::new()), postlude::pool(3)?);
        for to in [
            modbus.address().adapt(|it: News| modbus::Event::Reading(it.value)),
            stats.address().adapt(|it: News| stats::Event::Reading(it.value)),
            data.address().adapt(|it: News| safety::Data::Reading(it.value)),
        ] {
            topic.subscribe(to, WhenFull::Miss)?;
        }

        let spawner = sim.spawner::<1024>(1, "sampler")?;
        let (bus, delay, clock) = (Sht4x(Rc::clone(&sensor)), spawner.delay()?, leak(sim.clock()));
        let ping = Ping(dog.address());
        let sampler = sampler::sample(bus, delay, clock, readings.clone(), topic, ping);
        let ended = dog.address().reserve(0, |_| watchdog::Event::Due)?;
        spawner.spawn(sampler, ended).or(Err("no room for the sampler"))?;

        Ok(Self {
            receiver,
            registers,
            readings,
            drill,
            power,
            sensor,
            diary,
            modbus,
            stats,
            sequencer,
            safety,
        })
    }

    /// Has it do nothing more, for as long as the result is kept.
    pub fn wedge(&self, name: Name) -> Outcome<Option<Hold>> {
        Ok(Some(match name {
            Name::Modbus => self.modbus.hold()?,
            Name::Stats => self.stats.hold()?,
            Name::Sequencer => self.sequencer.hold()?,
            Name::Safety => self.safety.hold()?,
            Name::Sampler => {
                self.sensor.set(Condition::Stuck);
                return Ok(None);
            }
        }))
    }

    /// Whom the dog first bit for. A real node would have been reset then.
    pub fn bite(&self) -> Option<u8> {
        self.diary.borrow().iter().find_map(|&entry| entry)
    }
}

/// The fault drill's interrupt.
#[derive(Clone)]
pub struct Drill {
    registers: &'static Registers,
    data: Address<safety::Data>,
    safety: Address<safety::Event>,
}

impl Drill {
    pub fn run(&self) {
        while self.data.post(safety::Data::Chatter).is_ok() {}
        self.registers.count(Register::Refused);
        let _ = self.safety.post(safety::Event::Fault(FAULT));
    }
}

/// The UART, and the register that wedges `stats`.
struct Port {
    line: Sender<u8>,
    stats: Address<stats::Event>,
}

impl modbus::Port for Port {
    fn send(&mut self, byte: u8) {
        // The master may have gone.
        let _ = self.line.send(byte);
    }

    fn write(&mut self, register: u16, _: u16) -> bool {
        register == 0x12 && self.stats.post(stats::Event::Wedge).is_ok()
    }
}
