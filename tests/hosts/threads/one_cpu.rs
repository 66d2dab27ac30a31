//! A spin lock's worst case: its holder needs the CPU that the other thread spins on.

use std::io::{self, Write};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use postlude::*;
use rustix::thread::{CpuSet, gettid, sched_getcpu, sched_setaffinity};

use super::workers;
use crate::{PATIENCE, process};

const MESSAGES: u64 = 5_000;

fn settle_on(cpu: usize, real_time_priority: Option<u8>) {
    let mut cpus = CpuSet::new();
    cpus.set(cpu);
    sched_setaffinity(None, &cpus).unwrap();
    if let Some(priority) = real_time_priority {
        let arguments = [priority.to_string(), gettid().as_raw_nonzero().to_string()];
        let chrt = Command::new("chrt").args(["--fifo", "--pid"]).args(arguments).output();
        if !chrt.is_ok_and(|output| output.status.success()) {
            // The harness would swallow `eprintln!`.
            let notice = "real-time priorities are not allowed here, so the threads stay equal";
            let _ = writeln!(io::stderr(), "{notice}");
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

/// Has a real-time thread wake again and again to `work`, beside a lower one that never stops doing
/// so. They get a process in which the library has allocated nothing.
fn preempt_with_static_storage(work: fn()) {
    // A livelock takes a CPU from everything else, so the wait for one is short.
    process::alone_within(Duration::from_secs(15), || {
        let (cpu, settled, finished) = (sched_getcpu(), Barrier::new(2), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                settle_on(cpu, Some(1));
                settled.wait();
                while !finished.load(Relaxed) {
                    work();
                }
            });
            scope.spawn(|| {
                settle_on(cpu, Some(2));
                settled.wait();
                for _ in 0..500 {
                    thread::sleep(Duration::from_micros(100));
                    work();
                }
                finished.store(true, Relaxed);
            });
        });
    });
}

#[test]
fn real_time_threads_on_one_cpu_both_make_progress_at_a_static_mailbox() {
    static INBOX: Mailbox<(), 1> = Mailbox::new();

    preempt_with_static_storage(|| {
        assert!(INBOX.post(()).err().is_none_or(|refused| refused.reason == Refusal::Full));
    });
}

#[test]
fn real_time_threads_on_one_cpu_both_make_progress_at_a_static_pool() {
    static SLOTS: Pool<u8, 2> = Pool::new();

    preempt_with_static_storage(|| assert_eq!(*SLOTS.take(7).unwrap(), 7));
}
