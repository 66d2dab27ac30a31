//! Two devices' contexts on one thread, and which codes ruin one. These need the double.

use std::sync::mpsc;

use cuda_double::{Double, code};
use postlude::cuda::Device;
use postlude::stream::{Allocate, Stream, StreamError};
use postlude::{Failure, Sim, Task};
use postlude_cuda_tests::Kernels;

use crate::bench::LIMIT;
use crate::rig::{context_of, current_context};

#[test]
fn a_closure_runs_in_its_streams_context_while_anothers_is_current() {
    let _double = Double::start(1);
    let [first, second] = [0, 1].map(|ordinal| Device::open(ordinal).unwrap());
    let (sim, stream, (sender, seen)) = (Sim::new(), first.stream(4).unwrap(), mpsc::channel());
    let tasks = sim.register(4, Task::run).unwrap();
    stream.then(&tasks, move |_| sender.send(current_context()).unwrap()).unwrap();
    second.context().bind_to_thread().unwrap();
    while stream.figures().pending > 0 {
        sim.run_until_idle();
    }
    assert_eq!((seen.try_recv(), current_context()), (Ok(context_of(&first)), context_of(&second)));
}

#[test]
fn a_devices_end_leaves_the_callers_context_as_it_was() {
    let double = Double::start(1);
    let [kept, ended] = [0, 1].map(|ordinal| Device::open(ordinal).unwrap());
    let before = double.live_objects();
    let stream = ended.adopt_stream(ended.context().new_stream().unwrap(), 2).unwrap();
    let late = (stream.host_packets(1, 1).unwrap(), ended.stream(1).unwrap());
    drop((stream.device_packets(1, 1), Kernels::load(&ended), stream));

    kept.context().bind_to_thread().unwrap();
    ended.shutdown(LIMIT);
    assert_eq!(current_context(), context_of(&kept));
    drop((late, ended));
    assert_eq!((current_context(), double.live_objects()), (context_of(&kept), before - 1));
}

#[test]
fn the_codes_that_fault_a_device_are_those_that_ruin_a_context() {
    // The header is silent on these two, which are uncorrectable errors of the hardware.
    let expected = [&[214, 220][..], &code::STICKY].concat();
    // cudarc has a variant for each code, and no other number may pass through it.
    let codes = [1..=8, 34..=34, 36..=36, 46..=46, 100..=102, 200..=202, 205..=226, 300..=304]
        .into_iter()
        .chain([
            400..=402,
            500..=500,
            600..=600,
            700..=705,
            708..=721,
            800..=812,
            900..=916,
            999..=999,
        ]);
    let is_fault = |&code: &u32| {
        let double = Double::start(1);
        let device = Device::open(0).unwrap();
        let (stream, packets) =
            (device.stream(2).unwrap(), device.stream(1).unwrap().device_packets(2, 1).unwrap());
        let mut from = packets.take().unwrap();
        from.set_len(1).unwrap();
        double.fail_next("cuMemcpyDtoDAsync_v2", code);
        let reason = stream.copy(&from.share(), packets.take().unwrap()).unwrap_err().reason;
        let fault = device.shutdown(LIMIT).fault;
        assert!(fault.is_none_or(|fault| fault == Failure::Device(code)));
        assert_eq!(reason, fault.map_or(StreamError::Driver(code), StreamError::Faulted));
        fault.is_some()
    };
    assert_eq!(codes.flatten().filter(is_fault).collect::<Vec<_>>(), expected);
}

#[test]
fn another_devices_refusal_of_an_allocation_fails_only_that_call() {
    let double = Double::start(1);
    let device = Device::open(0).unwrap();
    let (stream, refusal) = (device.stream(2).unwrap(), StreamError::Driver(code::EXTERNAL_DEVICE));
    double.fail_next("cuMemHostAlloc", code::EXTERNAL_DEVICE);
    assert_eq!(stream.host_packets(1, 1).unwrap_err(), refusal);
    double.fail_next("cuMemAlloc_v2", code::EXTERNAL_DEVICE);
    assert_eq!(stream.device_packets(1, 1).unwrap_err(), refusal);

    let (host, there) = (stream.host_packets(1, 1).unwrap(), stream.device_packets(1, 1).unwrap());
    drop(stream.copy(&host.take().unwrap().share(), there.take().unwrap()).unwrap());
    let report = device.shutdown(LIMIT);
    assert_eq!((report.fault, report.failed), (None, 0));
}
