//! The main loop and two nested interrupts all post, complete, release, remove, set timers, make
//! requests and joins, publish, hold a second mailbox and drive futures at random, while two
//! dispatchers run. At the end, the totals must add up.
#![no_std]
#![no_main]

#[cfg(feature = "full")]
mod futures;
mod handover;
#[cfg(feature = "full")]
mod joins;
mod paths;
#[cfg(feature = "full")]
mod requests;
#[cfg(feature = "full")]
mod second;
#[cfg(feature = "full")]
mod standing;
#[cfg(feature = "full")]
mod tally;
#[cfg(feature = "full")]
mod timers;
#[cfg(feature = "full")]
mod topics;
#[cfg(feature = "full")]
mod victim;
mod work;

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::Relaxed};

use postlude_boards::{Interrupt, Noise, enable, entry, on_interrupt};
use postlude_firmware_tests::{Total, argument, pass, println};

/// A bit for each halfword of code that was interrupted.
static INTERRUPTED: [AtomicU8; MOST_CODE / 16] = [const { AtomicU8::new(0) }; _];
/// A micro:bit has no RAM for more: its stack has under 1 KiB to spare.
const MOST_CODE: usize = if cfg!(target_arch = "arm") { 72 << 10 } else { 128 << 10 };
const CODE: usize = if cfg!(target_arch = "arm") { 0 } else { 0x8000_0000 };

/// Nanoseconds between an actor's interrupts, for each unit of a random number. Timers make more
/// work, and the main loop must still get its turn.
const SPACING: u32 = if cfg!(feature = "full") { 14 } else { 6 };

static INTERRUPTS: Total = Total::new();
static NESTED: Total = Total::new();
static INSIDE_LOW: AtomicBool = AtomicBool::new(false);

/// Who is acting. Each has its own random numbers, and its own sequence of messages.
#[derive(Clone, Copy)]
enum Actor {
    Main,
    Low,
    High,
}

impl Actor {
    /// A number below 2¹⁶.
    fn random(self) -> u32 {
        static STATES: [AtomicU32; 3] = [AtomicU32::new(1), AtomicU32::new(2), AtomicU32::new(3)];
        let state = &STATES[self as usize];
        state.store(state.load(Relaxed).wrapping_mul(1_664_525).wrapping_add(12_345), Relaxed);
        state.load(Relaxed) >> 16
    }

    fn interrupt(self, noise: Noise, address: usize) {
        noise.stop();
        INTERRUPTS.bump();
        let halfword = (address - CODE) / 2;
        let byte = &INTERRUPTED[halfword / 8];
        critical_section::with(|_| byte.store(byte.load(Relaxed) | 1 << (halfword % 8), Relaxed));
        work::act(self);
        noise.start(self.random() * SPACING);
    }
}

on_interrupt!(NoiseLow, |address| {
    INSIDE_LOW.store(true, Relaxed);
    Actor::Low.interrupt(Noise::Low, address);
    INSIDE_LOW.store(false, Relaxed);
});
on_interrupt!(NoiseHigh, |address| {
    if INSIDE_LOW.load(Relaxed) {
        NESTED.bump();
    }
    Actor::High.interrupt(Noise::High, address);
});
on_interrupt!(Software, || work::serve_level());

#[entry]
fn main() -> ! {
    let rounds = argument();
    [Interrupt::Software, Interrupt::NoiseLow, Interrupt::NoiseHigh].into_iter().for_each(enable);
    work::set_up();
    Noise::Low.start(1_000);
    Noise::High.start(1_000);
    for _ in 0..rounds {
        (0..4).for_each(|_| work::act(Actor::Main));
        work::dispatch();
    }
    // The storm ends here, as no interrupt gets in again.
    critical_section::with(|_| {
        work::check_totals();
        assert!(NESTED.get() > 0, "no interrupt was nested");
        println!("storm: {} interrupts, {} of them nested", INTERRUPTS.get(), NESTED.get());
        for (index, byte) in INTERRUPTED.iter().enumerate() {
            for bit in (0..8).filter(|bit| byte.load(Relaxed) >> bit & 1 == 1) {
                println!("interrupted {:#x}", CODE + 2 * (8 * index + bit));
            }
        }
        pass()
    })
}
