//! However many streams wait for each other, nothing recurses.

use std::thread;
use std::time::Duration;

use postlude::sim::SimStream;
use postlude::stream::Stream;
use postlude::{Failure, Sim};

use crate::{heard, notified};

/// No frame is small enough for this many to fit in the stack.
const STREAMS: usize = 10_000;

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

/// The first of a chain in which each waits for the last, which is paused, and the chain's end.
fn chain(sim: &Sim) -> (SimStream, SimStream) {
    let first = sim.stream(2).unwrap();
    first.pause();
    let last = (1..STREAMS).fold(first.clone(), |ahead, _| {
        let stream = sim.stream(2).unwrap();
        stream.wait_for(&ahead).unwrap();
        stream
    });
    (first, last)
}

#[test]
fn a_long_chain_of_streams_is_shut_down_on_a_small_stack() {
    on_a_small_stack(|| {
        let sim = Sim::new();
        let outcome = notified(&chain(&sim).1);
        sim.run_until_idle();
        assert_eq!(sim.shutdown(Duration::ZERO).failed, 2 * STREAMS as u64 - 1);
        assert_eq!(heard(outcome), Err(Failure::ShuttingDown));
    });
}

#[test]
fn a_long_chain_of_streams_is_faulted_during_shutdown_on_a_small_stack() {
    on_a_small_stack(|| {
        let sim = Sim::new();
        let (first, last) = chain(&sim);
        let outcome = notified(&last);
        sim.run_until_idle();
        sim.request_shutdown(Duration::MAX);
        first.fault(Failure::Device(700));
        assert_eq!(heard(outcome), Err(Failure::Device(700)));
    });
}

#[test]
fn a_long_chain_that_crosses_between_two_runtimes_is_shut_down_on_a_small_stack() {
    on_a_small_stack(|| {
        let sims = [Sim::new(), Sim::new()];
        let first = sims[0].stream(2).unwrap();
        first.pause();
        drop((1..STREAMS).fold(first, |ahead, index| {
            let stream = sims[index % 2].stream(2).unwrap();
            stream.wait_for(&ahead).unwrap();
            stream
        }));
        sims.iter().for_each(|sim| _ = sim.run_until_idle());
        let reports = sims.each_ref().map(|sim| sim.shutdown(Duration::ZERO));
        assert_eq!(reports[0].failed + reports[1].failed, 2 * (STREAMS as u64 - 1));
        assert!(reports.iter().all(|report| report.timed_out && report.leaked == 0));
    });
}
