//! What the test programs share: how they pass, how they fail, and their argument.
#![no_std]

use core::panic::PanicInfo;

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
    first
        .and_then(|text| text.parse().ok())
        .expect("a number as the argument")
}
