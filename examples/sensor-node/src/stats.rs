//! A subscriber that counts the readings.

use postlude::{Context, Handler, Shared};

use crate::registers::{Register, Registers};
use crate::sampler::Reading;
use crate::watchdog::{Name, Ping};

pub enum Event {
    Reading(Shared<Reading>),
    /// Has it stop answering pings, to show that the watchdog notices.
    Wedge,
    Ping(Ping),
}

pub struct Stats {
    registers: &'static Registers,
    is_wedged: bool,
}

impl Stats {
    pub fn new(registers: &'static Registers) -> Self {
        Self { registers, is_wedged: false }
    }
}

impl Handler<Event> for Stats {
    fn handle(&mut self, event: Event, _: &Context<Event>) {
        match event {
            Event::Reading(reading) => {
                self.registers.set(Register::StatsSaw, reading.place());
                self.registers.count(Register::StatsCount);
            }
            Event::Wedge => self.is_wedged = true,
            Event::Ping(_) if self.is_wedged => {}
            Event::Ping(ping) => ping.answer(Name::Stats),
        }
    }
}
