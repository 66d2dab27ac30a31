//! What a thread does while a spin lock is taken.

use std::time::Duration;
use std::{hint, thread};

const SPINNING: u32 = 5;
const YIELDING: u32 = SPINNING + 16;

pub(crate) fn install() {
    // SAFETY: `back_off` neither unwinds nor calls the library.
    unsafe { postlude_core::backend::set_back_off(back_off) }
}

pub(crate) fn back_off(attempt: u32) {
    match attempt {
        ..SPINNING => (0..2 << attempt).for_each(|_| hint::spin_loop()),
        SPINNING..YIELDING => thread::yield_now(),
        // Yielding never lets a holder of lower real-time priority run. Sleeping does.
        YIELDING.. => thread::sleep(Duration::from_micros(50)),
    }
}
