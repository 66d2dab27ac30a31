//! A subscriber that must hear of a fault however much data waits for it. So its data has a second
//! mailbox, and the first is left to faults.

use postlude::{Address, Context, Handler, Shared};

use crate::registers::{Register, Registers};
use crate::sampler::Reading;
use crate::watchdog::{Name, Ping};

pub enum Data {
    Reading(Shared<Reading>),
    /// What the fault drill fills the mailbox with.
    Chatter,
}

pub enum Event {
    Data(Data),
    Fault(u16),
    Ping(Ping),
}

pub struct Safety {
    pub registers: &'static Registers,
    /// Its second mailbox.
    pub data: Address<Data>,
}

impl Handler<Event> for Safety {
    fn handle(&mut self, event: Event, _: &Context<Event>) {
        match event {
            Event::Data(Data::Reading(it)) => self.registers.set(Register::SafetySaw, it.place()),
            Event::Data(Data::Chatter) => {}
            Event::Fault(code) => {
                self.registers.set(Register::Fault, code);
                self.registers.set(Register::BacklogAtFault, self.data.figures().depth as u16);
            }
            Event::Ping(ping) => ping.answer(Name::Safety),
        }
    }
}
