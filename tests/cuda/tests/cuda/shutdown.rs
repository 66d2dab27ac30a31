//! A device's shutdown on the double: what it waits for, what it reports, and its limit.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use cuda_double::Double;
use postlude::cuda::{CudaStream, Device};
use postlude::stream::{Stream, StreamError};
use postlude::{Done, Failure, Group, LifeEvent, Pending, ThreadPool, with_context, with_life};
use postlude_stream_conformance::{Ending, Rig};

use crate::bench::{Bench, LIMIT};
use crate::rig::{CudaRig, Driver};

fn bench() -> Bench<CudaRig> {
    Bench::on(CudaRig::on(Driver::Double(Double::start(1))))
}

fn notified(stream: &CudaStream) -> Pending<()> {
    let (done, outcome) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
    stream.notify(done).unwrap();
    outcome
}

#[test]
fn a_device_that_shuts_down_with_time_to_spare_finishes_what_waits_for_another() {
    let bench = bench();
    let second = Device::open(1).unwrap();
    let [behind, probe] = [(); 2].map(|()| second.stream(8).unwrap());
    let gate = bench.rig.stall(&bench.streams[0], Ending::Resume);
    behind.wait_for(&bench.streams[0]).unwrap();
    behind.notify(bench.notice(0)).unwrap();
    let report = thread::scope(|scope| {
        let shutdown = scope.spawn(|| second.shutdown(LIMIT));
        bench.until("the shutdown", || probe.wait_for(&probe) == Err(StreamError::Closed));
        drop(gate);
        shutdown.join().unwrap()
    });
    assert_eq!((bench.next().1.is_ok(), report.timed_out, report.failed), (true, false, 0));
}

#[test]
fn a_device_frees_nothing_behind_work_that_another_device_gave_up() {
    let bench = bench();
    let second = Device::open(1).unwrap();
    let behind = second.stream(8).unwrap();
    let _gate = bench.rig.stall(&bench.streams[0], Ending::Resume);
    behind.wait_for(&bench.streams[0]).unwrap();
    let outcome = notified(&behind);
    assert!(bench.rig.device.shutdown(Duration::ZERO).timed_out);
    assert_eq!(postlude::wait(outcome, LIMIT), Ok(Err(Failure::ShuttingDown)));
    drop(behind);
    let freed = bench.rig.double().calls("cuStreamDestroy");
    assert_eq!(second.shutdown(LIMIT).failed, 2);
    assert_eq!(bench.rig.double().calls("cuStreamDestroy"), freed);
}

#[test]
fn a_devices_shutdown_waits_for_a_submit_that_it_had_admitted() {
    let bench = bench();
    let (double, device) = (bench.rig.double(), &bench.rig.device);
    let ([slow, probe, _], recorded) = (&bench.streams, double.calls("cuEventRecord"));
    double.hold_calls(Some("cuEventRecord"));
    let (sender, returned) = mpsc::channel();
    let report = thread::scope(|scope| {
        scope.spawn(|| slow.wait_for(slow).unwrap());
        bench.until("the submit", || double.calls("cuEventRecord") > recorded);
        scope.spawn(move || sender.send(device.shutdown(LIMIT)));
        let refusal = || probe.notify(bench.notice(0)).err().map(|refused| refused.reason);
        bench.until("the shutdown", || refusal() == Some(StreamError::Closed));
        // A shutdown that did not wait has this long to show it.
        let early = returned.recv_timeout(Duration::from_millis(200));
        double.hold_calls(None);
        early.or_else(|_| returned.recv()).unwrap()
    });
    assert_eq!((slow.figures().fault, slow.figures().pending), (None, 0));
    assert_eq!((report.timed_out, report.failed), (false, 0));
}

#[test]
fn the_losses_of_a_stream_that_has_gone_stay_in_the_report() {
    let bench = bench();
    let stream = bench.rig.stream();
    let gate = bench.rig.stall(&stream, Ending::Fault);
    let dropped_late = stream.copy(&bench.packet(b"abc"), bench.device.take().unwrap()).unwrap();
    drop(gate);
    bench.until("the fault", || stream.figures().pending == 0);
    drop(dropped_late);
    let figures = stream.figures();
    drop(stream);
    let report = bench.rig.device.shutdown(LIMIT);
    assert!(figures.failed > 0);
    assert_eq!((report.failed, report.quarantined), (figures.failed, figures.quarantined));
}

