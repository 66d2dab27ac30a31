//! What the two Cortex-M boards share: the vector table and the interrupt controller.

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;

use crate::{Interrupt, Register, board};

/// How many bits of an interrupt's priority count. RTIC looks for this name.
pub const NVIC_PRIO_BITS: u8 = 2;

/// Under this name, RTIC finds the lines.
pub use crate::Interrupt as interrupt;
pub use cortex_m::asm::wfi;

type Vector = unsafe extern "C" fn();

unsafe extern "C" {
    fn DefaultHandler();
    fn Software();
    fn Alarm();
    fn NoiseLow();
    fn NoiseHigh();
}

#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [Vector; 32] = {
    let mut table = [DefaultHandler as Vector; 32];
    table[board::number(Interrupt::Software)] = Software;
    table[board::number(Interrupt::Alarm)] = Alarm;
    table[board::number(Interrupt::NoiseLow)] = NoiseLow;
    table[board::number(Interrupt::NoiseHigh)] = NoiseHigh;
    table
};

// SAFETY: each line has a fixed number of its own, within the table above.
unsafe impl InterruptNumber for Interrupt {
    fn number(self) -> u16 {
        board::number(self) as u16
    }
}

/// Gives `line` its priority and lets it interrupt.
#[inline(always)]
pub fn enable(line: Interrupt) {
    let number = board::number(line);
    let priority = (3 - line as u32) << (8 - NVIC_PRIO_BITS);
    // SAFETY: these are the NVIC's priority registers, four lines to a word.
    let priorities = unsafe { Register::new(0xE000_E400) }.at(number / 4 * 4);
    priorities.write(priorities.read() | priority << (number % 4 * 8));
    // SAFETY: no critical section here relies on one line being off.
    unsafe { NVIC::unmask(line) };
}

/// Raises [`Interrupt::Software`].
pub fn pend_software() {
    NVIC::pend(Interrupt::Software);
    cortex_m::asm::isb();
}
