//! The parts for a host, which has code to spare and wants no cache line shared.
//!
//! | file | its job |
//! |---|---|
//! | `ring`, `calls` | A mailbox's two ends, and the loop of each handler's own that takes from one |
//! | `right_of_way` | How a runner gets a mailbox's lock from a poster that streams |
//! | `credits` | Slots reserved ahead, for reservations that take no lock |
//! | `shard`, `shards`, `queueing` | One runner's lanes, the set of them, and where a token goes |
//! | `sleepers` | Who is asleep or searching, and so whether a token calls for a wake-up |
//! | `pass`, `plain`, `direct` | Picking turns; the short way through most; the event loop's shorter one |
//! | `turn`, `concurrent`, `batching` | Any turn; a concurrent handler's; pauses that form batches |
//! | `worker`, `stealing`, `here` | A runner with a shard of its own, what it takes from others, and how a post finds it |
//! | `outlook`, `clock_pace`, `heap`, `pairing_heap` | When to look at the clock and for events, and the stores of deadlines |
//! | `samples` | The latest sample of a wait, in each shard |
//! | `stepping` | One call at a time, in an order that a simulator chooses |

mod batching;
#[allow(unsafe_code)]
mod calls;
mod clock_pace;
#[allow(unsafe_code)]
mod concurrent;
mod credits;
mod direct;
#[allow(unsafe_code)]
mod heap;
#[allow(unsafe_code)]
mod here;
mod outlook;
#[allow(unsafe_code)]
mod pairing_heap;
mod pass;
#[allow(unsafe_code)]
mod plain;
mod queueing;
mod right_of_way;
#[allow(unsafe_code)]
mod ring;
mod samples;
mod shard;
#[allow(unsafe_code)]
mod shards;
mod sleepers;
mod stealing;
#[cfg(feature = "simulation")]
#[allow(unsafe_code)]
mod stepping;
#[allow(unsafe_code)]
mod turn;
mod worker;

pub(super) use calls::Calls;
pub(super) use credits::Credits;
pub(crate) use heap::StoreSlot;
pub(super) use heap::{Rank, TimerStore};
pub(super) use here::keep;
pub(super) use outlook::Outlook;
pub(super) use right_of_way::RightOfWay;
pub(super) use ring::{Attention, Cursor, Ring, Tail};
pub(super) use samples::LastSample;
pub(crate) use shard::Shard;
pub(crate) use shards::shards_for;
pub(super) use shards::{Queued, Shards};
pub(super) use sleepers::{SleeperCount, Sleepers};
#[cfg(feature = "simulation")]
pub(crate) use stepping::Choice;
pub(super) use turn::{Lent, Pace, Taken};
pub(crate) use worker::Working;
