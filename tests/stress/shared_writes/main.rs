//! How often busy workers write to state that they share. That decides how a pool scales, and can
//! be counted on fewer CPUs than it has workers. `.ci/shared-writes` runs these, one at a time.
#![cfg(postlude_observe_writes)]

mod counter;
mod machine;
mod mesh;

use std::num::NonZeroU8;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use counter::{Counts, shared_writes};
use machine::Machine;
use mesh::{LONG, Mesh};
use postlude::writes::Origin;
use postlude::{Context, Scheduler, Status, ThreadPool, with_context};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const WORKERS: usize = 16;
const WORK: Duration = Duration::from_micros(1);

fn pool() -> ThreadPool {
    ThreadPool::builder().workers(WORKERS).build().unwrap()
}

/// The shared writes from the first post to the last hop, and how many workers took part.
fn mesh_on_a_pool(hops: u64, work: fn(&Scheduler)) -> (Counts, usize) {
    let pool = pool();
    let mesh = Mesh::new(&pool, work);
    let counts = shared_writes(|| {
        mesh.start(hops);
        mesh.wait();
    });
    assert_eq!(pool.shutdown(LONG).totals.handled, hops);
    (counts, mesh.workers())
}

/// The writes to atomics in the file, or to locks on the type, whose name has `part` in it.
fn total(counts: &Counts, part: &str) -> u64 {
    let is_meant = |&(Origin::Lock(name) | Origin::Atomic(name, _)): &Origin| name.contains(part);
    counts.iter().filter(|(origin, _)| is_meant(origin)).map(|(_, count)| count).sum()
}

/// Prints and returns the writes in 100 hops: to the dispatcher as a whole, and to others' shards.
fn figures(counts: &Counts, hops: u64) -> (f64, f64) {
    let to_shards = total(counts, "::shard::State") + total(counts, "/shard.rs");
    let to_dispatcher = counts.values().sum::<u64>() - to_shards;
    let [to_dispatcher, to_shards] =
        [to_dispatcher, to_shards].map(|writes| writes as f64 * 100.0 / hops as f64);
    println!(
        "writes in 100 hops: {to_dispatcher:.2} dispatcher-wide, {to_shards:.2} to another's shard"
    );
    counts.iter().for_each(|(origin, count)| println!("{count:>9} {origin:?}"));
    (to_dispatcher, to_shards)
}

#[test]
fn with_a_cpu_each_workers_make_under_one_dispatcher_wide_write_in_100_hops() {
    const HOPS: u64 = 200_000;

    let (machine, runtime) = Machine::new(WORKERS);
    let theirs = machine.clone();
    let mesh = Mesh::new(&runtime, move |_| theirs.spend(WORK));
    let counts = shared_writes(|| {
        mesh.start(HOPS);
        machine.run(&runtime);
    });
    let (runner, elapsed) = (runtime.runner(), runtime.runner().now());
    runner.request_shutdown(LONG);
    while runner.poll() == Status::Busy {}
    assert_eq!((runner.figures().handled, mesh.workers()), (HOPS, WORKERS));

    let busy = (WORK.as_nanos() as u64 * HOPS) as f64 / elapsed.as_nanos() as f64;
    println!("{busy:.1} of {WORKERS} simulated CPUs were in handlers");
    let (to_dispatcher, to_shards) = figures(&counts, HOPS);
    assert!(busy > 0.9 * WORKERS as f64, "idle workers have little to share");
    assert!(to_dispatcher < 1.0);
    // A steal is two writes, and with so few tokens to each worker, about one hop in nine needs one.
    assert!(to_shards < 30.0);
}

/// Sleeps and wake-ups depend on how many CPUs the workers share, so this uses two on any machine.
#[test]
fn on_two_real_cpus_workers_make_under_one_dispatcher_wide_write_in_100_hops() {
    const HOPS: u64 = 2_000_000;

    let (all, mut two) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    (0..CpuSet::MAX_CPU).filter(|&cpu| all.is_set(cpu)).take(2).for_each(|cpu| two.set(cpu));
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return println!("skipped: with one CPU, workers never search for work");
    }
    sched_setaffinity(None, &two).unwrap();
    let (counts, workers) = mesh_on_a_pool(HOPS, |_| {
        let start = Instant::now();
        while start.elapsed() < WORK {}
    });
    let (to_dispatcher, _) = figures(&counts, HOPS);
    sched_setaffinity(None, &all).unwrap();
    assert!(workers > 1, "one worker has nobody to share with");
    assert!(to_dispatcher < 1.0);
}

#[test]
fn a_store_and_a_lock_in_each_hop_are_counted() {
    const HOPS: u64 = 10_000;

    let (counts, _) = mesh_on_a_pool(HOPS, |scheduler| {
        scheduler.set_turn(NonZeroU8::MAX);
        scheduler.is_stopped();
    });
    assert!(total(&counts, "kernel/ready.rs") >= HOPS, "{counts:#?}");
    assert!(total(&counts, "kernel::ready::State") >= HOPS, "{counts:#?}");
}

#[test]
fn a_reference_to_the_dispatcher_is_counted() {
    let pool = pool();
    assert!(total(&shared_writes(|| drop(pool.runner().clone())), "refcount.rs") >= 2);
}

#[test]
fn a_worker_is_counted_in_every_shard_but_its_own() {
    let (pool, (send, counted)) = (pool(), channel());
    // The figures have each shard's latest sample of a wait, which is under a lock of its own.
    let read_figures = move |(), cx: &Context<'_, ()>| {
        send.send(shared_writes(|| _ = cx.scheduler().figures())).unwrap();
    };
    pool.register(1, with_context(read_figures)).unwrap().post(()).unwrap();
    let counts = counted.recv_timeout(LONG).unwrap();
    assert_eq!(total(&counts, "time::Instant"), WORKERS as u64 - 1, "{counts:#?}");
}
