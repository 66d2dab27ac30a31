//! A worker naps beside one that is busy with hops. Once those have ended, so do the naps.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use postlude::ThreadPool;

use super::{Trap, rally};
use crate::PATIENCE;

const WORKERS: usize = 3;
/// Thousands of naps long.
const WINDOW: Duration = Duration::from_millis(200);

/// How often each of the pool's threads has gone to sleep, if they are all asleep now.
fn sleeps(pool: &str) -> Option<Vec<u64>> {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let workers: Vec<_> = threads
        .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok())
        .filter(|status| status.starts_with(&format!("Name:\t{pool}-")))
        .collect();
    let sleeps = |status: &String| {
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        status.contains("State:\tS").then(|| count.unwrap().trim().parse().unwrap())
    };
    workers.iter().map(sleeps).collect::<Option<Vec<_>>>().filter(|all| all.len() == WORKERS)
}

#[track_caller]
fn await_a_window_with_no_wake_up(pool: &str) {
    let start = Instant::now();
    loop {
        let before = sleeps(pool);
        thread::sleep(WINDOW);
        if before.is_some() && sleeps(pool) == before {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "the workers keep waking");
    }
}

#[test]
fn naps_end_when_the_pool_is_idle_or_its_one_busy_worker_blocks() {
    let pool = ThreadPool::builder().workers(WORKERS).name("napper").build().unwrap();
    rally(&pool, || {}).post(50_000).unwrap();
    pool.wait_idle(PATIENCE).unwrap();
    await_a_window_with_no_wake_up("napper");

    let (trap, stuck) = Trap::new();
    let stuck = Arc::new(Mutex::new(stuck));
    rally(&pool, move || stuck.lock().unwrap()(())).post(50_000).unwrap();
    trap.await_call();
    await_a_window_with_no_wake_up("napper");
}
