//! A forked child's copies of streams and packets. The one test has this process to itself.
#![cfg(unix)]
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use postlude::stream::{Allocate, HostStream, InFlight, Stream, StreamError};
use postlude::{Failure, Sim, Task, ThreadPool};

const LIMIT: Duration = Duration::from_secs(60);

#[test]
fn a_childs_streams_and_packets_are_inert_and_it_can_make_its_own() {
    let (pool, sim) = (ThreadPool::builder().workers(1).build().unwrap(), Sim::new());
    let (unused, busy) = (pool.stream(4).unwrap(), sim.stream(4).unwrap());
    let (tasks, packets) =
        (sim.register(4, Task::run).unwrap(), unused.host_packets(4, 1).unwrap());
    let (from, to) = (packets.take().unwrap().share(), packets.take().unwrap());
    let in_flight = busy.copy(&from, packets.take().unwrap()).unwrap();

    // SAFETY: no other thread holds a lock that the child needs, and the child never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            // SAFETY: it only asks for a signal, which ends a child that hangs.
            unsafe { libc::alarm(60) };
            let closed = StreamError::Closed;
            let refused = unused.fill(to, 0..1, 0).unwrap_err();
            assert_eq!(refused.reason, closed);
            assert_eq!(unused.copy(&from, refused.payload).unwrap_err().reason, closed);
            let refused = unused.enqueue([&from], InFlight::NONE, |_, _| Ok(())).unwrap_err();
            assert_eq!(refused.reason, closed);
            assert_eq!(unused.then(&tasks, |_| ()).unwrap_err().reason, closed);
            assert_eq!(busy.wait_for(&busy), Err(closed));
            assert_eq!(packets.take().unwrap_err(), closed);
            assert!(!busy.step());
            assert_eq!(busy.figures().fault, Some(Failure::ShuttingDown));

            let sim = Sim::new();
            let own = sim.stream(4).unwrap();
            assert_eq!(own.wait_for(&busy), Err(closed));
            let packet = || own.host_packets(1, 1).unwrap().take().unwrap();
            assert_eq!(own.deliver(in_flight, done(&sim)).unwrap_err().reason, closed);
            drop(own.copy(&packet().share(), packet()).unwrap());
            assert!(sim.shutdown(LIMIT).is_clean());
            drop((unused, busy, packets));
        }));
        // SAFETY: it runs none of the parent's exit handlers.
        unsafe { libc::_exit(outcome.is_err().into()) };
    }
    let mut status = -1;
    // SAFETY: the child is ours, and `status` is an integer.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    drop(unused.copy(&from, to).unwrap());
    assert!(pool.shutdown(LIMIT).is_clean() && sim.shutdown(LIMIT).is_clean());
}

fn done<T>(sim: &Sim) -> postlude::Completion<T> {
    sim.register(1, |()| ()).unwrap().reserve(0, |_| ()).unwrap()
}
