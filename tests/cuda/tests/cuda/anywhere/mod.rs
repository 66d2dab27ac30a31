//! What holds on a GPU and on the double alike.

mod enqueue;
mod migration;
pub mod thread_state;

use std::sync::mpsc;
use std::time::Duration;

use postlude::cuda::cudarc::driver::{CudaContext, result, sys};
use postlude::cuda::{CudaError, CudaStream, Device, Launch, View};
use postlude::stream::{
    Allocate, Buffer, HostStream, InFlight, Input, Location, Stream, StreamError,
};
use postlude::threads::ThreadStream;
use postlude::{Failure, SetupError, Task, ThreadPool};
use postlude_cuda_tests::{NO_INPUTS, PTX};
use postlude_stream_conformance::{Ending, Rig};

use crate::allocations;
use crate::bench::{Bench, LIMIT};
use crate::rig::{CudaRig, Driver};

postlude_stream_conformance::tests!(CudaRig::start());

#[test]
fn a_wrong_ordinal_is_an_error() {
    let _driver = Driver::start();
    for ordinal in [99, 1 << 32, usize::MAX] {
        let error = Device::open(ordinal).unwrap_err();
        assert!(matches!(error, CudaError::WrongOrdinal { devices: 1.., .. }), "{error}");
    }
}

#[test]
fn running_out_of_memory_is_an_error_that_harms_nothing() {
    let bench = Bench::on(CudaRig::start());
    let stream = &bench.streams[0];
    assert_eq!(stream.device_packets(1, 1 << 44).unwrap_err(), StreamError::OutOfMemory);
    stream.notify(bench.notice(0)).unwrap();
    bench.next().1.unwrap();
    bench.expect_silence();
}

#[test]
fn a_bad_kernel_or_launch_is_an_error_that_harms_nothing() {
    let bench = Bench::on(CudaRig::start());
    let (device, stream) = (&bench.rig.device, &bench.streams[0]);
    let too_wide = |lens: &[usize]| lens.is_empty().then_some(Launch::new(1, 4096, 0));
    // SAFETY: the only entry that exists takes no input, and does nothing.
    let load = |ptx, entry| unsafe { device.load_kernel(ptx, entry, too_wide) };
    for (ptx, entry) in [("not PTX", "do_nothing"), (PTX, "absent"), (PTX, "do\0nothing")] {
        let error = load(ptx, entry).unwrap_err();
        assert!(matches!(error, CudaError::BadKernel(_)), "{entry}: {error}");
    }
    let kernel = load(PTX, "do_nothing").unwrap();
    let refused = stream.launch(&kernel, NO_INPUTS, bench.device.take().unwrap()).unwrap_err();
    assert_eq!(refused.reason, StreamError::Driver(1));
    stream.deliver(refused.payload, bench.delivery(0)).unwrap();
    bench.next_packet();
}

#[test]
fn pageable_memory_is_refused() {
    let bench = Bench::on(CudaRig::start());
    let pageable = postlude::pool(1).unwrap().take(Buffer::from_static(&mut [])).unwrap();
    let refused = bench.streams[0].copy(&pageable.share(), bench.device.take().unwrap());
    assert_eq!(refused.unwrap_err().reason, StreamError::Unreachable(Location::Host));
}

#[test]
fn an_adopted_stream_reports_after_the_applications_own_work() {
    let bench = Bench::on(CudaRig::start());
    let own = CudaContext::new(0).unwrap().new_stream().unwrap();
    let device = Device::adopt(own.context().clone()).unwrap();
    let [adopted, other] = [(); 2].map(|()| device.adopt_stream(own.clone(), 8).unwrap());
    let mut packet = bench.device.take().unwrap();
    packet.set_len(3).unwrap();

    let gate = bench.rig.stall(&other, Ending::Resume);
    // SAFETY: the packet has three bytes, and the stream is given it next.
    unsafe { result::memset_d8_async(packet.span().address as _, 7, 3, own.cu_stream()) }.unwrap();
    adopted.deliver(packet, bench.delivery(0)).unwrap();
    bench.expect_silence();
    drop(gate);
    let (filled, stream) = (bench.next_packet().share(), &bench.streams[0]);
    assert_eq!(
        bench.read(stream, stream.copy(&filled, bench.host.take().unwrap()).unwrap()),
        [7; 3]
    );

    let error = device.adopt_stream(own.context().per_thread_stream(), 8).unwrap_err();
    assert!(matches!(error, CudaError::ForeignStream));
}

#[test]
fn a_capturing_stream_is_refused_and_its_capture_survives_other_streams_work() {
    let bench = Bench::on(CudaRig::start());
    let device = &bench.rig.device;
    let own = device.context().new_stream().unwrap();
    let adopted = device.adopt_stream(own.clone(), 8).unwrap();

    own.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    let refused = adopted.copy(&bench.packet(b"abc"), bench.device.take().unwrap()).unwrap_err();
    assert_eq!(refused.reason, StreamError::Capturing);
    assert!(matches!(device.adopt_stream(own.clone(), 8), Err(CudaError::Capturing)));
    bench.expect_silence();
    // SAFETY: the stream is live, and capturing. Its empty graph is left to the process's end.
    unsafe { result::stream::end_capture(own.cu_stream()) }.unwrap();

    adopted.deliver(refused.payload, bench.delivery(0)).unwrap();
    bench.next_packet();
}

