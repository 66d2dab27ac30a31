//! The parts of the MPS2 AN385 that this program uses. On another board, a HAL does this.

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use postlude::bare_metal::{Alarm, Counter};

pub const UART_INTERRUPT: i16 = 0;
pub const TIMER_INTERRUPT: i16 = 10;

#[derive(Clone, Copy)]
enum Register {
    Count = 0x2004,
    CountControl = 0x2008,
    Alarm = 0x2020,
    AlarmControl = 0x2028,
    AlarmClear = 0x202C,
    UartData = 0x4000,
    UartState = 0x4004,
    UartControl = 0x4008,
    UartClear = 0x400C,
    UartDivider = 0x4010,
}

impl Register {
    fn address(self) -> *mut u32 {
        (0x4000_0000 + self as usize) as *mut u32
    }

    fn read(self) -> u32 {
        // SAFETY: it is a register of this board.
        unsafe { self.address().read_volatile() }
    }

    fn write(self, value: u32) {
        // SAFETY: it is a register of this board, whose device does not touch memory.
        unsafe { self.address().write_volatile(value) }
    }
}

const TIMER_RUNS_32_BITS: u32 = 0x82;
const TIMER_RELOADS_AND_INTERRUPTS: u32 = 0x60;
const UART_RECEIVES_AND_INTERRUPTS: u32 = 0b1010;
const UART_HAS_A_BYTE: u32 = 0b0010;
const UART_OVERRAN: u32 = 0b1000;

#[derive(Clone, Copy)]
struct Line(i16);

// SAFETY: it is only made from the two constants above.
unsafe impl InterruptNumber for Line {
    fn number(self) -> u16 {
        self.0 as u16
    }
}

/// Starts the timer and the UART, and lets both interrupt.
pub fn start() {
    Register::CountControl.write(TIMER_RUNS_32_BITS);
    Register::Alarm.write(u32::MAX);
    Register::AlarmControl.write(TIMER_RUNS_32_BITS | TIMER_RELOADS_AND_INTERRUPTS);
    Register::UartDivider.write(Timer::HERTZ / 115_200);
    Register::UartControl.write(UART_RECEIVES_AND_INTERRUPTS);
    for line in [UART_INTERRUPT, TIMER_INTERRUPT] {
        // SAFETY: no critical section here relies on one line being off.
        unsafe { NVIC::unmask(Line(line)) };
    }
}

/// The dual timer. Its halves count down: one is the counter, and one the alarm.
pub struct Timer;

impl Counter for Timer {
    const HERTZ: u32 = 25_000_000;
    const BITS: u32 = 32;

    fn count(&self) -> u32 {
        !Register::Count.read()
    }
}

impl Alarm for Timer {
    fn set(&self, count: u32) {
        Register::AlarmClear.write(1);
        Register::Alarm.write(count.wrapping_sub(self.count()));
    }
}

/// UART 0, which has room for one byte.
pub mod uart {
    use super::*;

    /// Lowers the interrupt, and returns whether a byte waits.
    pub fn acknowledge() -> bool {
        Register::UartClear.write(UART_HAS_A_BYTE);
        has_a_byte()
    }

    pub fn has_a_byte() -> bool {
        Register::UartState.read() & UART_HAS_A_BYTE != 0
    }

    pub fn read() -> u8 {
        Register::UartData.read() as u8
    }

    /// Whether a byte has been overwritten since the last call.
    pub fn overran() -> bool {
        let overran = Register::UartState.read() & UART_OVERRAN;
        Register::UartState.write(overran);
        overran != 0
    }

    /// Runs the interrupt's handler again.
    pub fn retry() {
        NVIC::pend(Line(UART_INTERRUPT));
    }
}
