//! The suite on the streams that need no device, and what is particular to each.

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../../src/bench.rs"]
mod bench;
mod chains;
mod crossing;
mod enqueue;
mod panics;
mod polling;
mod pump;
mod reports;
mod sim;
mod threads;
mod views;

use std::time::Duration;

use postlude::stream::{HostKernel, Stream};
use postlude::{Failure, Pending, ThreadPool};
use postlude_stream_conformance::Rig;

fn pool() -> ThreadPool {
    ThreadPool::builder().workers(1).build().unwrap()
}

/// Queues a completion that no runtime waits for.
fn notified(stream: &impl Stream) -> Pending<()> {
    let (done, outcome) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
    stream.notify(done).unwrap();
    outcome
}

/// The outcome, which must have come already.
fn heard(outcome: Pending<()>) -> Result<(), Failure> {
    postlude::wait(outcome, Duration::ZERO).unwrap()
}

fn adder() -> HostKernel {
    HostKernel::new(
        |lens| matches!(lens, [a, b] if a == b).then(|| lens[0]),
        |inputs, output| {
            for (sum, (a, b)) in output.iter_mut().zip(inputs[0].iter().zip(inputs[1])) {
                *sum = a.wrapping_add(*b);
            }
        },
    )
}

fn sum_and_difference(
    [a, b]: [&[u8]; 2],
    [sum, difference]: [&mut [u8]; 2],
) -> Result<(), Failure> {
    for (index, (a, b)) in a.iter().zip(b).enumerate() {
        (sum[index], difference[index]) = (a.wrapping_add(*b), a.wrapping_sub(*b));
    }
    Ok(())
}
