//! Each operation that fails is in its runtime's report, once.

use std::time::Duration;

use postlude::stream::{Allocate, HostKernel, Input, Stream};
use postlude::{Failure, Sim};

use crate::bench::LIMIT;
use crate::{notified, pool};

#[test]
fn a_kernels_panic_is_reported_after_its_stream_has_gone() {
    let pool = pool();
    let stream = pool.stream(4).unwrap();
    let kernel = HostKernel::new(|_| Some(0), |_, _| std::panic::resume_unwind(Box::new(())));
    let output = stream.host_packets(1, 1).unwrap().take().unwrap();
    drop(stream.launch(&kernel, [] as [Input<_>; 0], output).unwrap());
    drop(stream);
    let report = pool.shutdown(LIMIT);
    assert_eq!((report.failed, report.timed_out, report.is_clean()), (1, false, false));
}

#[test]
fn a_fault_is_counted_once_for_each_operation_that_it_ends() {
    for run_first in [false, true] {
        let sim = Sim::new();
        let [faulty, behind] = [(); 2].map(|()| sim.stream(4).unwrap());
        faulty.pause();
        behind.wait_for(&faulty).unwrap();
        drop([notified(&faulty), notified(&behind)]);
        run_first.then(|| sim.run_until_idle());
        faulty.fault(Failure::Device(700));
        faulty.fault(Failure::Device(700));
        drop((faulty, behind));
        assert_eq!(sim.shutdown(LIMIT).failed, 4);
    }
}

#[test]
fn what_shutdown_takes_from_a_paused_or_a_busy_stream_is_counted() {
    for limit in [Duration::ZERO, LIMIT] {
        let sim = Sim::new();
        let stream = sim.stream(4).unwrap();
        stream.pause();
        drop([notified(&stream), notified(&stream)]);
        let report = sim.shutdown(limit);
        assert_eq!((report.failed, report.is_clean()), (2, false));
    }
}
