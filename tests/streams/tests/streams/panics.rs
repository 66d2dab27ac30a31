//! Panics in what a host's streams call. The core's own tests have those of an engine.

use std::panic::resume_unwind;

use postlude::Sim;
use postlude::stream::{Allocate, HostKernel, Input, Stream, StreamError};
use postlude::trace::{self, Kind};

use crate::bench::LIMIT;
use crate::{heard, notified, pool};

struct Fragile;

impl Drop for Fragile {
    fn drop(&mut self) {
        resume_unwind(Box::new(()));
    }
}

#[test]
fn a_panic_in_output_len_hands_the_packet_back() {
    let sim = Sim::new();
    let stream = sim.stream(4).unwrap();
    let kernel = HostKernel::new(|_| resume_unwind(Box::new(())), |_, _| ());
    let output = stream.device_packets(1, 1).unwrap().take().unwrap();
    let refused = stream.launch(&kernel, [] as [Input<_>; 0], output).unwrap_err();
    assert_eq!((refused.reason, stream.figures().fault), (StreamError::WrongInputs, None));
}

#[test]
fn a_kernel_whose_destructor_panics_is_reported_and_stops_nothing() {
    let (pool, fragile) = (pool(), Fragile);
    let (hold, holding) = std::sync::mpsc::channel::<()>();
    pool.register(1, move |()| _ = holding.recv()).unwrap().post(()).unwrap();
    let stream = pool.stream(4).unwrap();
    let kernel = HostKernel::new(|_| Some(0), move |_, _| _ = std::hint::black_box(&fragile));
    let packets = stream.host_packets(1, 1).unwrap();
    drop(stream.launch(&kernel, [] as [Input<_>; 0], packets.take().unwrap()).unwrap());
    let outcome = notified(&stream);
    drop((kernel, hold));
    let report = pool.shutdown(LIMIT);
    assert_eq!((report.totals.panicked, report.timed_out, packets.figures().depth), (1, false, 0));
    assert_eq!(heard(outcome), Ok(()));
}

#[test]
fn a_trace_hook_that_panics_costs_a_stream_nothing() {
    thread_local!(static STARTLED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    trace::set_hook(|event| {
        if matches!(event.kind, Kind::Submit | Kind::Retire) && STARTLED.get() {
            resume_unwind(Box::new(()));
        }
    });
    STARTLED.set(true);
    let sim = Sim::new();
    let [ahead, behind] = [(); 2].map(|()| sim.stream(4).unwrap());
    behind.wait_for(&ahead).unwrap();
    let outcome = notified(&behind);
    assert!(sim.shutdown(LIMIT).is_clean());
    assert_eq!(heard(outcome), Ok(()));
    STARTLED.set(false);
}
