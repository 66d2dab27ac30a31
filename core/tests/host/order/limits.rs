//! After a limit has passed, no further call starts.

use std::sync::{Arc, Mutex};

use super::*;

/// Calls of 40 ms start at 0, 40 and 80 ms, and no more.
const LIMIT: Duration = ms(100);

type Limit = fn(&Scheduler, &Registration<()>);

const DRAIN: Limit = |_, inbox| inbox.remove(Removal::Drain(LIMIT)).unwrap();
const SHUTDOWN: Limit = |scheduler, _| scheduler.request_shutdown(LIMIT);

struct Work {
    clock: Clock,
    calls: Mutex<u64>,
    /// What its first call begins by asking for.
    limit: Option<Limit>,
}

struct Slow(Arc<Work>);

impl ConcurrentHandler<()> for Slow {
    fn handle(&self, (): (), cx: &Context<'_, ()>) {
        let mut calls = self.0.calls.lock().unwrap();
        if let (0, Some(limit)) = (*calls, self.0.limit) {
            limit(cx.scheduler(), &cx.registration());
        }
        *calls += 1;
        self.0.clock.spend(ms(40));
    }
}

fn three_of_64_calls_are_made(limit: Limit, concurrent: bool) {
    for from_inside in [false, true] {
        let Bench { runner, clock, .. } = Bench::new::<0>();
        let work = Arc::new(Work { clock, calls: 0.into(), limit: from_inside.then_some(limit) });
        let (inbox, slow) = (mailbox::<(), 64>(), Slow(work.clone()));
        let inbox = match concurrent {
            true => runner.register_concurrent(inbox, Options::new(), slow).unwrap(),
            false => {
                let serial = with_context(move |(), cx| slow.handle((), cx));
                runner.register(inbox, serial).unwrap()
            }
        };
        (0..64).for_each(|_| inbox.post(()).unwrap());
        if !from_inside {
            limit(&runner, &inbox);
        }
        run(&runner);
        let books = (*work.calls.lock().unwrap(), inbox.figures().discarded);
        assert_eq!(books, (3, 61), "asked from inside: {from_inside}");
        assert!(inbox.is_removed());
        assert_eq!(runner.timed_out(), runner.is_shutting_down());
    }
}

#[test]
fn no_serial_call_starts_after_a_drains_limit() {
    three_of_64_calls_are_made(DRAIN, false);
}

#[test]
fn no_concurrent_call_starts_after_a_drains_limit() {
    three_of_64_calls_are_made(DRAIN, true);
}

#[test]
fn no_serial_call_starts_after_shutdowns_limit() {
    three_of_64_calls_are_made(SHUTDOWN, false);
}

#[test]
fn no_concurrent_call_starts_after_shutdowns_limit() {
    three_of_64_calls_are_made(SHUTDOWN, true);
}

#[test]
fn a_limit_that_another_handler_uses_up_leaves_no_call_to_start() {
    for shutdown in [false, true] {
        let bench = Bench::new::<0>();
        let (hog, next) = (bench.serve(Priority::High, ms(150)), bench.serve(Priority::Low, ms(0)));
        hog.post(1).unwrap();
        next.post(2).unwrap();
        match shutdown {
            true => bench.runner.request_shutdown(LIMIT),
            false => next.remove(Removal::Drain(LIMIT)).unwrap(),
        }
        assert_eq!((bench.run(), next.figures().discarded), (vec![1], 1));
    }
}

#[test]
#[cfg(feature = "sources")]
fn a_drain_with_nothing_left_ends_under_a_hold_wherever_its_token_is() {
    for is_queued in [false, true] {
        let bench = Bench::new::<1>();
        let inbox = bench.serve(Priority::Normal, ms(0));
        inbox.flags(0, |raised| raised.key).unwrap().raise(is_queued.into()).unwrap();
        inbox.remove(Removal::Drain(Duration::MAX)).unwrap();
        let _hold = inbox.hold().unwrap();
        assert!(bench.run().is_empty() && inbox.is_removed(), "queued: {is_queued}");
    }
}

#[test]
fn a_shutdown_that_is_forced_has_timed_out_before_its_limit() {
    let bench = Bench::new::<0>();
    let inbox = bench.serve(Priority::Normal, ms(0));
    inbox.post(1).unwrap();
    bench.runner.request_shutdown(LIMIT);
    bench.runner.force_shutdown();
    assert_eq!((run(&bench.runner), bench.runner.timed_out()), (Status::Stopped, true));
    assert_eq!((bench.log.take(), inbox.figures().discarded), (vec![], 1));
}
