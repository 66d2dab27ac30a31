//! `Timer::reset` from an interrupt, with no other timer.
#![no_std]
#![no_main]

#[path = "../rearm.rs"]
mod rearm;

const OTHER_TIMERS: usize = 0;
