//! Gathers requests into batches, and takes each through a stream for uploads and one for the model.

use std::collections::VecDeque;
use std::time::Duration;

use postlude::stream::{Allocate, Buffer, Packets};
use postlude::{
    Address, Completion, Context, Done, Failure, Handler, Hold, LifeEvent, Owned, Registration,
    Runtime, Tick, backend::Admits,
};

use crate::Outcome;
use crate::model::{Features, Layer, Scores};

/// A batch goes when it has this many requests, or its first has waited this long.
pub const ROWS: usize = 32;
pub const GATHER: Duration = Duration::from_millis(2);
/// One batch goes up while another is computed.
const BATCHES: usize = 2;
/// How many more requests may wait.
pub const BACKLOG: usize = 128;

pub struct Request {
    pub features: Features,
    pub done: Completion<Scores>,
}

#[expect(clippy::large_enum_variant, reason = "a box would allocate for each request")]
pub enum Event {
    Request(Request),
    Deadline(Tick),
    Computed(Done<Owned<Buffer>>),
    Life(LifeEvent),
}

pub struct Batcher<S, L> {
    streams: [S; 2],
    layer: L,
    host: Packets,
    device: Packets,
    requests: Registration<Request>,
    /// Leaves requests in their mailbox while there is no room for another batch.
    pause: Option<Hold>,
    gathered: Vec<Request>,
    /// Batches come back in order, so this says whom each row is for.
    asked: VecDeque<Completion<Scores>>,
    sent: u64,
    returned: u64,
}

/// Returns where requests go.
pub fn start<S: Allocate, L: Layer<S>, K: Admits<Batcher<S, L>>>(
    runtime: &Runtime<K>,
    streams: [S; 2],
    layer: L,
) -> Outcome<Address<Request>> {
    let bytes = ROWS * size_of::<Features>().max(size_of::<Scores>());
    let host = streams[0].host_packets(2 * BATCHES, bytes)?;
    let device = streams[0].device_packets(2 * BATCHES, bytes)?;
    let mut address = None;
    runtime.try_register_from(BATCHES + 1, "batcher", |own| -> Outcome<_> {
        let requests = own.add_mailbox(postlude::mailbox(BACKLOG)?, Event::Request)?;
        address = Some(requests.address());
        let (gathered, asked) = (Vec::with_capacity(ROWS), VecDeque::with_capacity(BATCHES * ROWS));
        let (pause, sent, returned) = Default::default();
        Ok(Batcher {
            streams,
            layer,
            host,
            device,
            requests,
            pause,
            gathered,
            asked,
            sent,
            returned,
        })
    })?;
    Ok(address.ok_or("the batcher was not built")?)
}

impl<S: Allocate, L: Layer<S>> Handler<Event> for Batcher<S, L> {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        Some(Event::Life)
    }

    fn handle(&mut self, event: Event, cx: &Context<'_, Event>) {
        let is_due = match event {
            // It has timed out while it waited, and its asker has been told.
            Event::Request(request) if !request.done.is_wanted() => false,
            Event::Request(request) => {
                self.gathered.push(request);
                match self.gathered.len() {
                    // There are no timers during shutdown, and then nothing is worth waiting for.
                    1 => cx.after(GATHER, self.sent, Event::Deadline).is_err(),
                    rows => rows == ROWS,
                }
            }
            Event::Deadline(tick) => tick.key == self.sent,
            Event::Life(life) => life == LifeEvent::Stop,
            Event::Computed(Done { key: rows, result, .. }) => {
                self.answer(rows as usize, result);
                false
            }
        };
        if is_due && !self.gathered.is_empty() {
            self.send(cx);
        }
    }
}

impl<S: Allocate, L: Layer<S>> Batcher<S, L> {
    fn send(&mut self, cx: &Context<'_, Event>) {
        if let Err(error) = self.queue_batch(cx) {
            eprintln!("infer: {error}");
            // A completion that is dropped tells its asker so.
            return self.gathered.clear();
        }
        self.asked.extend(self.gathered.drain(..).map(|request| request.done));
        self.sent += 1;
        if self.sent - self.returned == BATCHES as u64 {
            self.pause = self.requests.hold().ok();
        }
    }

    /// Every call returns at once. The layer waits for the upload, on the device.
    fn queue_batch(&self, cx: &Context<'_, Event>) -> Outcome {
        let ([uploads, compute], rows) = (&self.streams, self.gathered.len());
        let mut batch = self.host.take()?;
        batch.set_len(rows * size_of::<Features>())?;
        for (row, request) in batch.view_mut::<Features>()?.iter_mut().zip(&self.gathered) {
            *row = request.features;
        }
        let mut batch = uploads.copy(&batch.share(), self.device.take()?)?;
        let mut scores = self.layer.run(compute, &mut batch, self.device.take()?)?;
        let scores = compute.copy(&mut scores, self.host.take()?)?;
        let delivered = compute.deliver(scores, cx.reserve(rows as u64, Event::Computed)?);
        Ok(delivered.map_err(|refused| {
            refused.payload.1.cancel();
            refused.reason
        })?)
    }

    fn answer(&mut self, rows: usize, result: Result<Owned<Buffer>, Failure>) {
        let scores = result.as_ref().map(|packet| packet.view::<Scores>().unwrap_or_default());
        for (row, done) in self.asked.drain(..rows).enumerate() {
            done.finish(scores.map(|scores| scores[row]).map_err(|failure| *failure));
        }
        self.returned += 1;
        self.pause = None;
    }
}

#[cfg(test)]
mod tests;
