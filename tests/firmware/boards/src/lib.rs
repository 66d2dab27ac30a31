//! What the firmware tests need from a board, the same on three of QEMU's machines.
//!
//! | target | machine |
//! |---|---|
//! | `thumbv6m-none-eabi` | `microbit` |
//! | `thumbv7m-none-eabi`, and `thumbv7m-nuttx-eabi` with no kernel | `mps2-an385` |
//! | `riscv32imac-unknown-none-elf` | `virt` |
//!
//! Each gives four [`Interrupt`] lines that nest, a [`Timer`] for postlude's clock, and two
//! [`Noise`] timers to interrupt with.
#![no_std]

#[cfg(target_arch = "arm")]
mod arm;
#[cfg_attr(board = "microbit", path = "microbit.rs")]
#[cfg_attr(board = "mps2", path = "mps2.rs")]
#[cfg_attr(board = "virt", path = "virt.rs")]
mod board;
#[cfg(board = "virt")]
pub mod harts;
mod register;

#[cfg(target_arch = "arm")]
pub use {arm::*, cortex_m_rt::entry};
#[cfg(board = "virt")]
pub use {board::*, riscv_rt::entry};

pub use register::Register;

/// The interrupt lines, least urgent first. Each preempts the ones before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    /// Raised by [`pend_software`].
    Software,
    /// Raised by the clock.
    Alarm,
    /// Raised by [`Noise::Low`].
    NoiseLow,
    /// Raised by [`Noise::High`].
    NoiseHigh,
}

/// The board's counter and alarm. It raises [`Interrupt::Alarm`].
pub struct Timer;

/// Two one-shot timers with no other job than to interrupt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Noise {
    /// Raises [`Interrupt::NoiseLow`].
    Low,
    /// Raises [`Interrupt::NoiseHigh`].
    High,
}

/// Defines the handler of an [`Interrupt`] line.
///
/// With `|address| ...`, the handler learns which instruction it interrupted.
#[macro_export]
macro_rules! on_interrupt {
    ($line:ident, || $body:expr) => {
        const _: () = {
            let _ = $crate::Interrupt::$line;
            #[unsafe(export_name = stringify!($line))]
            extern "C" fn handler() {
                $body
            }
        };
    };
    ($line:ident, |$address:ident| $body:expr) => {
        const _: () = {
            let _ = $crate::Interrupt::$line;
            extern "C" fn handler($address: usize) {
                $body
            }

            // The CPU has just stacked eight words, of which the seventh is the return address.
            #[cfg(target_arch = "arm")]
            #[unsafe(naked)]
            #[unsafe(export_name = stringify!($line))]
            extern "C" fn entry() {
                core::arch::naked_asm!("ldr r0, [sp, #24]", "ldr r1, ={}", "bx r1", ".ltorg", sym handler)
            }

            #[cfg(target_arch = "riscv32")]
            #[unsafe(export_name = stringify!($line))]
            extern "C" fn entry(address: usize) {
                handler(address)
            }
        };
    };
}
