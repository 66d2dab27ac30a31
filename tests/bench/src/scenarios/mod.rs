//! The jobs, and the parts of them that all contenders share.

#[cfg(target_os = "linux")]
pub mod chain;
pub mod hops;
pub mod probes;
#[cfg(target_os = "linux")]
pub mod timers;
pub mod workers;

use std::time::{Duration, Instant};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Sample, Scenario};
use crate::tally::{self, Message};

/// The room in every bounded queue.
pub const CAPACITY: usize = 1024;
/// How many messages the one-thread scenarios post before they drain.
pub const BATCH: usize = 64;
/// How many ids `by-id` posts to in turn.
pub const IDS: u32 = 8;
/// How many hear each message of a topic.
pub const SUBSCRIBERS: usize = 4;
/// The payload of `packets`: 256 bytes.
pub type Packet = [Message; 16];
/// Long enough for every contender's workers to fall asleep.
const REST: Duration = Duration::from_millis(2);

fn work_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Publishes from this thread. A topic cannot make it wait, so after each burst that would fit in
/// the queues it waits for all the subscribers, and none misses anything.
pub fn publish_in_step(budget: Budget, publish: impl Fn(Message) -> Result<()>) -> Result<Sample> {
    budget.time_fan_out(SUBSCRIBERS as u64, || {
        let (mut sequences, mut published) = (budget.sequences(), 0);
        while sequences.batch(CAPACITY, |sequence| {
            published = sequence + 1;
            publish(Message::new(sequence))
        })? {
            let start = Instant::now();
            while tally::count() < published * SUBSCRIBERS as u64 {
                if start.elapsed() > tally::PATIENCE {
                    return Err("a subscriber missed a message".into());
                }
                std::thread::yield_now();
            }
        }
        Ok(())
    })
}

