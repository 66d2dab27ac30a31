//! Arm's MPS2 with the AN385 image: a Cortex-M3 at 25 MHz.

use postlude::bare_metal::{Alarm, Counter};

use crate::{Interrupt, Noise, Register, Timer};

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

// SAFETY: this is the dual timer. Its halves count down: one is the counter, one the alarm.
const DUAL_TIMER: Register = unsafe { Register::new(0x4000_2000) };
const COUNT: Register = DUAL_TIMER.at(0x04);
const COUNT_CONTROL: Register = DUAL_TIMER.at(0x08);
const ALARM: Register = DUAL_TIMER.at(0x20);
const ALARM_CONTROL: Register = DUAL_TIMER.at(0x28);
const ALARM_CLEAR: Register = DUAL_TIMER.at(0x2C);
const RUN_32_BITS: u32 = 0x82;
const RELOAD_AND_INTERRUPT: u32 = 0x60;

impl Timer {
    /// Starts the counter.
    #[inline]
    pub fn start() {
        COUNT_CONTROL.write(RUN_32_BITS);
        ALARM.write(u32::MAX);
        ALARM_CONTROL.write(RUN_32_BITS | RELOAD_AND_INTERRUPT);
    }
}

impl Counter for Timer {
    const HERTZ: u32 = 25_000_000;
    const BITS: u32 = 32;

    #[inline]
    fn count(&self) -> u32 {
        !COUNT.read()
    }
}

impl Alarm for Timer {
    #[inline]
    fn set(&self, count: u32) {
        ALARM_CLEAR.write(1);
        ALARM.write(count.wrapping_sub(self.count()));
    }
}
