//! The parts for a host, which has code to spare and wants no cache line shared.

mod batching;
mod direct;
#[allow(unsafe_code)]
mod heap;
#[allow(unsafe_code)]
mod pairing_heap;
#[allow(unsafe_code)]
mod ring;
#[allow(unsafe_code)]
mod turn;

pub(crate) use heap::StoreSlot;
pub(super) use heap::{Rank, TimerStore};
pub(super) use ring::{Attention, Cursor, Ring, Tail};
pub(super) use turn::{Calls, Lent, Pace, Taken, run};
