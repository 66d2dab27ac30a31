//! The values that handlers report, and that a Modbus master reads.

use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// In the order of their Modbus addresses, from 0.
#[derive(Clone, Copy)]
pub enum Register {
    Sequence,
    Temperature,
    Humidity,
    /// Where in memory each subscriber found the latest reading.
    ModbusSaw,
    StatsSaw,
    SafetySaw,
    StatsCount,
    Fault,
    /// How much data was still queued when the fault was handled.
    BacklogAtFault,
    Refused,
    Feeds,
    Commands,
    /// The handlers that the watchdog named when it last reset the node.
    Wedged,
}

pub const COUNT: usize = Register::Wedged as usize + 1;

#[derive(Default)]
pub struct Registers([AtomicU16; COUNT]);

impl Registers {
    pub const fn new() -> Self {
        Self([const { AtomicU16::new(0) }; COUNT])
    }

    pub fn at(&self, address: usize) -> Option<u16> {
        Some(self.0.get(address)?.load(Relaxed))
    }

    pub fn get(&self, register: Register) -> u16 {
        self.0[register as usize].load(Relaxed)
    }

    pub fn set(&self, register: Register, value: u16) {
        self.0[register as usize].store(value, Relaxed);
    }

    /// Each register has one writer, so this need not be one step.
    pub fn count(&self, register: Register) {
        self.set(register, self.get(register).wrapping_add(1));
    }
}
