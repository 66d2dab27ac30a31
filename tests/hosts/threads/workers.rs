use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Duration;

use postlude::threads::BuildError;
use postlude::*;

use super::{Trap, workers};
use crate::PATIENCE;

#[test]
fn there_is_a_worker_a_cpu_by_default() {
    let pool = ThreadPool::builder().build().unwrap();
    assert_eq!(pool.workers(), thread::available_parallelism().unwrap().get());
}

#[test]
fn a_bad_configuration_is_a_clear_error() {
    let build = |builder: threads::Builder| builder.build().unwrap_err();
    assert!(matches!(build(ThreadPool::builder().workers(0)), BuildError::BadWorkers(0)));
    assert!(matches!(build(ThreadPool::builder().workers(4097)), BuildError::BadWorkers(4097)));
    assert!(matches!(build(ThreadPool::builder().name("a\0b")), BuildError::BadName));
    let too_many = build(ThreadPool::builder().sources(usize::MAX));
    assert!(matches!(too_many, BuildError::Setup(SetupError::BadCapacity)));

    let pool = workers(1);
    for capacity in [0, usize::MAX] {
        assert_eq!(pool.register(capacity, |()| {}).unwrap_err().reason, SetupError::BadCapacity);
        assert_eq!(postlude::pool::<u8>(capacity).unwrap_err(), SetupError::BadCapacity);
    }
}

#[test]
fn a_concurrent_handler_spreads_a_burst_over_all_the_named_workers() {
    let pool = ThreadPool::builder().workers(4).name("crew").build().unwrap();
    let (meeting, (names, seen)) = (Barrier::new(4), mpsc::channel());
    let inbox = mailbox(4).unwrap();
    (0..4).for_each(|_| inbox.post(()).unwrap());
    let meet = move |()| {
        meeting.wait();
        names.send(thread::current().name().unwrap().to_owned()).unwrap();
    };
    pool.register_concurrent(inbox, Options::new(), meet).unwrap();
    let seen: BTreeSet<_> = (0..4).map(|_| seen.recv_timeout(PATIENCE).unwrap()).collect();
    assert!(seen.iter().eq(["crew-0", "crew-1", "crew-2", "crew-3"]));
}

#[test]
fn a_serial_handler_runs_alone_and_keeps_each_senders_order() {
    const EACH: u32 = 20_000;
    let (pool, running, mut next) = (workers(4), AtomicBool::new(false), [0; 4]);
    let check = move |(sender, number): (usize, u32)| {
        assert!(!running.swap(true, Relaxed));
        assert_eq!(number, next[sender]);
        next[sender] += 1;
        running.store(false, Relaxed);
    };
    let inbox = pool.register(7, check).unwrap();
    thread::scope(|scope| {
        for sender in 0..4 {
            let inbox = &inbox;
            scope.spawn(move || {
                (0..EACH).for_each(|n| inbox.post_timeout((sender, n), PATIENCE).unwrap())
            });
        }
    });
    let report = pool.shutdown(PATIENCE);
    assert!(report.is_clean(), "{report}");
    assert_eq!((report.totals.handled, report.totals.refused), (4 * u64::from(EACH), 0));
}

#[test]
fn a_pool_whose_holders_each_release_and_then_take_is_never_full() {
    let slots = pool::<usize>(4).unwrap();
    thread::scope(|scope| {
        for holder in 0..4 {
            let (slots, mut slot) = (&slots, slots.take(holder).unwrap());
            scope.spawn(move || {
                for _ in 0..20_000 {
                    assert_eq!(Owned::into_inner(slot), holder);
                    slot = slots.take(holder).unwrap();
                }
            });
        }
    });
    assert_eq!((slots.figures().depth, slots.figures().refused), (0, 0));
}

