//! Counts every write that the core makes, but for those to a mailbox or to a worker's own shard.
//! So state that is new counts as shared, wherever it is put.

use std::collections::BTreeMap;
use std::sync::Mutex;

use postlude::writes::{Origin, Write, observe};

use crate::mesh;

pub type Counts = BTreeMap<Origin, u64>;

static COUNTS: Mutex<Counts> = Mutex::new(Counts::new());

fn count(write: &Write) {
    if !(write.is_in_own_shard() || mesh::has_address(write.address)) {
        *COUNTS.lock().unwrap().entry(write.origin).or_default() += 1;
    }
}

/// The shared writes of the whole process while `body` runs.
pub fn shared_writes(body: impl FnOnce()) -> Counts {
    let take = || std::mem::take(&mut *COUNTS.lock().unwrap());
    observe(count);
    take();
    body();
    take()
}