/// One thread posts a batch to one queue, then drains it.
pub static SAME_THREAD: Scenario = Scenario::new("same-thread");
/// One thread posts once to each of a batch of queues, then drains them.
pub static IDLE_MAILBOXES: Scenario = Scenario::new("idle-mailboxes");
/// One producer and one worker.
pub static ONE_TO_ONE: Scenario = Scenario::new("1-to-1");
/// The same job on a bare ring, which is no peer.
pub static ONE_TO_ONE_FLOOR: Scenario = Scenario::new("1-to-1-floor");
/// Two producers, and two workers that share a queue.
pub static TWO_TO_TWO: Scenario = Scenario::new("2-to-2");
/// Eight producers, and four workers that share a queue.
pub static EIGHT_TO_FOUR: Scenario = Scenario::new("8-to-4");
/// `1-to-1` beside two threads that never sleep.
pub static BESIDE_HOGS: Scenario = Scenario::new("beside-hogs");
/// One producer and two workers, with 1 µs of work a message.
pub static SLOW_HANDLER: Scenario = Scenario::new("slow-handler");
/// The same with 200 ns of work.
pub static SHORT_CALLS: Scenario = Scenario::new("short-calls");
/// The time that two idle workers take over 16 messages of 200 µs.
pub static SLOW_BURST: Scenario = Scenario::new("slow-burst");
/// The time that two idle workers take over 63 quick messages behind one that sleeps for 10 ms.
pub static STRANDED: Scenario = Scenario::new("stranded");
/// One producer posts in turn to 64 serial handlers on two workers.
pub static HANDLERS_64: Scenario = Scenario::new("64-handlers");
/// The same with 100 handlers.
pub static HANDLERS_100: Scenario = Scenario::new("100-handlers");
/// The same with 1,000 handlers.
pub static HANDLERS_1000: Scenario = Scenario::new("1000-handlers");
/// One producer posts by numeric id to handlers on one worker.
pub static BY_ID: Scenario = Scenario::new("by-id");
/// One producer takes a packet and shares it with two handlers on two workers.
pub static PACKETS: Scenario = Scenario::new("packets");
/// Two threads bounce one message; an operation is there and back.
pub static PING_PONG: Scenario = Scenario::new("ping-pong");
/// A thread posts a request to a worker and blocks until it completes.
pub static ROUND_TRIP: Scenario = Scenario::new("round-trip");
/// A thread streams requests to a worker, and a callback hears each one complete.
pub static COMPLETIONS: Scenario = Scenario::new("completions");
/// A handler publishes batches to four subscribers, all on one worker.
pub static TOPIC: Scenario = Scenario::new("topic");
/// The same, a value at a time.
pub static TOPIC_SINGLY: Scenario = Scenario::new("topic-singly");
/// A thread publishes to four subscribers on two workers.
pub static TOPIC_2: Scenario = Scenario::new("topic-2");
/// A handler asks another with a time limit, and asks again when it has the answer. One worker.
pub static REQUEST_WITH_TIMEOUT: Scenario = Scenario::new("request-with-timeout");
/// The same on two.
pub static REQUEST_WITH_TIMEOUT_2: Scenario = Scenario::new("request-with-timeout-2");
/// The same on one, while a timer is armed that never fires.
pub static REQUEST_BESIDE_TIMER: Scenario = Scenario::new("request-beside-timer");
/// The time from a post to its handler, after 2 ms with no work.
pub static WAKE: Scenario = Scenario::new("wake");
/// The time from a lone post to its handler, while the poster streams to another on the one worker.
pub static BESIDE_STREAM: Scenario = Scenario::new("beside-stream");
/// The time from a handler's post to its handler, when the poster then sleeps. Two workers.
pub static POST_THEN_BLOCK: Scenario = Scenario::new("post-then-block");
/// The same, straight after rapid hops between the poster and a third handler.
pub static HOPS_THEN_BLOCK: Scenario = Scenario::new("hops-then-block");
/// The CPU time that two workers use in 20 ms with no work.
pub static IDLE: Scenario = Scenario::new("idle");
/// Two handlers pass one token, on one worker. Each `-2` is the same on two.
pub static PAIR: Scenario = Scenario::new("pair");
pub static PAIR_2: Scenario = Scenario::new("pair-2");
/// One token goes round 100 handlers.
pub static RING: Scenario = Scenario::new("ring");
pub static RING_2: Scenario = Scenario::new("ring-2");
/// 100 tokens go round 100 handlers.
pub static BUSY_RING: Scenario = Scenario::new("busy-ring");
pub static BUSY_RING_2: Scenario = Scenario::new("busy-ring-2");
/// 100 handlers pass 100 tokens, each time to a random one of them.
pub static MESH: Scenario = Scenario::new("mesh");
pub static MESH_2: Scenario = Scenario::new("mesh-2");

/// The order of the report. Scenarios that are not named here follow.
pub static ORDER: &[&Scenario] = &[
    &SAME_THREAD,
    &IDLE_MAILBOXES,
    &ONE_TO_ONE,
    &ONE_TO_ONE_FLOOR,
    &TWO_TO_TWO,
    &EIGHT_TO_FOUR,
    &BESIDE_HOGS,
    &SLOW_HANDLER,
    &SHORT_CALLS,
    &SLOW_BURST,
    &STRANDED,
    &HANDLERS_64,
    &HANDLERS_100,
    &HANDLERS_1000,
    &BY_ID,
    &PACKETS,
    &PING_PONG,
    &ROUND_TRIP,
    &COMPLETIONS,
    &TOPIC,
    &TOPIC_SINGLY,
    &TOPIC_2,
    &REQUEST_WITH_TIMEOUT,
    &REQUEST_WITH_TIMEOUT_2,
    &REQUEST_BESIDE_TIMER,
    &WAKE,
    &BESIDE_STREAM,
    &POST_THEN_BLOCK,
    &HOPS_THEN_BLOCK,
    &IDLE,
    &PAIR,
    &PAIR_2,
    &RING,
    &RING_2,
    &BUSY_RING,
    &BUSY_RING_2,
    &MESH,
    &MESH_2,
];
