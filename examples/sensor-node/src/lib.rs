//! The node's handlers. They know no board, so the host tests run them as they ship.
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

pub mod device;
pub mod framing;
pub mod modbus;
pub mod registers;
pub mod safety;
pub mod sampler;
pub mod sequencer;
pub mod stats;
#[cfg(test)]
mod tests;
pub mod watchdog;
