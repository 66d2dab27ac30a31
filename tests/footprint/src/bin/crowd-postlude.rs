//! The crowd, with timers and no other feature.
#![no_std]
#![no_main]

#[path = "../crowd.rs"]
mod crowd;
