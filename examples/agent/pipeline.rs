//! The entropy handlers on the thread pool, with capacities that leave the packets to set the pace.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use postlude::{
    Address, Flags, Handler, Owned, PoolHandle, Priority, Registration, Runtime, with_context,
};

use crate::Result;
use crate::entropy::{self, Accumulator, Tally};
use crate::options::Options;

const PACKET_BYTES: usize = 16 << 10;

pub type Packet = entropy::Packet<PACKET_BYTES>;
pub type Input = entropy::Input<PACKET_BYTES>;

#[derive(Clone)]
pub struct Pipeline {
    packets: PoolHandle<Packet>,
    /// How many more the accumulator has a slot for. The pool alone cannot say: a count that panics
    /// frees its packet while the news of that still takes a slot.
    room: Arc<AtomicUsize>,
    counter: Address<entropy::Job<PACKET_BYTES>>,
    accumulator: Address<entropy::Event<PACKET_BYTES>>,
}

impl Pipeline {
    pub fn new(pool: &Runtime, options: &Options) -> Result<Self> {
        Ok(Self {
            packets: postlude::pool(options.packets)?,
            room: Arc::new(options.packets.into()),
            counter: pool.register_concurrent(options.packets, "count", entropy::count)?.address(),
            accumulator: postlude::mailbox(options.packets + options.connections)?,
        })
    }

    /// Starts adding up, which raises `freed` whenever a packet goes back to the pool.
    pub fn start(
        &self,
        pool: &Runtime,
        options: &Options,
        freed: Flags,
    ) -> Result<Registration<entropy::Event<PACKET_BYTES>>> {
        let tallies: Vec<_> = (0..options.connections).map(|_| Tally::new()).collect();
        let (mut accumulator, room) = (Accumulator(tallies), self.room.clone());
        let handler = with_context(move |event, cx| {
            let frees = matches!(event, entropy::Event::Counted(_));
            accumulator.handle(event, cx);
            if frees {
                room.fetch_add(1, SeqCst);
                // It is refused only once the server has stopped.
                let _ = freed.raise(1);
            }
        });
        let first = postlude::Options::new().name("accumulate").priority(Priority::High);
        Ok(pool.register_with(&self.accumulator, first, handler)?)
    }

    pub fn input(&self, key: usize) -> Input {
        Input::new(key, self.counter.clone(), self.accumulator.clone())
    }

    pub fn packet(&self) -> Option<Owned<Packet>> {
        if self.room.load(SeqCst) == 0 {
            return None;
        }
        Some(self.packets.vacancy().ok()?.reuse(Packet::new))
    }

    pub fn send(&self, input: &mut Input, packet: Owned<Packet>) -> Result<()> {
        self.room.fetch_sub(1, SeqCst);
        Ok(input.send(packet)?)
    }
}
