//! Another thread names a call that is stuck, while it is.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{sync::Arc, thread};

use postlude::{Instant, Scheduler};

use super::{Trap, workers};
use crate::PATIENCE;

/// Since when the handler that is in a call has been stalled.
fn since(scheduler: &Scheduler, name: &str) -> Option<Instant> {
    let stalls: Vec<_> = scheduler.stalled(Duration::ZERO).collect();
    stalls.iter().find(|it| it.name == name && it.running).map(|it| it.since)
}

#[test]
fn a_stuck_call_is_named_until_it_returns() {
    let (pool, (trap, handler)) = (workers(2), Trap::new());
    let stuck = pool.register_with(2, "stuck", handler).unwrap();
    (0..2).for_each(|_| stuck.post(()).unwrap());
    trap.await_call();
    let first = since(&pool, "stuck").unwrap();
    while pool.stalled(Duration::from_millis(5)).next().is_none() {
        assert!(pool.now() < first + PATIENCE);
        thread::yield_now();
    }
    assert_eq!(since(&pool, "stuck"), Some(first));

    trap.release_one();
    trap.await_call();
    assert!(since(&pool, "stuck") > Some(first));
    trap.release_one();
    pool.wait_idle(PATIENCE).unwrap();
    assert_eq!(pool.stalled(Duration::ZERO).next(), None);
}

#[test]
fn a_concurrent_handlers_other_calls_do_not_hide_one_that_is_stuck() {
    let (pool, (trap, handler), calls) = (workers(3), Trap::new(), Arc::new(AtomicU64::new(0)));
    let (handler, counted) = (Mutex::new(handler), calls.clone());
    let handle = move |sticks: bool| match sticks {
        true => handler.lock().unwrap()(()),
        false => _ = counted.fetch_add(1, Relaxed),
    };
    let wide = pool.register_concurrent(64, "wide", handle).unwrap();
    let make_calls = || {
        let (goal, start) = (calls.load(Relaxed) + 50, pool.now());
        (0..50).for_each(|_| wide.post(false).unwrap());
        while calls.load(Relaxed) < goal {
            assert!(pool.now() < start + PATIENCE);
            thread::yield_now();
        }
    };
    // Three times over, so that each epoch has its turn.
    for _ in 0..3 {
        wide.post(true).unwrap();
        trap.await_call();
        let first = since(&pool, "wide").unwrap();
        for _ in 0..20 {
            make_calls();
            assert_eq!(since(&pool, "wide"), Some(first));
        }
        trap.release_one();
        pool.wait_idle(PATIENCE).unwrap();
        assert_eq!(pool.stalled(Duration::ZERO).next(), None);
    }
}

#[test]
fn asking_all_the_time_costs_no_message_and_leaves_no_stall_behind() {
    let pool = workers(3);
    let serial = pool.register_with(64, "serial", |()| {}).unwrap();
    let wide = pool.register_concurrent(64, "wide", |()| {}).unwrap();
    thread::scope(|scope| {
        let poster = scope.spawn(|| {
            for inbox in [&serial, &wide].into_iter().cycle().take(40_000) {
                postlude::AddressExt::post_timeout(&inbox.address(), (), PATIENCE).unwrap();
            }
        });
        while !poster.is_finished() {
            assert_eq!(pool.stalled(PATIENCE).next(), None);
            thread::yield_now();
        }
    });
    pool.wait_idle(PATIENCE).unwrap();
    assert_eq!((pool.figures().handled, pool.stalled(Duration::ZERO).next()), (40_000, None));
}
