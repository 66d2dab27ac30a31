//! No message waits behind a slow call while a worker is free, or behind a lower priority.
//!
//! A slow call here lasts until the test ends it, so a message that is stranded never starts.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use postlude::*;

use super::{Trap, rally, workers};
use crate::PATIENCE;

const URGENT: u64 = u64::MAX;

/// The test's side: it hears each call start, and ends the slow ones. Dropping it ends them all.
struct Calls {
    started: Receiver<u64>,
    release: Sender<()>,
}

/// The handlers' side.
#[derive(Clone)]
struct Caller {
    start: Sender<u64>,
    released: Arc<Mutex<Receiver<()>>>,
}

impl Calls {
    fn new() -> (Self, Caller) {
        let ((start, started), (release, released)) = (mpsc::channel(), mpsc::channel());
        (Self { started, release }, Caller { start, released: Arc::new(Mutex::new(released)) })
    }

    #[track_caller]
    fn next(&self) -> u64 {
        self.started.recv_timeout(PATIENCE).expect("a call is stranded")
    }

    fn next_in_any_order(&self, count: u64) -> BTreeSet<u64> {
        (0..count).map(|_| self.next()).collect()
    }

    fn end_one(&self) {
        self.release.send(()).unwrap();
    }
}

impl Caller {
    fn call(&self, number: u64, is_slow: bool) {
        let _ = self.start.send(number);
        if is_slow {
            let _ = self.released.lock().unwrap().recv();
        }
    }

    fn handler<F: Fn(u64) -> bool>(&self, is_slow: F) -> impl Fn(u64) + use<F> {
        let caller = self.clone();
        move |number| caller.call(number, is_slow(number))
    }
}

/// How a burst reaches its handler.
#[derive(Clone, Copy)]
enum Arrival {
    Waiting,
    FromOutside,
    FromAHandler,
}

const ARRIVALS: [Arrival; 3] = [Arrival::Waiting, Arrival::FromOutside, Arrival::FromAHandler];

/// Posts `0..count` to a new concurrent handler.
fn burst(
    pool: &ThreadPool,
    (count, arrival): (u64, Arrival),
    priority: Priority,
    handler: impl Fn(u64) + Send + Sync + 'static,
) -> Registration<u64> {
    let inbox = pool.register_concurrent(count as usize, priority, handler).unwrap();
    let address = inbox.address();
    let post_all = move |()| (0..count).for_each(|number| address.post(number).unwrap());
    match arrival {
        Arrival::Waiting => {
            let _hold = inbox.hold().unwrap();
            post_all(());
        }
        Arrival::FromOutside => post_all(()),
        Arrival::FromAHandler => pool.register(1, post_all).unwrap().post(()).unwrap(),
    }
    inbox
}

#[test]
fn a_blocked_concurrent_call_strands_none_of_the_other_127() {
    for arrival in ARRIVALS {
        for blocked in [0, 1, 31, 32, 100] {
            let (pool, (calls, caller)) = (workers(4), Calls::new());
            let handler = caller.handler(move |number| number == blocked);
            burst(&pool, (128, arrival), Priority::Normal, handler);
            assert!(calls.next_in_any_order(128).into_iter().eq(0..128));
        }
    }
}

#[test]
fn four_slow_jobs_that_lead_a_burst_run_side_by_side() {
    for arrival in ARRIVALS.repeat(10) {
        let (pool, (calls, caller)) = (workers(4), Calls::new());
        burst(&pool, (16, arrival), Priority::Normal, caller.handler(|number| number < 4));
        assert!(calls.next_in_any_order(4).into_iter().eq(0..4));
    }
}