#[test]
fn an_idle_worker_serves_timers_while_the_one_that_watched_them_is_busy() {
    let (pool, (trap, stuck)) = (workers(3), Trap::new());
    let (ticks, heard) = mpsc::channel();
    let stuck = pool.register(1, stuck).unwrap();
    let listener = pool.register(1, move |tick: Tick| _ = ticks.send(tick.key)).unwrap();
    stuck.after(Duration::from_millis(5), 0, |_| ()).unwrap();
    listener.after(Duration::from_millis(20), 1, |tick| tick).unwrap();
    trap.await_call();
    assert_eq!(heard.recv_timeout(PATIENCE), Ok(1));
    listener.after(Duration::from_millis(1), 2, |tick| tick).unwrap();
    assert_eq!(heard.recv_timeout(PATIENCE), Ok(2));
}

#[test]
fn a_timeout_fires_while_the_call_that_was_posted_just_after_it_is_stuck() {
    let (pool, (trap, stuck), (ticks, heard)) = (workers(4), Trap::new(), mpsc::channel());
    let stuck = pool.register(1, stuck).unwrap();
    let watchdog = pool.register(1, move |()| _ = ticks.send(())).unwrap();
    for _ in 0..50 {
        watchdog.after(Duration::from_millis(1), 0, |_| ()).unwrap();
        stuck.post(()).unwrap();
        heard.recv_timeout(PATIENCE).unwrap();
        trap.release_one();
        pool.wait_idle(PATIENCE).unwrap();
    }
}

/// If each timer waited for the end of a spin, they would take several times the limit.
#[test]
fn a_long_spin_holds_up_no_timer() {
    for count in [1, 2] {
        let pool = ThreadPool::builder().workers(count).spin(Duration::from_secs(2));
        let (pool, (ticks, heard)) = (pool.build().unwrap(), mpsc::channel());
        let inbox = pool.register(1, move |tick: Tick| _ = ticks.send(tick.key)).unwrap();
        let end = pool.now() + PATIENCE;
        for round in 0..200 {
            inbox.after(Duration::from_millis(1), round, |tick| tick).unwrap();
            assert_eq!(heard.recv_timeout(end.duration_since(pool.now())), Ok(round));
        }
    }
}

/// The search is called directly, as a busy machine would cut a pool's short.
#[test]
fn a_long_search_ends_with_shutdown() {
    let mut settings = backend::Settings::default();
    settings.linger = 1;
    let runtime: Runtime = Runtime::new(backend::now, settings).unwrap();
    let (mut worker, mut rounds) = (backend::Worker::new(runtime.runner().clone(), 1000), 0);
    let status = worker.work(|_| {
        runtime.request_shutdown(PATIENCE);
        rounds += 1;
        true
    });
    assert_eq!((status, rounds), (Status::Stopped, 1));
}

#[test]
fn the_reported_wait_keeps_growing_while_every_worker_is_stuck() {
    let (pool, (trap, stuck)) = (workers(1), Trap::new());
    let inbox = pool.register(4, stuck).unwrap();
    inbox.post(()).unwrap();
    trap.await_call();
    inbox.post(()).unwrap();
    inbox.figures();

    for _ in 0..3 {
        let (before, since) = (pool.figures().oldest, pool.now());
        let waited = wait(std::future::pending::<()>(), Duration::from_millis(1));
        let passed = pool.now().duration_since(since);
        assert!(waited.is_err() && pool.figures().oldest >= before + passed);
    }
}

#[test]
fn the_only_worker_outlives_a_panic_whose_payload_panics_too() {
    struct Spiteful;

    impl Drop for Spiteful {
        fn drop(&mut self) {
            panic!("a payload that is meant to panic");
        }
    }

    let (pool, calls) = (workers(1), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let throw = move |()| {
        counted.fetch_add(1, Relaxed);
        std::panic::panic_any(Spiteful);
    };
    let inbox = pool.register_with(4, Options::new().resume_after_panic(), throw).unwrap();
    (0..3).for_each(|_| inbox.post(()).unwrap());
    let report = pool.shutdown(PATIENCE);
    assert_eq!((calls.load(Relaxed), report.totals.panicked, report.is_clean()), (3, 3, false));
}
