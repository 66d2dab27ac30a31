//! What a call does to its thread: to its context, to a capture, and while the driver blocks.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use cuda_double::Thread;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
use cudarc::driver::{result, sys};
use postlude::cuda::Device;
use postlude::stream::{Allocate, Stream};
use postlude::{Task, ThreadPool};
use postlude_cuda_tests::Kernels;
use postlude_stream_conformance::{Ending, Rig};

use crate::bench::{Bench, LIMIT};
use crate::rig::{CudaRig, Driver, context_of, current_context};

#[test]
fn a_closure_runs_in_its_streams_context_and_leaves_its_worker_with_none() {
    let rig = CudaRig::start();
    let pool = ThreadPool::builder().workers(1).build().unwrap();
    let (tasks, (sender, seen)) = (pool.register(4, Task::run).unwrap(), mpsc::channel());
    let (stream, after) = (rig.stream(), sender.clone());
    stream.wait_for(&stream).unwrap();
    stream.then(&tasks, move |_| sender.send(current_context()).unwrap()).unwrap();
    assert_eq!(seen.recv(), Ok(context_of(&rig.device)));
    tasks.post(Task::new(move || after.send(current_context()).unwrap())).unwrap();
    assert_eq!(seen.recv(), Ok(None));
}

#[test]
fn dropping_a_device_gives_no_context_to_a_thread_that_had_none() {
    let _driver = Driver::start();
    let device = Device::open(0).unwrap();
    drop((device.stream(1).unwrap().device_packets(1, 1), Kernels::load(&device)));
    let after = thread::spawn(move || {
        drop(device);
        current_context()
    });
    assert_eq!(after.join().unwrap(), None);
}

#[test]
fn setting_up_and_shutting_down_leave_a_capture_unharmed() {
    let rig = CudaRig::start();
    let own = rig.device.context().new_stream().unwrap();
    let everything = || {
        let device = Device::open(0).unwrap();
        let (stream, kernels) = (device.stream(4).unwrap(), Kernels::load(&device).unwrap());
        // The second time, each frees what the first made.
        for _ in 0..2 {
            let (host, there) =
                (stream.host_packets(1, 8).unwrap(), stream.device_packets(1, 8).unwrap());
            let (done, outcome) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
            let copied = stream.copy(&host.take().unwrap().share(), there.take().unwrap());
            stream.deliver(copied.unwrap(), done).unwrap();
            postlude::wait(outcome, LIMIT).unwrap().unwrap();
        }
        drop((stream, kernels));
        assert_eq!(device.shutdown(LIMIT).failed, 0);
    };
    own.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    everything();
    thread::scope(|scope| _ = scope.spawn(everything));
    // SAFETY: the stream is live, and capturing. Its empty graph is left to the process's end.
    unsafe { result::stream::end_capture(own.cu_stream()) }.unwrap();

    let mut mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    // SAFETY: it only swaps a mode with the thread's.
    unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result().unwrap();
    assert_eq!(mode, CU_STREAM_CAPTURE_MODE_GLOBAL, "the thread's mode has changed");
}

/// How often a thread has gone to sleep, if it is asleep now.
fn naps_of(Thread(thread): Thread) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).ok()?;
    let naps = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches"));
    naps.filter(|_| status.contains("(sleeping)")).map(Into::into)
}

/// Whether a thread sleeps through a stretch of time, and is not only napping.
pub fn stays_asleep(thread: Thread) -> bool {
    let before = naps_of(thread);
    thread::sleep(Duration::from_millis(20));
    before.is_some() && naps_of(thread) == before
}

#[test]
fn behind_a_call_that_the_driver_blocks_another_thread_sleeps() {
    const EACH: u64 = 2000;

    let bench = Bench::on(CudaRig::start());
    let (stream, packets) = (bench.rig.device.stream(8192).unwrap(), &bench.device);
    let gate = bench.rig.stall(&stream, Ending::Resume);
    let (sender, started) = mpsc::channel();
    let from = bench.packet(b"abc");
    let submit = || {
        sender.send(Thread::current()).unwrap();
        let first = stream.copy(&from, packets.take().unwrap()).unwrap();
        drop((1..EACH).fold(first, |packet, _| stream.copy(&from, packet).unwrap()));
    };
    thread::scope(|scope| {
        let _open_before_the_join = gate;
        let threads = [(); 2].map(|()| (scope.spawn(submit), started.recv().unwrap()).1);
        bench.until("a thread that sleeps", || threads.into_iter().any(stays_asleep));
        assert!(stream.figures().accepted < 2 * EACH);
    });
    stream.notify(bench.notice(0)).unwrap();
    bench.next().1.unwrap();
}