#[test]
fn what_no_worker_has_started_shows_in_depth_and_oldest() {
    const BRIEFLY: Duration = Duration::from_millis(1);

    for (concurrent, running) in [(false, 1), (true, 4)] {
        let (pool, (calls, caller)) = (workers(4), Calls::new());
        let slow = caller.handler(|_| true);
        let inbox = match concurrent {
            true => pool.register_concurrent(64, Options::new(), slow).unwrap(),
            false => pool.register(64, slow).unwrap(),
        };
        (0..64).for_each(|number| inbox.post(number).unwrap());
        calls.next_in_any_order(running);
        for depth in (1..=64 - running as usize).rev() {
            assert_eq!((inbox.figures().depth, pool.figures().depth), (depth, depth));
            wait(std::future::pending::<()>(), BRIEFLY).unwrap_err();
            assert!(inbox.figures().oldest >= BRIEFLY && pool.figures().oldest >= BRIEFLY);
            calls.end_one();
            calls.next();
        }
        assert_eq!((inbox.figures().depth, inbox.figures().oldest), (0, Duration::ZERO));
    }
}

#[test]
fn a_high_post_waits_for_one_of_four_low_concurrent_calls() {
    for arrival in ARRIVALS {
        let (pool, (calls, caller)) = (workers(4), Calls::new());
        let high = pool.register_with(1, Priority::High, caller.handler(|_| false)).unwrap();
        burst(&pool, (64, arrival), Priority::Low, caller.handler(|_| true));
        calls.next_in_any_order(4);
        for low in 4..64 {
            high.post(URGENT).unwrap();
            calls.end_one();
            assert_eq!([calls.next(), calls.next()], [URGENT, low]);
        }
    }
}

#[test]
fn a_high_message_on_a_blocked_workers_shard_goes_before_anothers_low_work() {
    // The low work is one mailbox of either kind, or a mailbox for each message.
    for (concurrent, mailboxes) in [(false, 1), (true, 1), (false, 16)] {
        let (pool, (calls, caller)) = (workers(2), Calls::new());
        let high = pool.register_with(1, Priority::High, caller.handler(|_| false)).unwrap();

        // One worker stays in this call, and what it posts goes to its own shard.
        let ((order, orders), (posted, posts)) = (mpsc::channel(), mpsc::channel());
        let poster = move |()| {
            for () in &orders {
                posted.send(high.post(URGENT)).unwrap();
            }
        };
        pool.register(1, poster).unwrap().post(()).unwrap();
        let post_high = || {
            order.send(()).unwrap();
            posts.recv_timeout(PATIENCE).unwrap().unwrap();
        };
        post_high();
        assert_eq!(calls.next(), URGENT);

        let register = |_| match concurrent {
            true => pool.register_concurrent(16, Priority::Low, caller.handler(|_| true)).unwrap(),
            false => pool.register_with(16, Priority::Low, caller.handler(|_| true)).unwrap(),
        };
        let low: Vec<_> = (0..mailboxes).map(register).collect();
        let post_low = move |()| (0..16).for_each(|n| low[n as usize % mailboxes].post(n).unwrap());
        pool.register(1, post_low).unwrap().post(()).unwrap();
        for low in 0..16 {
            assert_eq!(calls.next(), low);
            post_high();
            calls.end_one();
            assert_eq!(calls.next(), URGENT);
        }
    }
}

#[test]
fn what_a_handler_posts_just_before_it_blocks_is_taken_by_an_idle_worker() {
    for count in [2, 4] {
        for priority in [Priority::High, Priority::Normal, Priority::Low] {
            let (pool, (calls, caller)) = (workers(count), Calls::new());
            let other = pool.register_with(1, priority, caller.handler(|_| false)).unwrap();
            let other = other.address();
            let first = rally(&pool, move || {
                other.post(1).unwrap();
                caller.call(0, true);
            });
            // During many hops the idle workers nap, and a post wakes none of them.
            for hops in [0, 1, 10, 100, 1000, 20_000].repeat(3) {
                first.post(hops).unwrap();
                assert!(calls.next_in_any_order(2).into_iter().eq([0, 1]));
                calls.end_one();
                pool.wait_idle(PATIENCE).unwrap();
            }
        }
    }
}

