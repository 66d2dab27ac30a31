use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use postlude::stream::{
    Allocate, HostKernel, HostStream, InFlight, Input, Packets, Stream, StreamError,
};
use postlude::threads::ThreadStream;
use postlude::{Address, Done, Failure, RefusedExt, SetupError, Task, ThreadPool};
use postlude_stream_conformance::{DEPTH, Ending, Gate, Rig};

use crate::bench::{Bench, LIMIT};

pub struct PoolRig {
    scratch: Packets,
    pool: ThreadPool,
}

impl PoolRig {
    pub fn start() -> Self {
        let pool = ThreadPool::builder().workers(3).build().unwrap();
        Self { scratch: pool.stream(1).unwrap().host_packets(4, 1).unwrap(), pool }
    }
}

impl Rig for PoolRig {
    type Stream = ThreadStream;

    fn stream(&self) -> ThreadStream {
        self.pool.stream(DEPTH).unwrap()
    }

    fn adder(&self) -> Option<HostKernel> {
        Some(crate::adder())
    }

    fn sum_and_difference(
        &self,
        stream: &ThreadStream,
        inputs: [Input<'_, ThreadStream>; 2],
        outputs: [(InFlight<ThreadStream>, usize); 2],
    ) -> Option<Result<[InFlight<ThreadStream>; 2], StreamError>> {
        Some(stream.enqueue(inputs, outputs, crate::sum_and_difference).drop_payload())
    }

    fn stall(&self, stream: &ThreadStream, ending: Ending) -> Gate {
        let (open, opened) = mpsc::channel::<()>();
        let opened = Mutex::new(opened);
        let wait = move |_: &[&[u8]], _: &mut [u8]| {
            let _ = opened.lock().unwrap().recv();
            if ending == Ending::Fault {
                std::panic::resume_unwind(Box::new("a planted fault"));
            }
        };
        let (kernel, none) = (HostKernel::new(|_| Some(0), wait), [] as [Input<_>; 0]);
        drop(stream.launch(&kernel, none, self.scratch.take().unwrap()).unwrap());
        Gate::new(|| drop(open))
    }
}

postlude_stream_conformance::tests!(PoolRig::start());

/// Each link of the chain is queued by the closure before it, on the other stream.
fn chain(ends: Arc<([ThreadStream; 2], Address<Task>, AtomicU32)>) {
    let left = ends.2.fetch_sub(1, Relaxed) - 1;
    if left > 0 {
        let (stream, tasks) = (ends.0[left as usize % 2].clone(), ends.1.clone());
        stream.then(&tasks, move |_| chain(ends)).unwrap();
    }
}

#[test]
fn idleness_and_shutdown_wait_for_a_whole_chain_of_closures() {
    let pool = ThreadPool::builder().workers(2).build().unwrap();
    let streams = [(); 2].map(|()| pool.stream(2).unwrap());
    let tasks = pool.register(4, Task::run).unwrap().address();
    let ends = Arc::new((streams, tasks, AtomicU32::new(2000)));
    chain(ends.clone());
    pool.wait_idle(LIMIT).unwrap();
    assert_eq!(ends.2.swap(2000, Relaxed), 0);

    chain(ends.clone());
    assert!(pool.shutdown(LIMIT).is_clean());
    assert_eq!(ends.2.load(Relaxed), 0);
    assert_eq!(ends.0[0].wait_for(&ends.0[1]), Err(StreamError::Closed));
}

#[test]
fn work_left_at_the_deadline_fails_and_its_packets_are_kept() {
    let bench = Bench::on(PoolRig::start());
    let stream = &bench.streams[0];
    let gate = bench.rig.stall(stream, Ending::Resume);
    stream.deliver(bench.host.take().unwrap(), bench.delivery(0)).unwrap();
    assert!(bench.rig.pool.shutdown(Duration::ZERO).timed_out);
    drop(gate);
    assert_eq!(bench.next().1.unwrap_err(), Failure::ShuttingDown);
    assert_eq!(bench.host.figures().depth, 1);
}

#[test]
fn a_panicking_constructor_does_not_stop_the_stream() {
    let bench = Bench::on(PoolRig::start());
    let broken = postlude::mailbox::<()>(1).unwrap();
    let done = broken.reserve(0, |_: Done<()>| std::panic::resume_unwind(Box::new(()))).unwrap();
    bench.streams[0].notify(done).and(bench.streams[0].notify(bench.notice(1))).unwrap();
    assert!(matches!(bench.next(), (1, Ok(None))));
    bench.settle();
}

#[test]
fn a_dropped_stream_finishes_its_work_and_then_gives_its_handler_up() {
    let pool = ThreadPool::builder().workers(1).build().unwrap();
    let (done, outcome) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
    pool.stream(1).unwrap().notify(done).unwrap();
    assert_eq!(pool.wait(outcome, LIMIT), Ok(Ok(())));
    pool.wait_idle(LIMIT).unwrap();
    assert_eq!(pool.handlers().count(), 0);
}

#[test]
fn an_unusable_depth_is_an_error() {
    let pool = ThreadPool::builder().workers(1).build().unwrap();
    for depth in [0, 65_537, usize::MAX] {
        assert_eq!(pool.stream(depth).unwrap_err(), SetupError::BadCapacity);
    }
}

#[test]
fn many_threads_may_share_two_streams() {
    let rig = PoolRig::start();
    let streams = [rig.stream(), rig.stream()];
    let packets = streams[0].host_packets(64, 8).unwrap();
    let user = |id: u8| {
        let replies = postlude::pool(2).unwrap();
        for round in 0..500 {
            let (bytes, mut packet) = ([id, round as u8], packets.take().unwrap());
            packet.write(&bytes).unwrap();
            let (first, second) = (&streams[round % 2], &streams[usize::from(id) % 2]);
            let mut there = first.copy(&packet.share(), packets.take().unwrap()).unwrap();
            let back = second.copy(&mut there, packets.take().unwrap()).unwrap();
            let (done, outcome) = postlude::wait(replies.room(), LIMIT).unwrap().reply();
            first.deliver(back, done).unwrap();
            assert_eq!(rig.pool.wait(outcome, LIMIT).unwrap().unwrap().bytes().unwrap(), bytes);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|id| drop(scope.spawn(move || user(id)))));
    rig.pool.wait_idle(LIMIT).unwrap();
    assert_eq!(packets.figures().depth, 0);
}
