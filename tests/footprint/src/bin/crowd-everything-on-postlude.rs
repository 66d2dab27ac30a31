//! The crowd, with every feature of the core.
#![no_std]
#![no_main]

#[path = "../crowd.rs"]
mod crowd;
