//! The agent's counters, in a region that `agent --stats` reads without disturbing it.

use std::rc::Rc;
use std::{fmt, io};

use postlude::SharedRegion;

/// That of the region which `--stats` looks for.
pub const KEY: u64 = u64::from_be_bytes(*b"agent-v1");

/// Each accepted connection ends as one of `Answered`, `Failed`, `TimedOut` and `CutOff`.
#[derive(Clone, Copy)]
pub enum Counter {
    Accepted,
    Answered,
    Failed,
    TimedOut,
    CutOff,
    Refused,
    AcceptErrors,
    Pauses,
    Bytes,
}

/// In the order of [`Counter`].
const NAMES: [&str; 9] = [
    "accepted",
    "answered",
    "failed",
    "timed-out",
    "cut-off",
    "refused",
    "accept-errors",
    "pauses",
    "bytes",
];

#[derive(Clone)]
pub struct Counters(Rc<SharedRegion<u64>>);

impl Counters {
    pub fn new(key: u64) -> io::Result<Self> {
        Ok(Self(SharedRegion::create(key, offset(NAMES.len()))?.into()))
    }

    pub fn of_process(pid: u32) -> io::Result<Self> {
        let region = SharedRegion::attach(pid, KEY)?;
        region.view().load(offset(NAMES.len() - 1)).map_err(io::Error::other)?;
        Ok(Self(region.into()))
    }

    pub fn add(&self, counter: Counter, amount: u64) {
        let added = self.0.view().fetch_add(offset(counter as usize), amount);
        added.expect("the region has a word for each counter");
    }
}

fn offset(index: usize) -> usize {
    index * size_of::<u64>()
}

impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        NAMES.iter().enumerate().try_for_each(|(index, name)| {
            writeln!(f, "{name}\t{}", self.0.view().load(offset(index)).map_err(|_| fmt::Error)?)
        })
    }
}
