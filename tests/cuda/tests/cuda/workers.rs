//! Idle workers that ask the device themselves, on the double, which knows who asked.
//!
//! Spells of spinning are made long here, so that no result depends on the machine's speed.

use std::sync::Barrier;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use cuda_double::{Double, Thread};
use cudarc::driver::result;
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
use postlude::backend::spins_in;
use postlude::cuda::CudaStream;
use postlude::stream::{Stream, StreamError};
use postlude::{Address, Done, Failure, RefusedExt, Task, ThreadPool};
use postlude_stream_conformance::{Ending, Rig};

use crate::anywhere::thread_state::stays_asleep;
use crate::bench::{Bench, LIMIT};
use crate::rig::{CudaRig, on_double};

const DEVICES_THREAD: Option<&str> = Some("postlude-cuda");

/// One worker, which says which thread it is whenever it hears.
struct Listener {
    inbox: Address<Done<()>>,
    tasks: Address<Task>,
    heard: Receiver<(Result<(), Failure>, Thread)>,
    _pool: ThreadPool,
}

impl Listener {
    fn spinning_for(spin: Duration) -> Self {
        let (pool, (sender, heard)) =
            (ThreadPool::builder().workers(1).spin(spin).build().unwrap(), mpsc::channel());
        let hear = move |done: Done<()>| sender.send((done.result, Thread::current())).unwrap();
        let (inbox, tasks) = (
            pool.register(4, hear).unwrap().address(),
            pool.register(4, Task::run).unwrap().address(),
        );
        Self { inbox, tasks, heard, _pool: pool }
    }

    /// Wakes the worker, and has it call `closure`.
    fn call<R: Send + 'static>(&self, closure: impl FnOnce() -> R + Send + 'static) -> R {
        let (sender, result) = mpsc::channel();
        self.tasks.post(Task::new(move || sender.send(closure()).unwrap())).unwrap();
        result.recv().unwrap()
    }

    /// The changes of thread from the one that queued, by way of the finder, to the worker.
    fn moves(&self, double: &Double, queued_by: Thread) -> u32 {
        let (result, worker) = self.heard.recv_timeout(LIMIT).unwrap();
        let finder = result.map(|()| double.last_finder()).unwrap().unwrap();
        u32::from(finder != queued_by) + u32::from(worker != finder)
    }
}

/// With one CPU nothing spins, so there is nothing to test.
fn bench() -> Option<Bench<CudaRig>> {
    let bench = on_double(Double::start(1));
    bench.rig.device.set_spin(LIMIT);
    (spins_in(LIMIT) > 0).then_some(bench)
}

fn notify(stream: &CudaStream, inbox: &Address<Done<()>>) -> Result<(), StreamError> {
    stream.wait_for(stream)?;
    Ok(stream.notify(inbox.completion()?)?)
}

#[test]
fn a_completion_moves_once_to_a_worker_that_is_awake_and_twice_to_one_that_sleeps() {
    let Some(bench) = bench() else { return };
    let (double, stream) = (bench.rig.double(), &bench.streams[0]);
    let asleep = Listener::spinning_for(Duration::ZERO);
    notify(stream, &asleep.inbox).unwrap();
    assert_eq!(asleep.moves(double, Thread::current()), 2);

    double.blind_threads(DEVICES_THREAD);
    let awake = Listener::spinning_for(LIMIT);
    // A worker that was kept from its CPU may have gone to sleep all the same.
    let keep_awake = || {
        bench.until("the worker's find", || (awake.call(|| ()), stream.figures().pending).1 == 0);
    };
    notify(stream, &awake.inbox).unwrap();
    keep_awake();
    assert_eq!(awake.moves(double, Thread::current()), 1);

    stream.wait_for(stream).unwrap();
    stream.notify(awake.inbox.request(LIMIT, 0, Done::from).unwrap().0).unwrap();
    keep_awake();
    assert_eq!(awake.moves(double, Thread::current()), 1);
}

#[test]
fn what_a_handler_queues_never_leaves_its_worker_even_during_a_capture() {
    let Some(bench) = bench() else { return };
    let (double, listener) =
        (bench.rig.double(), Listener::spinning_for(Duration::from_micros(20)));
    let own = bench.rig.device.context().new_stream().unwrap();
    own.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    double.blind_threads(DEVICES_THREAD);
    let captured = Box::new((bench.streams[0].clone(), listener.inbox.clone()));
    let worker =
        listener.call(move || notify(&captured.0, &captured.1).map(|()| Thread::current()));
    assert_eq!(listener.moves(double, worker.unwrap()), 0);
    // SAFETY: the stream is live, and capturing.
    unsafe { result::stream::end_capture(own.cu_stream()) }.unwrap();
}