#[test]
fn a_kernel_fault_closes_the_whole_device_and_shutdown_returns() {
    let bench = Bench::on(CudaRig::start());
    let [guilty, busy, idle] = &bench.streams;
    let stalled = bench.rig.stall(busy, Ending::Resume);
    busy.notify(bench.notice(0)).unwrap();
    drop(bench.rig.stall(guilty, Ending::Fault));

    let fault = Failure::Device(700);
    assert_eq!(bench.next().1.unwrap_err(), fault);
    bench.until("the idle stream's fault", || idle.figures().fault == Some(fault));
    assert_eq!(idle.wait_for(busy), Err(StreamError::Faulted(fault)));
    assert_eq!(idle.host_packets(1, 1).unwrap_err(), StreamError::Faulted(fault));
    drop(stalled);
    let report = bench.rig.device.shutdown(LIMIT);
    assert!(
        !report.timed_out && report.fault == Some(fault) && report.quarantined > 0,
        "{report:?}"
    );
}

#[test]
fn shutdown_lets_a_closure_queue_its_follow_up_and_refuses_outsiders() {
    let rig = CudaRig::start();
    let pool = ThreadPool::builder().workers(1).build().unwrap();
    let (tasks, first) = (pool.register(4, Task::run).unwrap().address(), rig.stream());
    let (sender, heard) = mpsc::channel();
    let captured = (rig.stream(), tasks.clone(), sender);
    let (device, probe) = (&rig.device, rig.stream());
    let gate = rig.stall(&first, Ending::Resume);
    let pass_on = move |_| {
        let (second, tasks, sender) = captured;
        second.then(&tasks, move |status| sender.send(status).unwrap()).unwrap();
    };
    first.then(&tasks, pass_on).unwrap();

    let report = std::thread::scope(|scope| {
        let shutdown = scope.spawn(|| device.shutdown(LIMIT));
        while probe.wait_for(&probe) != Err(StreamError::Closed) {
            std::thread::yield_now();
        }
        drop(gate);
        shutdown.join().unwrap()
    });
    assert_eq!((heard.try_recv(), report.timed_out, report.failed), (Ok(Ok(())), false, 0));
    assert!(matches!(device.stream(1), Err(CudaError::Setup(SetupError::ShuttingDown))));
}

#[test]
fn shutdown_fails_the_work_left_at_its_deadline() {
    let bench = Bench::on(CudaRig::start());
    let stream = &bench.streams[0];
    let gate = bench.rig.stall(stream, Ending::Resume);
    stream.deliver(bench.device.take().unwrap(), bench.delivery(0)).unwrap();
    let report = bench.rig.device.shutdown(Duration::from_millis(10));
    assert!(report.timed_out && report.quarantined > 0, "{report:?}");
    assert_eq!(bench.next().1.unwrap_err(), Failure::ShuttingDown);
    assert_eq!((stream.figures().pending, bench.device.figures().depth), (0, 1));
    drop(gate);
}

#[test]
fn operations_allocate_nothing_on_any_thread_on_a_gpu_or_the_pool() {
    fn allocations_of<S: Allocate>(
        pool: &ThreadPool,
        [first, second]: [S; 2],
        enqueue: impl Fn(&S, InFlight<S>) -> InFlight<S>,
    ) -> u64 {
        let host = first.host_packets(2, 64).unwrap();
        let device = first.device_packets(1, 64).unwrap();
        let (tasks, replies) = (pool.register(1, Task::run).unwrap(), postlude::pool(1).unwrap());
        // A constructor runs on the thread that advances the stream. With no dispatcher to tell,
        // that is the stream's own.
        let nobodys = postlude::mailbox::<()>(1).unwrap();
        first.notify(nobodys.reserve(0, |_| allocations::count_this_thread()).unwrap()).unwrap();
        while first.figures().pending > 0 {
            std::thread::yield_now();
        }
        tasks.post(Task::new(allocations::count_this_thread)).unwrap();
        pool.wait_idle(LIMIT).unwrap();
        let round = |_| {
            let mut packet = host.take().unwrap();
            packet.write(b"abc").unwrap();
            let there = first.copy_range(&packet.share(), 1.., device.take().unwrap(), 1).unwrap();
            let mut there = enqueue(&second, first.fill(there, 0..1, 0).unwrap());
            let back = second.copy(&mut there, host.take().unwrap()).unwrap();
            drop(there);
            let (done, outcome) = postlude::wait(replies.room(), LIMIT).unwrap().reply();
            second.deliver(back, done).unwrap();
            second.then(&tasks, |status| status.unwrap()).unwrap();
            pool.wait(outcome, LIMIT).unwrap().unwrap();
            pool.wait_idle(LIMIT).unwrap();
        };
        (0..3).for_each(round);
        let before = allocations::so_far();
        (0..100).for_each(round);
        allocations::so_far() - before
    }

    let rig = CudaRig::start();
    let pool = ThreadPool::builder().workers(1).build().unwrap();
    allocations::count_this_thread();
    let default = rig.device.context().default_stream();
    let on_gpu = |stream: &CudaStream, packet| {
        stream.wait_for_external(&default).unwrap();
        let cleared = stream.enqueue(NO_INPUTS, [(packet, 3)], |own, [], [span]| {
            // SAFETY: it is written on the closure's stream.
            own.memset_zeros(&mut unsafe { View::<u8>::new(own, span) }.unwrap())
        });
        cleared.map(|[packet]| packet).unwrap()
    };
    let on_pool = |stream: &ThreadStream, packet| {
        stream.enqueue(Input::NONE, [(packet, 3)], |_, _| Ok(())).map(|[packet]| packet).unwrap()
    };
    assert_eq!(allocations_of(&pool, [rig.stream(), rig.stream()], on_gpu), 0);
    assert_eq!(allocations_of(&pool, [(); 2].map(|()| pool.stream(16).unwrap()), on_pool), 0);
    assert!(allocations::so_far() > 0, "setting up allocates, and is counted");
}
