//! For the count of shared writes in `.ci/shared-writes`. No other build has this module.

use crate::kernel::build::Shard;
pub use crate::sync::observed::{Origin, Write, observe};
use crate::sync::per_thread;

impl Write {
    /// Whether the calling thread is a worker, and this is in its own shard.
    pub fn is_in_own_shard(&self) -> bool {
        let (_, shard) = per_thread::get();
        !shard.is_null() && self.address.wrapping_sub(shard.addr()) < size_of::<Shard>()
    }
}
