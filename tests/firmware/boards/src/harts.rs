//! Two RISC-V harts: starting the second, interrupting either, and a critical section for both.

use core::arch::global_asm;
use core::sync::atomic::{AtomicUsize, Ordering};

use riscv::register::{mhartid, mstatus};

use crate::Register;

// SAFETY: these are the CLINT's software interrupt registers, one word a hart.
const SOFTWARE_INTERRUPTS: Register = unsafe { Register::new(0x0200_0000) };

// Hart 0 sets memory up. Another waits here for its first software interrupt, then enters `main`.
global_asm!(
    ".section .init.mp_hook, \"ax\"",
    ".global _mp_hook",
    "_mp_hook:",
    "    beqz a0, 2f",
    "    csrsi mie, 8",
    "1:  wfi",
    "    csrr t0, mip",
    "    andi t0, t0, 8",
    "    beqz t0, 1b",
    "    fence",
    "2:  seqz a0, a0",
    "    ret",
);

/// The number of the hart that asks.
pub fn current() -> usize {
    mhartid::read()
}

/// Raises the software interrupt of `hart`, which is 0 or 1. The first one starts hart 1.
pub fn interrupt(hart: usize) {
    // What was written to memory must be visible before the other hart hears of it.
    riscv::asm::fence();
    SOFTWARE_INTERRUPTS.at(4 * (hart & 1)).write(1);
}

/// Runs `step` with this hart's interrupts masked, and the other hart left alone.
pub fn masked(step: impl FnOnce()) {
    riscv::interrupt::free(step);
}

pub(crate) fn acknowledge() {
    SOFTWARE_INTERRUPTS.at(4 * current()).write(0);
    riscv::asm::fence();
}

/// Masks this hart's interrupts, and then spins until the other hart is out.
///
/// In the other order, an interrupt could spin for ever on a lock that its own hart holds.
struct MaskThenSpin;
critical_section::set_impl!(MaskThenSpin);

/// One more than the number of the hart that is inside, or zero.
static OWNER: AtomicUsize = AtomicUsize::new(0);

const WAS_MASKED: u8 = 0;
const WAS_UNMASKED: u8 = 1;
const WAS_INSIDE: u8 = 2;

// SAFETY: masking excludes this hart's interrupts and `OWNER` excludes the other hart, with acquire
// and release ordering. Only the outermost section gives either up.
unsafe impl critical_section::Impl for MaskThenSpin {
    unsafe fn acquire() -> u8 {
        let was_unmasked = mstatus::read().mie();
        riscv::interrupt::disable();
        let me = current() + 1;
        loop {
            match OWNER.compare_exchange(0, me, Ordering::Acquire, Ordering::Relaxed) {
                Ok(_) if was_unmasked => return WAS_UNMASKED,
                Ok(_) => return WAS_MASKED,
                Err(owner) if owner == me => return WAS_INSIDE,
                Err(_) => core::hint::spin_loop(),
            }
        }
    }

    unsafe fn release(before: u8) {
        if before != WAS_INSIDE {
            OWNER.store(0, Ordering::Release);
        }
        if before == WAS_UNMASKED {
            // SAFETY: they were enabled when the section began.
            unsafe { riscv::interrupt::enable() };
        }
    }
}
