use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use postlude::*;

use super::{Trap, workers};
use crate::PATIENCE;

#[test]
fn the_totals_match_when_threads_and_handlers_post_through_a_shutdown() {
    #[derive(Default)]
    struct Books {
        accepted: AtomicU64,
        handled: AtomicU64,
    }

    impl Books {
        fn post(&self, inbox: &Address<()>) -> Result<(), Refusal> {
            inbox.post(()).map_err(|refused| refused.reason)?;
            self.accepted.fetch_add(1, Relaxed);
            Ok(())
        }
    }

    for limit in [Duration::ZERO, PATIENCE].repeat(10) {
        let (pool, books) = (workers(3), Arc::new(Books::default()));
        let (at_last, at_first, (calls, called)) = (books.clone(), books.clone(), mpsc::channel());
        let count = move |()| _ = (at_last.handled.fetch_add(1, Relaxed), calls.send(()));
        let last = pool.register_concurrent(16, Options::new(), count).unwrap();
        let forward = move |()| _ = (at_first.handled.fetch_add(1, Relaxed), at_first.post(&last));
        let first = pool.register(16, forward).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while books.post(&first) != Err(Refusal::ShuttingDown) {
                        thread::yield_now();
                    }
                });
            }
            called.recv_timeout(PATIENCE).unwrap();
            pool.shutdown(limit);
        });
        // On a crowded machine a worker may have been left behind, with its turn not yet booked.
        wait(first.removed(), PATIENCE).unwrap();
        while pool.handlers().next().is_some() {
            thread::yield_now();
        }
        let totals = pool.figures();
        assert_eq!(totals.accepted, books.accepted.load(Relaxed));
        assert_eq!(totals.handled, books.handled.load(Relaxed));
        assert_eq!(totals.accepted, totals.handled + totals.discarded);
        assert!(limit.is_zero() || totals.discarded == 0);
    }
}

#[test]
fn shutdown_wakes_those_who_wait_for_room_and_for_completions() {
    let (pool, replies) = (workers(1), pool::<Reply<()>>(2).unwrap());
    let worker = pool.register(1, |done: Option<Completion<()>>| drop(done)).unwrap();
    let _hold = worker.hold().unwrap();
    let [(queued, on_queued), (_withheld, on_withheld)] =
        [(); 2].map(|()| replies.vacancy().unwrap().reply());
    worker.post(Some(queued)).unwrap();
    thread::scope(|scope| {
        let room = scope.spawn(|| worker.post_timeout(None, Duration::MAX).unwrap_err().reason);
        let queued = scope.spawn(|| pool.wait(on_queued, Duration::MAX));
        let withheld = scope.spawn(|| pool.wait(on_withheld, Duration::MAX));
        assert!(pool.shutdown(Duration::from_millis(20)).timed_out);
        assert_eq!(room.join().unwrap(), Refusal::ShuttingDown);
        assert_eq!(queued.join().unwrap(), Ok(Err(Failure::Abandoned)));
        assert_eq!(withheld.join().unwrap(), Err(WaitError::Stopped));
    });
}

#[test]
fn a_worker_still_running_at_the_deadline_is_detached_and_reported() {
    let (pool, (trap, stuck)) = (workers(1), Trap::new());
    let stuck = pool.register_with(4, "glacier", stuck).unwrap();
    let starved = pool.register(4, |()| unreachable!()).unwrap();
    stuck.post(()).unwrap();
    trap.await_call();
    stuck.post(()).unwrap();
    starved.post(()).unwrap();

    let report = pool.shutdown(Duration::ZERO);
    assert_eq!((report.stuck.as_slice(), report.timed_out), (["glacier"].as_slice(), true));
    assert!(starved.is_removed() && !stuck.is_removed());

    // If it ever returns, it clears up after itself.
    drop((pool, trap));
    wait(stuck.removed(), PATIENCE).unwrap();
    assert_eq!((stuck.figures().handled, stuck.figures().discarded), (1, 1));
}

#[test]
fn a_leaked_completion_is_in_the_report() {
    let pool = workers(1);
    let _withheld = pool.register(1, |_: Done<()>| {}).unwrap().reserve(0, |done| done).unwrap();
    let report = pool.shutdown(Duration::from_millis(1));
    assert_eq!((report.leaked, report.timed_out, report.is_clean()), (1, true, false));
}

#[test]
fn dropping_the_pool_finishes_its_work_and_leaves_addresses_safe_to_use() {
    let pool = ThreadPool::builder().workers(2).shutdown_limit(PATIENCE).build().unwrap();
    let (numbers, received) = mpsc::channel();
    let inbox = pool.register(100, move |number| numbers.send(number).unwrap()).unwrap();
    (0..100).for_each(|number| inbox.post(number).unwrap());
    drop(pool);
    assert!(received.try_iter().eq(0..100));
    assert_eq!(inbox.post(0), Err(Refused::new(Refusal::ShuttingDown, 0)));
}

#[test]
fn a_handler_can_drop_its_own_pool() {
    let pool = workers(2);
    let runtime = Runtime::clone(&pool);
    runtime.register(1, drop::<ThreadPool>).unwrap().post(pool).unwrap();
    wait(runtime.stopped(), PATIENCE).unwrap();
    assert_eq!((runtime.figures().handled, runtime.figures().panicked), (1, 0));
}

#[test]
fn another_pools_handler_is_an_outsider() {
    let (closing, other, (answers, answer)) = (workers(1), workers(1), mpsc::channel());
    let (trap, stuck) = Trap::new();
    let inbox = closing.register(2, stuck).unwrap();
    inbox.post(()).unwrap();
    trap.await_call();
    closing.request_shutdown(PATIENCE);
    other.register(1, move |()| _ = answers.send(inbox.post(()))).unwrap().post(()).unwrap();
    assert_eq!(answer.recv_timeout(PATIENCE).unwrap().unwrap_err().reason, Refusal::ShuttingDown);
}
