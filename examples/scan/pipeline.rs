//! The pools and handlers, set up once. Their capacities bound the memory that a scan takes.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use postlude::{Address, Owned, Pending, PoolHandle, Priority, Reply, Runtime, wait};

use crate::entropy::{self, Accumulator, Summary, Tally};

const PACKET_BYTES: usize = 64 << 10;
const PACKETS: usize = 64;
/// How many files may be on their way through at once.
pub const KEYS: usize = 32;

pub type Packet = entropy::Packet<PACKET_BYTES>;
pub type Input = entropy::Input<PACKET_BYTES>;

pub struct Pipeline {
    packets: PoolHandle<Packet>,
    replies: PoolHandle<Reply<Summary>>,
    counter: Address<entropy::Job<PACKET_BYTES>>,
    accumulator: Address<entropy::Event<PACKET_BYTES>>,
}

impl Pipeline {
    pub fn new(runtime: &Runtime) -> Result<Self, Box<dyn Error>> {
        let tallies: Vec<_> = (0..KEYS).map(|_| Tally::new()).collect();
        // Adding up is what frees packets, so it goes first.
        let urgent = postlude::Options::new().name("accumulate").priority(Priority::High);
        Ok(Self {
            packets: postlude::pool(PACKETS)?,
            replies: postlude::pool(KEYS)?,
            counter: runtime.register_concurrent(PACKETS, "count", entropy::count)?.address(),
            accumulator: runtime
                .register_with(PACKETS + KEYS, urgent, Accumulator(tallies))?
                .address(),
        })
    }

    /// `key` is below [`KEYS`], and the last input that had it has been reported.
    pub fn input(&self, key: usize) -> Input {
        Input::new(key, self.counter.clone(), self.accumulator.clone())
    }

    /// Waits for a free packet. This is what keeps reading from running ahead of counting.
    pub fn packet(&self) -> io::Result<Owned<Packet>> {
        Ok(block_on(self.packets.room())?.reuse(Packet::new))
    }

    pub fn end(&self, mut input: Input) -> io::Result<Pending<Summary>> {
        let (done, summary) = block_on(self.replies.room())?.reply();
        input.end(done).map_err(io::Error::other)?;
        Ok(summary)
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let postlude::PoolFigures { accepted, peak, capacity, .. } = self.packets.figures();
        write!(f, "{accepted} packets taken, at most {peak} of {capacity} at once")
    }
}

/// It sets no limit, since a scan may be suspended for any time, and no handler here blocks.
pub fn block_on<F: Future>(future: F) -> io::Result<F::Output> {
    wait(future, Duration::MAX).map_err(io::Error::other)
}
