//! `StaticTimer::after` from an interrupt, with three other timers armed.
#![no_std]
#![no_main]

#[path = "../rearm_static.rs"]
mod rearm;

const OTHER_TIMERS: usize = 3;
