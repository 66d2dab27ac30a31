//! What the test programs share: how they pass and fail, their argument, and totals.
#![no_std]

use core::panic::PanicInfo;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicU32;
pub use semihosting::println;
use semihosting::{experimental::env, process};

/// Ends the program as a success. The runner fails a program that does not get here.
pub fn pass() -> ! {
    process::exit(0)
}

#[panic_handler]
fn fail(panic: &PanicInfo) -> ! {
    critical_section::with(|_| {
        println!("FAILED: {panic}");
        process::exit(101)
    })
}

#[cfg(target_arch = "arm")]
#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    panic!("hard fault at {:#x}", frame.pc())
}

/// The number that the runner was given as `--argument`.
pub fn argument() -> u32 {
    let arguments = env::args::<32>().expect("the command line is short");
    let first = (&arguments).next().and_then(Result::ok);
    first.and_then(|text| text.parse().ok()).expect("a number as the argument")
}

/// A count that any interrupt or hart may add to.
#[derive(Default)]
pub struct Total(AtomicU32);

impl Total {
    /// Zero.
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Adds one, and returns what it was.
    #[inline(never)]
    pub fn bump(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }

    /// What it is.
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }
}
