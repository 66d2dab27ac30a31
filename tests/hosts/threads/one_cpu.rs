//! A spin lock's worst case: its holder needs the CPU that the other thread spins on.

use std::process::Command;
use std::thread;

use postlude::*;
use rustix::thread::{CpuSet, gettid, sched_getcpu, sched_setaffinity};

use super::workers;
use crate::PATIENCE;

const MESSAGES: u64 = 5_000;

fn settle_on(cpu: usize, real_time_priority: Option<u8>) {
    let mut cpus = CpuSet::new();
    cpus.set(cpu);
    sched_setaffinity(None, &cpus).unwrap();
    if let Some(priority) = real_time_priority {
        let arguments = [priority.to_string(), gettid().as_raw_nonzero().to_string()];
        let chrt = Command::new("chrt").args(["--fifo", "--pid"]).args(arguments).output();
        if !chrt.is_ok_and(|output| output.status.success()) {
            eprintln!("real-time priorities are not allowed here, so the threads stay equal");
        }
    }
}

fn share_a_cpu(producer: Option<u8>, worker: Option<u8>) {
    let (pool, cpu) = (workers(1), sched_getcpu());
    let tasks = pool.register(1, Task::run).unwrap();
    tasks.post(Task::new(move || settle_on(cpu, worker))).unwrap();
    pool.wait_idle(PATIENCE).unwrap();

    let inbox = pool.register(16, |()| {}).unwrap();
    let produce = move || {
        settle_on(cpu, producer);
        (0..MESSAGES).for_each(|_| inbox.post_timeout((), PATIENCE).unwrap());
    };
    thread::spawn(produce).join().unwrap();
    let report = pool.shutdown(PATIENCE);
    assert!(report.is_clean() && report.totals.handled == MESSAGES + 1, "{report}");
}

#[test]
fn a_producer_and_a_worker_on_one_cpu_both_make_progress() {
    share_a_cpu(None, None);
}

#[test]
fn they_do_so_at_unequal_real_time_priorities() {
    share_a_cpu(Some(2), Some(1));
    share_a_cpu(Some(1), Some(2));
}