#[test]
fn shutdown_keeps_its_limit_while_a_constructor_blocks_the_devices_thread() {
    static BLOCKED: Barrier = Barrier::new(2);
    let block = |_: Done<()>| (0..2).for_each(|_| _ = BLOCKED.wait());

    let bench = bench();
    let ([stuck, other, _], device) = (&bench.streams, &bench.rig.device);
    let inbox = postlude::mailbox::<()>(1).unwrap();
    stuck.notify(inbox.reserve(0, block).unwrap()).unwrap();
    BLOCKED.wait();
    let (behind, beside) = (notified(stuck), notified(other));

    let (sender, returned) = mpsc::channel();
    let (report, beside) = thread::scope(|scope| {
        scope.spawn(move || sender.send(device.shutdown(Duration::from_millis(10))));
        let report = returned.recv_timeout(Duration::from_secs(10));
        let beside = postlude::wait(beside, Duration::from_secs(10));
        BLOCKED.wait();
        (report, beside)
    });
    assert!(report.unwrap().timed_out);
    assert_eq!(beside, Ok(Err(Failure::ShuttingDown)));
    assert_eq!(postlude::wait(behind, LIMIT), Ok(Err(Failure::ShuttingDown)));
}

#[test]
fn a_panic_whose_payload_panics_too_does_not_cost_the_devices_thread() {
    struct Fragile;

    impl Drop for Fragile {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }

    let bench = bench();
    let (stream, inbox) = (&bench.streams[0], postlude::mailbox::<()>(1).unwrap());
    let broken = |_: Done<()>| std::panic::resume_unwind(Box::new(Fragile));
    stream.notify(inbox.reserve(0, broken).unwrap()).unwrap();
    assert_eq!(postlude::wait(notified(stream), Duration::from_secs(10)), Ok(Ok(())));
}

#[test]
fn a_long_chain_of_streams_is_failed_at_the_deadline_without_recursion() {
    const STREAMS: u64 = 5_000;

    let bench = bench();
    let _gate = bench.rig.stall(&bench.streams[0], Ending::Resume);
    let streams: Vec<_> = (0..STREAMS).map(|_| bench.rig.device.stream(2).unwrap()).collect();
    let last = streams.into_iter().fold(bench.streams[0].clone(), |ahead, stream| {
        stream.wait_for(&ahead).unwrap();
        stream
    });
    let outcome = notified(&last);
    let report = bench.rig.device.shutdown(Duration::ZERO);
    assert!(report.timed_out, "{report:?}");
    assert_eq!(postlude::wait(outcome, LIMIT), Ok(Err(Failure::ShuttingDown)));
}

#[test]
fn a_group_lets_a_handler_that_is_told_to_stop_use_a_device_and_hear_back() {
    let (bench, pool) = (bench(), ThreadPool::builder().workers(1).build().unwrap());
    let group = Group::new(&[&bench.rig.device, &pool]).unwrap();
    let (stream, (outcomes, heard)) = (bench.streams[0].clone(), mpsc::channel());
    let flusher = with_context(move |event, cx| match event {
        Ok(LifeEvent::Start) => {}
        Ok(LifeEvent::Stop) => stream.notify(cx.reserve(0, Err).unwrap()).unwrap(),
        Err(Done { result, .. }) => outcomes.send(result).unwrap(),
    });
    pool.register(1, with_life(Ok, flusher)).unwrap();
    let report = group.shutdown(LIMIT);
    assert_eq!((heard.try_recv(), report.is_clean()), (Ok(Ok(())), true), "{report}");
    assert_eq!(bench.streams[0].wait_for(&bench.streams[1]), Err(StreamError::Closed));
}

#[test]
fn a_groups_device_keeps_the_limit_that_a_runtime_was_asked_for_and_is_in_its_report() {
    let (bench, pool) = (bench(), ThreadPool::builder().workers(1).build().unwrap());
    let group = Group::new(&[&pool, &bench.rig.device]).unwrap();
    let _gate = bench.rig.stall(&bench.streams[0], Ending::Resume);
    pool.request_shutdown(Duration::from_millis(5));
    let report = group.shutdown(Duration::MAX);
    assert!(report.timed_out && report.failed > 0 && !report.is_clean(), "{report}");
}
