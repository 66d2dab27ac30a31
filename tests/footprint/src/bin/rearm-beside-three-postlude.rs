//! `Timer::reset` from an interrupt, with three other timers armed.
#![no_std]
#![no_main]

#[path = "../rearm.rs"]
mod rearm;

const OTHER_TIMERS: usize = 3;