/// The clock stands still and the busy worker makes a hop between any two looks, so it never seems
/// to have stalled.
#[test]
fn an_idle_worker_takes_what_rapid_hops_of_a_higher_priority_keep_waiting() {
    let mut settings = backend::Settings::default();
    (settings.runners, settings.linger) = (2, 1);
    let runtime: Runtime = Runtime::new(|| Instant::ZERO, settings).unwrap();
    let [mut busy, mut idle] = [(); 2].map(|()| backend::Worker::new(runtime.runner().clone(), 9));
    let ((calls, caller), (low_calls, low_caller)) = (Calls::new(), Calls::new());
    let low = runtime.register_with(1, Priority::Low, low_caller.handler(|_| false)).unwrap();
    let ends = [(); 2].map(|()| mailbox::<u64>(1).unwrap());
    for (own, other) in [(0, 1), (1, 0)] {
        let (other, caller, low) = (ends[other].clone(), caller.clone(), low.address());
        let hop = move |hops| {
            (hops == 0).then(|| low.post(7).unwrap());
            caller.call(hops, true);
            (hops < 10).then(|| other.post(hops + 1).unwrap());
        };
        runtime.register(ends[own].clone(), hop).unwrap();
    }
    ends[0].post(0).unwrap();
    let busy = std::thread::spawn(move || busy.work(|_| true));
    calls.next();
    let mut taken_meanwhile = None;
    idle.work(|_| {
        taken_meanwhile = taken_meanwhile.or(low_calls.started.try_recv().ok());
        calls.end_one();
        calls.next() < 5
    });
    assert_eq!(taken_meanwhile, Some(7));
    drop(calls);
    busy.join().unwrap();
    runtime.request_shutdown(PATIENCE);
    assert_eq!(idle.work(|_| true), Status::Stopped);
}

#[test]
fn all_that_waits_behind_a_blocked_worker_has_a_turn_before_anothers_backlog_goes_on() {
    const BACKLOG: u64 = 1000;
    const BEHIND: u64 = 20;

    let (pool, (calls, caller), (trap, mut stuck)) = (workers(2), Calls::new(), Trap::new());
    let backlog = pool.register(BACKLOG as usize, caller.handler(|_| true)).unwrap();
    (0..BACKLOG).for_each(|n| backlog.post(n).unwrap());
    assert_eq!(calls.next(), 0);
    let register = |_| pool.register(1, caller.handler(|_| false)).unwrap();
    let behind: Vec<_> = (0..BEHIND).map(register).collect();
    let post_and_block = move |()| {
        behind.iter().for_each(|mailbox| mailbox.post(BACKLOG).unwrap());
        stuck(());
    };
    pool.register(1, post_and_block).unwrap().post(()).unwrap();
    trap.await_call();

    calls.end_one();
    while calls.next() != BACKLOG {
        calls.end_one();
    }
    (1..BEHIND).for_each(|_| assert_eq!(calls.next(), BACKLOG));
}

/// There are at most 256 shards, so some of these workers share one.
#[test]
fn three_hundred_workers_can_all_be_in_a_call_at_once() {
    const WORKERS: u64 = 300;

    let (pool, (calls, caller)) = (workers(WORKERS as usize), Calls::new());
    let all_start_and_end = || {
        assert!(calls.next_in_any_order(WORKERS).into_iter().eq(0..WORKERS));
        (0..WORKERS).for_each(|_| calls.end_one());
        pool.wait_idle(PATIENCE).unwrap();
    };
    burst(&pool, (WORKERS, Arrival::FromOutside), Priority::Normal, caller.handler(|_| true));
    all_start_and_end();

    // Each of these posts to the next, and then blocks.
    let first = (0..WORKERS).fold(None, |next: Option<Address<()>>, number| {
        let caller = caller.clone();
        let link = move |()| {
            next.iter().for_each(|next| next.post(()).unwrap());
            caller.call(number, true);
        };
        Some(pool.register(1, link).unwrap().address())
    });
    first.unwrap().post(()).unwrap();
    all_start_and_end();

    let report = pool.shutdown(PATIENCE);
    assert!(report.is_clean() && report.totals.handled == 2 * WORKERS, "{report}");
}
