//! The pools and handlers, set up once. Their capacities bound the memory that a scan takes.
//!
//! ```text
//! copying stream    upload
//! counting stream      `--> count, download, deliver
//! workers                                       `--> collect --> accumulate
//! ```

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, io};

use postlude::stream::{Allocate, Buffer, Packets, Stream, StreamError};
use postlude::{Address, Done, Owned, Pending, PoolHandle, Priority, Reply, Runtime, wait};

use crate::backend::Backend;
use crate::entropy::{self, Accumulator, Summary, Tally};

const PACKET_BYTES: usize = 64 << 10;
/// How many packets may be on their way through at once.
pub const PACKETS: usize = 32;
/// A counting stream waits for each packet's upload, counts, downloads and delivers.
pub const DEPTH: usize = 4 * PACKETS;
/// How many files may be on their way through at once.
pub const KEYS: usize = 32;
/// A table is 256 little-endian `u32` counts.
pub const TABLE_BYTES: usize = 1024;
pub const MOST_TABLES: usize = 16;

// The bytes travel in the streams' packets, so the accumulator's carry only counts.
type Counts = entropy::Packet<0>;
type Job = entropy::Job<0>;
type Event = entropy::Event<0>;

/// A packet to read into, with the room for its counts.
pub struct Packet {
    pub bytes: Owned<Buffer>,
    counts: Owned<Counts>,
}

/// One file on its way in. `key` is below [`KEYS`], and the last input that had it has been
/// reported.
pub struct Input {
    pub key: usize,
    pub packets: u64,
}

pub struct Pipeline<S: Stream> {
    backend: Backend<S>,
    /// For each counting stream, where its deliveries are to go, in order.
    jobs: Vec<mpsc::SyncSender<Job>>,
    sent: usize,
    host_bytes: Packets,
    device_bytes: Packets,
    device_tables: Packets,
    host_tables: Packets,
    counts: PoolHandle<Counts>,
    replies: PoolHandle<Reply<Summary>>,
    collector: Address<Done<Owned<Buffer>>>,
    accumulator: Address<Event>,
}

impl<S: Allocate> Pipeline<S> {
    pub fn new(runtime: &Runtime, backend: Backend<S>) -> Result<Self, Box<dyn Error>> {
        let (jobs, expected): (Vec<_>, Vec<_>) =
            backend.counters.iter().map(|_| mpsc::sync_channel(PACKETS)).unzip();
        let collector = move |tables: Done<Owned<Buffer>>| {
            if let Ok(job) = expected[tables.key as usize].try_recv() {
                collect(tables, job);
            }
        };
        let accumulator = Accumulator((0..KEYS).map(|_| Tally::new()).collect::<Vec<_>>());
        // These two are what frees packets, so they go first.
        let urgent = |name| postlude::Options::new().name(name).priority(Priority::High);
        let stream = &backend.copies;
        Ok(Self {
            jobs,
            sent: 0,
            host_bytes: stream.host_packets(PACKETS, PACKET_BYTES)?,
            device_bytes: stream.device_packets(PACKETS, PACKET_BYTES)?,
            device_tables: stream.device_packets(PACKETS, MOST_TABLES * TABLE_BYTES)?,
            host_tables: stream.host_packets(PACKETS, MOST_TABLES * TABLE_BYTES)?,
            counts: postlude::pool(PACKETS)?,
            replies: postlude::pool(KEYS)?,
            collector: runtime.register_with(PACKETS, urgent("collect"), collector)?.address(),
            accumulator: runtime
                .register_with(PACKETS + KEYS, urgent("accumulate"), accumulator)?
                .address(),
            backend,
        })
    }

    /// Waits for a free packet. This is what keeps reading from running ahead of counting: counts
    /// are released last, so with room for them there is room in every other pool.
    pub fn packet(&self) -> io::Result<Packet> {
        let counts = block_on(self.counts.room())?.reuse(Counts::new);
        // Not so after a fault. It frees counts while the news of that still takes a slot of the
        // accumulator's, and the stream's own packets never come back.
        let mut streams = self.backend.counters.iter().chain([&self.backend.copies]);
        if let Some(fault) = streams.find_map(|stream| stream.figures().fault) {
            return Err(io::Error::other(StreamError::Faulted(fault)));
        }
        Ok(Packet { bytes: self.host_bytes.take().map_err(io::Error::other)?, counts })
    }

    /// Queues a packet's whole way through the device, and returns at once.
    pub fn send(&mut self, input: &mut Input, packet: Packet) -> Result<(), StreamError> {
        let Backend { copies, counters, kernel } = &self.backend;
        let turn = self.sent % counters.len();
        let counter = &counters[turn];

        let mut bytes = copies.copy(&packet.bytes.share(), self.device_bytes.take()?)?;
        let mut tables = counter.launch(kernel, [&mut bytes], self.device_tables.take()?)?;
        let tables = counter.copy(&mut tables, self.host_tables.take()?)?;

        let done = self.accumulator.reserve(input.key as u64, Event::Counted)?;
        let job = Job { packet: packet.counts, done };
        self.jobs[turn].try_send(job).map_err(|_| StreamError::Closed)?;
        counter.deliver(tables, self.collector.reserve(turn as u64, |done| done)?)?;
        (self.sent, input.packets) = (self.sent + 1, input.packets + 1);
        Ok(())
    }

    pub fn end(&self, Input { key, packets }: Input) -> io::Result<Pending<Summary>> {
        let (done, summary) = block_on(self.replies.room())?.reply();
        let posted = self.accumulator.post(Event::End { key, packets, done });
        posted.map(|()| summary).map_err(|refused| io::Error::other(refused.reason))
    }
}

/// Adds one packet's tables up, and passes the counts to the accumulator.
fn collect(tables: Done<Owned<Buffer>>, Job { mut packet, done }: Job) {
    let counted = tables.result.map(|tables| {
        packet.counts.fill(0);
        for table in tables.bytes().unwrap_or_default().chunks(TABLE_BYTES) {
            for (count, cell) in packet.counts.iter_mut().zip(table.as_chunks().0) {
                *count += u32::from_le_bytes(*cell);
            }
        }
        packet
    });
    done.finish(counted);
}

impl<S: Stream> fmt::Display for Pipeline<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let postlude::PoolFigures { accepted, peak, capacity, .. } = self.counts.figures();
        write!(f, "{accepted} packets taken, at most {peak} of {capacity} at once")
    }
}

/// It sets no limit, since a scan may be suspended for any time, and no handler here blocks.
pub fn block_on<F: Future>(future: F) -> io::Result<F::Output> {
    wait(future, Duration::MAX).map_err(io::Error::other)
}
