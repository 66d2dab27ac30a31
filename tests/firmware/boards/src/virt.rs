//! QEMU's RISC-V `virt` machine, in machine mode.
//!
//! The CPU does not nest interrupts by itself, so the trap handler lets the more urgent lines in.

use core::arch::asm;

use postlude::bare_metal::{Alarm, Counter};
pub use riscv::asm::wfi;
use riscv::register::{mcause, mepc, mhartid, mie};

use crate::{Interrupt, Noise, Register, Timer, harts};

// SAFETY: this is the Goldfish real-time clock, which counts nanoseconds.
const RTC: Register = unsafe { Register::new(0x0010_1000) };
const RTC_TIME: (Register, Register) = (RTC, RTC.at(0x04));
const RTC_ALARM: (Register, Register) = (RTC.at(0x08), RTC.at(0x0C));
const RTC_ENABLE: Register = RTC.at(0x10);
const RTC_CANCEL: Register = RTC.at(0x14);
const RTC_CLEAR: Register = RTC.at(0x1C);
const RTC_SOURCE: usize = 11;

// SAFETY: this is the platform-level interrupt controller.
const PLIC: Register = unsafe { Register::new(0x0C00_0000) };
const PLIC_ENABLE: Register = PLIC.at(0x2000);
const PLIC_CLAIM: Register = PLIC.at(0x20_0004);

unsafe extern "C" {
    safe fn Software(interrupted: usize);
    safe fn Alarm(interrupted: usize);
    safe fn NoiseLow(interrupted: usize);
    safe fn NoiseHigh(interrupted: usize);
}

/// Each line's bit in `mie`, which is also its `mcause`, in the order of [`Interrupt`].
const CAUSES: [usize; 4] = [3, 7, 5, 11];

/// Lets `line` interrupt this hart.
pub fn enable(line: Interrupt) {
    match line {
        Interrupt::NoiseLow => Noise::Low.stop(),
        Interrupt::NoiseHigh => {
            PLIC.at(4 * RTC_SOURCE).write(1);
            PLIC_ENABLE.write(1 << RTC_SOURCE);
            RTC_ENABLE.write(1);
        }
        Interrupt::Software | Interrupt::Alarm => {}
    }
    // SAFETY: this is called during set-up, outside any critical section.
    unsafe {
        asm!("csrs mie, {}", in(reg) 1 << CAUSES[line as usize]);
        riscv::interrupt::enable();
    }
}

/// Raises [`Interrupt::Software`] on this hart.
pub fn pend_software() {
    harts::interrupt(mhartid::read());
}

#[unsafe(export_name = "DefaultHandler")]
extern "C" fn on_trap() {
    let cause = mcause::read().code();
    let interrupted = mepc::read();
    let Some(level) = CAUSES.iter().position(|&known| known == cause) else {
        panic!("unexpected interrupt {cause}");
    };
    let allowed = mie::read().bits();
    let more_urgent: usize = CAUSES[level + 1..].iter().map(|cause| 1 << cause).sum();
    // SAFETY: interrupts were enabled when this one came, and `nested` restores what they clobber.
    unsafe {
        asm!("csrw mie, {}", in(reg) allowed & more_urgent);
        riscv::interrupt::nested(|| serve(level, interrupted));
        asm!("csrw mie, {}", in(reg) allowed);
    }
}

fn serve(level: usize, interrupted: usize) {
    match level {
        0 => {
            harts::acknowledge();
            Software(interrupted);
        }
        1 => Alarm(interrupted),
        2 => NoiseLow(interrupted),
        _ => {
            let source = PLIC_CLAIM.read();
            if source != 0 {
                NoiseHigh(interrupted);
                PLIC_CLAIM.write(source);
            }
        }
    }
}

#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn on_exception() -> ! {
    panic!("exception {} at {:#x}", mcause::read().code(), mepc::read());
}

/// Sets `stimecmp`, a second comparator on the clock's counter.
fn set_supervisor_alarm(ticks: u64) {
    // SAFETY: these registers only decide when the supervisor timer's line rises.
    unsafe {
        asm!(
            "csrw 0x15D, {never}",
            "csrw 0x14D, {low}",
            "csrw 0x15D, {high}",
            never = in(reg) i32::MAX,
            low = in(reg) ticks as u32,
            high = in(reg) (ticks >> 32) as u32,
        );
    }
}

impl Noise {
    /// Interrupts once, about `nanoseconds` from now.
    pub fn start(self, nanoseconds: u32) {
        match self {
            Self::Low => {
                set_supervisor_alarm(
                    riscv::register::time::read64() + u64::from(nanoseconds / 100),
                );
            }
            Self::High => {
                // Reading the low half latches the high one, and writing it sets the alarm.
                let now = u64::from(RTC_TIME.0.read()) | u64::from(RTC_TIME.1.read()) << 32;
                let alarm = now + u64::from(nanoseconds);
                RTC_ALARM.1.write((alarm >> 32) as u32);
                RTC_ALARM.0.write(alarm as u32);
            }
        }
    }

    /// Stops the timer and lowers its line. Its handler must call this.
    pub fn stop(self) {
        match self {
            Self::Low => set_supervisor_alarm(1 << 48),
            Self::High => {
                RTC_CANCEL.write(1);
                RTC_CLEAR.write(1);
            }
        }
    }
}

// SAFETY: this is hart 0's comparator in the CLINT.
const MTIMECMP: Register = unsafe { Register::new(0x0200_4000) };

impl Timer {
    /// Starts the counter, which on this board always runs.
    pub fn start() {}
}

impl Counter for Timer {
    const HERTZ: u32 = 10_000_000;
    const BITS: u32 = 32;

    fn count(&self) -> u32 {
        riscv::register::time::read() as u32
    }
}

impl Alarm for Timer {
    fn set(&self, count: u32) {
        let now = riscv::register::time::read64();
        let alarm = now + u64::from(count.wrapping_sub(now as u32));
        MTIMECMP.at(4).write((alarm >> 32) as u32);
        MTIMECMP.write(alarm as u32);
    }
}
