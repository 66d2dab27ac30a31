//! The work that every contender does: an interrupt makes 8-byte messages, first one at a time and
//! then in bursts, and thread mode consumes them. A program passes only if all of them arrive.
//!
//! The runner finds [`consume`], [`tick`] and `panicked` by name.
#![no_std]

use core::panic::PanicInfo;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

// It has the vector table and the critical section.
use postlude_boards::Register;
use semihosting::process::exit;

/// How many messages a queue holds, and how many a burst has.
pub const CAPACITY: usize = 16;

const SINGLES: u32 = 16;
const MESSAGES: u32 = SINGLES + 16 * CAPACITY as u32;
/// 1.7 ms, so that none of the interrupts meets a 10 ms tick.
const CYCLES_APART: u32 = 42_500;

static MADE: AtomicU32 = AtomicU32::new(0);
static CHECKSUM: AtomicU32 = AtomicU32::new(0);
static TICKS: AtomicU32 = AtomicU32::new(0);

/// A message, which carries its number.
pub trait Message {
    fn new(number: u32) -> Self;
    fn number(self) -> u32;
}

macro_rules! messages {
    ($($name:ident($($field:ident: $type:ty),*);)*) => {$(
        pub struct $name { $($field: $type),* }

        const _: () = assert!(size_of::<$name>() == 8);

        impl Message for $name {
            fn new(number: u32) -> Self {
                Self { $($field: number as $type),* }
            }

            fn number(self) -> u32 {
                0 $(| self.$field as u32)*
            }
        }
    )*};
}

messages! {
    Sample(time: u32, value: u32);
    Button(time: u32, pin: u16, level: u16);
    Motion(x: u16, y: u16, z: u16, speed: u16);
    Command(argument: u32, target: u16, code: u8, flags: u8);
}

/// Starts the SysTick interrupt, whose handler must call [`produce`].
#[inline(never)]
pub fn start() {
    // SAFETY: these are SysTick's control and reload registers.
    let (control, reload) = unsafe { (Register::new(0xE000_E010), Register::new(0xE000_E014)) };
    reload.write(CYCLES_APART);
    control.write(0b111);
}

/// Hands `post` the number of each message that is due, or ends the program after the last.
#[inline(always)]
pub fn produce(mut post: impl FnMut(u32)) {
    let (mut number, last) = due();
    loop {
        number += 1;
        post(number);
        if number == last {
            break;
        }
    }
}

#[inline(never)]
fn due() -> (u32, u32) {
    let made = MADE.load(Relaxed);
    if made == MESSAGES {
        finish();
    }
    let last = made + if made < SINGLES { 1 } else { CAPACITY as u32 };
    MADE.store(last, Relaxed);
    (made, last)
}

#[cold]
fn finish() -> ! {
    let all_arrived = CHECKSUM.load(Relaxed) == MESSAGES * (MESSAGES + 1) / 2;
    core::hint::black_box(TICKS.load(Relaxed));
    exit(i32::from(!all_arrived))
}

/// What a handler does with a message.
#[inline(never)]
#[unsafe(no_mangle)]
pub fn consume(number: u32) {
    CHECKSUM.store(CHECKSUM.load(Relaxed).wrapping_add(number), Relaxed);
}

/// What a handler does with a timer's tick.
#[inline(never)]
#[unsafe(no_mangle)]
pub fn tick() {
    TICKS.store(TICKS.load(Relaxed).wrapping_add(1), Relaxed);
}

/// It ignores the message, so that the optimiser can drop the text from every contender.
#[panic_handler]
fn on_panic(_: &PanicInfo) -> ! {
    panicked()
}

/// The linker keeps this only if something can panic.
#[inline(never)]
#[unsafe(no_mangle)]
fn panicked() -> ! {
    exit(101)
}
