//! Arm's MPS2 with the AN385 image: a Cortex-M3 at 25 MHz.

use crate::{Interrupt, Noise, Register};

pub(crate) const fn number(line: Interrupt) -> usize {
    match line {
        Interrupt::NoiseLow => 8,
        Interrupt::NoiseHigh => 9,
        Interrupt::Alarm => 10,
        Interrupt::Software => 31,
    }
}

const CONTROL: usize = 0x0;
const VALUE: usize = 0x4;
const RELOAD: usize = 0x8;
const CLEAR: usize = 0xC;
const RUN_AND_INTERRUPT: u32 = 0b1001;

impl Noise {
    fn timer(self) -> Register {
        // SAFETY: these are the two CMSDK timers.
        unsafe { Register::new(0x4000_0000 + 0x1000 * self as usize) }
    }

    /// Interrupts once, about `nanoseconds` from now.
    pub fn start(self, nanoseconds: u32) {
        self.timer().at(RELOAD).write(u32::MAX);
        self.timer().at(VALUE).write(nanoseconds / 40 + 1);
        self.timer().at(CONTROL).write(RUN_AND_INTERRUPT);
    }

    /// Stops the timer and lowers its line. Its handler must call this.
    pub fn stop(self) {
        self.timer().at(CONTROL).write(0);
        self.timer().at(CLEAR).write(1);
    }
}
