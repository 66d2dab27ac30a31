//! Nothing is allocated after set-up, and nothing is left after shutdown, on each host backend.

#[allow(unsafe_code)]
mod counter;
mod patterns;
mod workload;

use std::hint::black_box;
use std::time::Duration;

use counter::{allocations, leaked_bytes};
use patterns::Patterns;
use postlude::stream::{Allocate, HostKernel, Stream};
use postlude::{AddressExt, PoolExt, Sim, ThreadPool, wait};
use workload::{LONG, Workload};

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        [$((stringify!($test), $test as fn())),*]
    };
}

fn main() {
    for (name, test) in tests![
        the_counter_sees_an_allocation_and_a_leak,
        threads_allocates_only_in_set_up_and_leaks_nothing,
        sim_allocates_only_in_set_up_and_leaks_nothing,
        epoll_allocates_only_in_set_up_and_leaks_nothing,
        streams_allocate_only_in_set_up_and_leak_nothing,
        blocking_waits_allocate_nothing,
    ] {
        test();
        println!("test {name} ... ok");
    }
}

fn the_counter_sees_an_allocation_and_a_leak() {
    static KEPT: std::sync::OnceLock<Box<u64>> = std::sync::OnceLock::new();

    assert_eq!(allocations(|| drop(black_box(Box::new(0)))), 1);
    assert_eq!(leaked_bytes(|| KEPT.set(Box::new(0)).unwrap()), 8);
}

/// Sets the workload up on a backend, runs it, and shuts down with work still queued.
macro_rules! check {
    ($backend:expr) => {
        let leaked = leaked_bytes(|| {
            let backend = $backend;
            let workload = Workload::set_up(&backend);
            let patterns = Patterns::set_up(&backend);
            let run = |future: workload::Wait<'_>| backend.wait(future, LONG).unwrap();
            assert_eq!(allocations(|| workload.run(&backend, run)), 0);
            assert_eq!(allocations(|| patterns.run(&backend, run)), 0);
            let _stranded = (workload.strand_a_backlog(), patterns.strand_one_of_each());
            assert!(backend.shutdown(Duration::from_millis(1)).totals.discarded > 0);
        });
        assert_eq!(leaked, 0);
    };
}

fn threads_allocates_only_in_set_up_and_leaks_nothing() {
    check!(ThreadPool::builder().workers(3).build().unwrap());
}

fn sim_allocates_only_in_set_up_and_leaks_nothing() {
    check!(Sim::new());
}

fn epoll_allocates_only_in_set_up_and_leaks_nothing() {
    #[cfg(target_os = "linux")]
    {
        check!(postlude::EventLoop::builder().build().unwrap());
        check!(postlude::EventLoop::builder().spawn("loop").unwrap());
    }
}

fn streams_allocate_only_in_set_up_and_leak_nothing() {
    let leaked = leaked_bytes(|| {
        let pool = ThreadPool::builder().workers(2).build().unwrap();
        let [copies, compute] = [(); 2].map(|()| pool.stream(8).unwrap());
        let (packets, replies) = (copies.host_packets(3, 8).unwrap(), postlude::pool(1).unwrap());
        let kernel = HostKernel::new(|_| Some(1), |inputs, output| output[0] = inputs[0][0] + 1);
        let add_one = |number: u8| {
            let [mut data, input, output] = [(); 3].map(|()| wait(packets.room(), LONG).unwrap());
            data.write(&[number]).unwrap();
            let mut input = copies.copy(&data.share(), input).unwrap();
            let output = compute.launch(&kernel, [&mut input], output).unwrap();
            let (done, result) = wait(replies.room(), LONG).unwrap().reply();
            copies.deliver(output, done).unwrap();
            assert_eq!(wait(result, LONG).unwrap().unwrap().bytes(), Some(&[number + 1][..]));
        };
        assert_eq!(allocations(|| (0..200).for_each(add_one)), 0);
    });
    assert_eq!(leaked, 0);
}

fn blocking_waits_allocate_nothing() {
    let (inbox, slots) = (postlude::mailbox(1).unwrap(), postlude::pool(1).unwrap());
    inbox.post(slots.take(()).unwrap().share()).unwrap();
    let spare = postlude::pool(1).unwrap().take(()).unwrap().share();
    let a_moment = Duration::from_millis(1);
    let waits = || {
        assert!(inbox.post_timeout(spare, a_moment).is_err());
        assert!(slots.take_timeout((), a_moment).is_err());
    };
    assert_eq!(allocations(waits), 0);
}
