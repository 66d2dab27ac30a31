//! TIMER0, as the counter and the alarm.

use nrf51_pac::{CLOCK, TIMER0, timer0::RegisterBlock};
use postlude::bare_metal::{Alarm, Counter};

use super::put;

/// The timer counts at 16 MHz over two to this power. At 2 MHz the alarm rings every 16 ms at least,
/// which is within a gap, so the first byte of a frame need not set it.
const PRESCALER: u32 = 3;

pub struct Timer0;

fn timer() -> &'static RegisterBlock {
    // SAFETY: the peripheral is always there, and only this file uses it.
    unsafe { &*TIMER0::ptr() }
}

pub(super) fn start(clock: &CLOCK) {
    // The chip's own oscillator is too far out for a UART. It goes over to the crystal by itself.
    put(&clock.tasks_hfclkstart, 1);
    put(&timer().prescaler, PRESCALER);
    timer().intenset.write(|w| w.compare0().set());
    put(&timer().tasks_start, 1);
}

impl Counter for Timer0 {
    const HERTZ: u32 = 16_000_000 >> PRESCALER;
    /// A whole wrap in nanoseconds then fits in 32 bits, which a Cortex-M0 multiplies in one step.
    const BITS: u32 = 16;

    #[inline]
    fn count(&self) -> u32 {
        // The count can only be read by copying it to a comparator.
        put(&timer().tasks_capture[1], 1);
        timer().cc[1].read().bits()
    }
}

impl Alarm for Timer0 {
    #[inline]
    fn set(&self, count: u32) {
        put(&timer().cc[0], count);
        put(&timer().events_compare[0], 0);
    }
}
