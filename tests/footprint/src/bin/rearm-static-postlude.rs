//! `StaticTimer::after` from an interrupt, with no other timer.
#![no_std]
#![no_main]

#[path = "../rearm_static.rs"]
mod rearm;

const OTHER_TIMERS: usize = 0;