#[test]
fn a_worker_asks_for_no_other_pool_and_does_other_work_while_it_waits() {
    let Some(bench) = bench() else { return };
    let (double, stream) = (bench.rig.double(), &bench.streams[0]);
    let (stranger, asleep) =
        (Listener::spinning_for(LIMIT), Listener::spinning_for(Duration::ZERO));
    double.blind_threads(DEVICES_THREAD);
    notify(stream, &asleep.inbox).unwrap();
    (0..100).for_each(|_| stranger.call(|| ()));
    assert_eq!(stream.figures().pending, 2);
    double.blind_threads(None);
    assert_eq!(asleep.moves(double, Thread::current()), 2);

    let _gate = bench.rig.stall(stream, Ending::Resume);
    notify(stream, &stranger.inbox).unwrap();
    assert_eq!((0..100).map(|it| stranger.call(move || it)).sum::<u32>(), 4950);
    bench.rig.device.shutdown(Duration::ZERO);
    assert_eq!(stranger.heard.recv_timeout(LIMIT).unwrap().0, Err(Failure::ShuttingDown));
}

#[test]
fn a_worker_sleeps_through_a_long_kernel_and_the_devices_thread_takes_over() {
    let bench = on_double(Double::start(1));
    let listener = Listener::spinning_for(Duration::from_micros(20));
    let gate = bench.rig.stall(&bench.streams[0], Ending::Resume);
    let captured = Box::new((bench.streams[0].clone(), listener.inbox.clone()));
    let worker = listener
        .call(move || notify(&captured.0, &captured.1).map(|()| Thread::current()))
        .unwrap();
    bench.until("the worker's sleep", || stays_asleep(worker));
    drop(gate);
    assert_eq!(listener.heard.recv_timeout(LIMIT).unwrap().0, Ok(()));
    bench.until("its next sleep", || stays_asleep(worker));
}

#[test]
fn a_worker_that_is_blocked_while_it_asks_leaves_new_work_to_the_others() {
    static BLOCKED: Barrier = Barrier::new(2);
    let block = |_: Done<()>| (0..2).for_each(|_| _ = BLOCKED.wait());

    let Some(bench) = bench() else { return };
    bench.rig.double().blind_threads(DEVICES_THREAD);
    let (pool, (sender, heard)) =
        (ThreadPool::builder().workers(2).name("asker").build().unwrap(), mpsc::channel());
    let (tasks, inbox) = (pool.register(4, Task::run).unwrap(), pool.register(1, |()| ()).unwrap());
    let captured = Box::new((bench.streams[0].clone(), inbox.reserve(0, block).unwrap()));
    let queue = move || {
        captured.0.wait_for(&captured.0).and(captured.0.notify(captured.1).drop_payload()).unwrap()
    };
    let workers = threads_named("asker");
    assert_eq!(workers.len(), 2);
    let are_asleep = || workers.iter().all(|&worker| stays_asleep(worker));
    bench.until("the workers' sleep", are_asleep);
    tasks.post(Task::new(queue)).unwrap();
    BLOCKED.wait();
    bench.until("the other worker's sleep", are_asleep);
    tasks.post(Task::new(move || sender.send(()).unwrap())).unwrap();
    let outcome = heard.recv_timeout(LIMIT);
    BLOCKED.wait();
    assert_eq!(outcome, Ok(()));
}

#[test]
fn a_worker_stops_asking_once_the_device_owes_its_pool_nothing() {
    let Some(bench) = bench() else { return };
    let (listener, stream) = (Listener::spinning_for(Duration::from_micros(20)), &bench.streams[0]);
    bench.rig.device.set_spin(Duration::MAX);
    notify(stream, &listener.inbox).unwrap();
    listener.heard.recv_timeout(LIMIT).unwrap().0.unwrap();
    let _gate = bench.rig.stall(stream, Ending::Resume);
    let (done, _outcome) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
    stream.notify(done).unwrap();
    let worker = listener.call(Thread::current);
    bench.until("the worker's sleep", || stays_asleep(worker));
}

fn threads_named(prefix: &str) -> Vec<Thread> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let named = threads.filter(|it| {
        std::fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name.starts_with(prefix))
    });
    named.map(|it| Thread(it.file_name().to_str().unwrap().parse().unwrap())).collect()
}
