//! The firmware example's timer and UART as a crate, which stands for a chip's HAL.
#![no_std]

#[path = "../../../firmware/src/board.rs"]
mod mps2;

pub use mps2::*;
