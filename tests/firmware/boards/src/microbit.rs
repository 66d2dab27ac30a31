//! The BBC micro:bit: an nRF51, whose Cortex-M0 has no compare-and-swap, with 16 KiB of RAM.

use postlude::bare_metal::{Alarm, Counter};

use crate::{Interrupt, Noise, Register, Timer};

pub(crate) const fn number(line: Interrupt) -> usize {
    match line {
        Interrupt::Alarm => 8,
        Interrupt::NoiseLow => 9,
        Interrupt::NoiseHigh => 10,
        Interrupt::Software => 20,
    }
}

const START: usize = 0x000;
const STOP: usize = 0x004;
const CLEAR: usize = 0x00C;
const CAPTURE: usize = 0x040;
const MATCHED: usize = 0x140;
const ENABLE_INTERRUPTS: usize = 0x304;
const PRESCALER: usize = 0x510;
const COMPARE: usize = 0x540;
const ON_MATCH: u32 = 1 << 16;

impl Noise {
    fn timer(self) -> Register {
        // SAFETY: these are TIMER1 and TIMER2.
        unsafe { Register::new(0x4000_9000 + 0x1000 * self as usize) }
    }

    /// Interrupts once, about `nanoseconds` from now, which must be under 4 ms.
    pub fn start(self, nanoseconds: u32) {
        self.timer().at(PRESCALER).write(0);
        self.timer().at(CLEAR).write(1);
        self.timer().at(COMPARE).write(nanoseconds / 64 + 1);
        self.timer().at(ENABLE_INTERRUPTS).write(ON_MATCH);
        self.timer().at(START).write(1);
    }

    /// Stops the timer and lowers its line. Its handler must call this.
    pub fn stop(self) {
        self.timer().at(STOP).write(1);
        self.timer().at(MATCHED).write(0);
    }
}

// SAFETY: this is TIMER0, which comes out of reset with 16 bits.
const TIMER0: Register = unsafe { Register::new(0x4000_8000) };

impl Timer {
    /// Starts the counter.
    pub fn start() {
        TIMER0.at(PRESCALER).write(4);
        TIMER0.at(ENABLE_INTERRUPTS).write(ON_MATCH);
        TIMER0.at(START).write(1);
    }
}

impl Counter for Timer {
    const HERTZ: u32 = 1_000_000;
    const BITS: u32 = 16;

    fn count(&self) -> u32 {
        // The count can only be read by copying it to a comparator: here, the second.
        TIMER0.at(CAPTURE + 4).write(1);
        TIMER0.at(COMPARE + 4).read()
    }
}

impl Alarm for Timer {
    fn set(&self, count: u32) {
        TIMER0.at(COMPARE).write(count);
        TIMER0.at(MATCHED).write(0);
    }
}
