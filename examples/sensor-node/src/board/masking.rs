//! The critical section, which masks every interrupt.
//!
//! `cortex-m`'s own takes more code to end, and the program has over a hundred of them. This has no
//! barrier there, so a pending interrupt may be taken an instruction later.

use core::arch::asm;

struct Masking;

critical_section::set_impl!(Masking);

// SAFETY: there is one core, and nothing else runs on it while PRIMASK is set. Neither block is
// `nomem`, so the compiler moves no access to memory across them.
unsafe impl critical_section::Impl for Masking {
    #[inline(always)]
    unsafe fn acquire() -> u32 {
        let before;
        // SAFETY: masking interrupts breaks nothing.
        unsafe {
            asm!("mrs {}, primask", "cpsid i", out(reg) before, options(nostack, preserves_flags))
        };
        before
    }

    #[inline(always)]
    unsafe fn release(before: u32) {
        // SAFETY: the caller ends the innermost section, so this unmasks only if it is the outermost.
        unsafe { asm!("msr primask, {}", in(reg) before, options(nostack, preserves_flags)) };
    }
}
