//! The rules of order and time on each host backend, where a call has to take time to show them.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use postlude::*;

use crate::PATIENCE;

const SHORT: Duration = Duration::from_millis(2);
const URGENT: u64 = u64::MAX;
const CROWD: u64 = 10_000;
const SOURCES: usize = CROWD as usize + 1;

/// Keeps a handler in its call until a time.
type Outlast = Arc<dyn Fn(Instant) + Send + Sync>;

fn workers(count: usize) -> ThreadPool {
    ThreadPool::builder().workers(count).sources(SOURCES).build().unwrap()
}

fn on_the_real_clock(_: &Scheduler) -> Outlast {
    Arc::new(|time| {
        while backend::now() < time {
            thread::sleep(time.duration_since(backend::now()));
        }
    })
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u64>>>);

impl Log {
    fn recorder(&self) -> impl Fn(u64) + Send + Sync + use<> {
        let entries = self.0.clone();
        move |entry| entries.lock().unwrap().push(entry)
    }

    fn take(&self) -> Vec<u64> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A mailbox in which `0..count` wait.
fn backlog(count: u64) -> Address<u64> {
    let inbox = mailbox(count as usize).unwrap();
    (0..count).for_each(|number| inbox.post(number).unwrap());
    inbox
}

/// Registers a serial or a concurrent handler.
macro_rules! register {
    ($backend:expr, $inbox:expr, $priority:expr, $concurrent:expr, $handler:expr) => {
        match $concurrent {
            true => $backend.register_concurrent($inbox, $priority, $handler).unwrap(),
            false => $backend.register_with($inbox, $priority, $handler).unwrap(),
        }
    };
}

/// The cases that hold for any number of runners, for the backend that `$new` makes.
macro_rules! on_any_backend {
    ($new:expr, runners: $runners:literal, $outlast:expr) => {
        #[test]
        fn wait_idle_returns_after_the_call_of_a_timer_that_was_reset_to_zero() {
            let (backend, log) = ($new, Log::default());
            let inbox = backend.register(1, log.recorder()).unwrap();
            for round in 0..100 {
                let make = if round % 2 == 0 { Address::after } else { Address::every };
                let timer = make(&inbox, PATIENCE * 10, round, |tick| tick.key).unwrap();
                backend.wait_idle(PATIENCE).unwrap();
                assert_eq!(timer.reset(Duration::ZERO), Race::Won);
                backend.wait_idle(PATIENCE).unwrap();
                assert_eq!(log.take(), [round]);
            }
        }

        #[test]
        fn no_call_starts_after_a_limit_has_passed() {
            for (shutdown, concurrent) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let (backend, log) = ($new, Log::default());
                let limit = Arc::new(OnceLock::new());
                let (passed, record, outlast) = (limit.clone(), log.recorder(), $outlast(&backend));
                let slow = move |number| {
                    record(number);
                    outlast(*passed.get().unwrap());
                };
                let inbox = match concurrent {
                    true => backend.register_concurrent(64, Options::new(), slow).unwrap(),
                    false => backend.register(64, slow).unwrap(),
                };
                let hold = inbox.hold().unwrap();
                (0..64).for_each(|number| inbox.post(number).unwrap());
                match shutdown {
                    true => backend.request_shutdown(10 * SHORT),
                    false => inbox.remove(Removal::Drain(10 * SHORT)).unwrap(),
                }
                limit.set(backend.now() + 10 * SHORT).unwrap();
                hold.resume();
                backend.wait(inbox.removed(), PATIENCE).unwrap();

                // Each runner's first call lasts until the limit has passed.
                let calls = log.take().len() as u64;
                let most = if concurrent { $runners } else { 1 };
                assert!(
                    calls <= most,
                    "{calls} calls; shutdown {shutdown}, concurrent {concurrent}"
                );
                assert_eq!(inbox.figures().discarded, 64 - calls);
            }
        }
    };
}

/// Those cases, and the ones that need to see the order across mailboxes.
macro_rules! on_one_runner {
    ($new:expr, $outlast:expr) => {
        on_any_backend!($new, runners: 1, $outlast);

        #[test]
        fn a_high_post_or_flag_waits_for_one_call_of_a_low_backlog() {
            for (by_flag, concurrent) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let (backend, log) = ($new, Log::default());
                let high = backend.register_with(1, Priority::High, log.recorder()).unwrap();
                let (flags, record) = (high.flags(URGENT, |it| it.key).unwrap(), log.recorder());
                let low = move |number| {
                    record(number);
                    let disturb = || match by_flag {
                        true => _ = flags.raise(1).unwrap(),
                        false => high.post(URGENT).unwrap(),
                    };
                    if number % 10 == 3 {
                        thread::scope(|scope| drop(scope.spawn(disturb)));
                    }
                };
                register!(backend, backlog(64), Priority::Low, concurrent, low);
                backend.wait_idle(PATIENCE).unwrap();
                let calls = log.take();
                let before = calls.windows(2).filter(|pair| pair[1] == URGENT).map(|pair| pair[0]);
                assert!(before.eq((3..64).step_by(10)), "{calls:?}");
            }
        }

        #[test]
        fn a_message_that_has_not_started_shows_in_depth_and_oldest() {
            for concurrent in [false, true] {
                let (backend, depths, ages) = ($new, Log::default(), Log::default());
                let (depth, age, outlast) = (depths.recorder(), ages.recorder(), $outlast(&backend));
                let (inbox, scheduler) = (backlog(8), backend.runner().remote());
                let own = inbox.clone();
                let slow = move |_| {
                    depth(own.figures().depth as u64);
                    outlast(scheduler.now() + SHORT);
                    age(u64::from(own.figures().oldest >= SHORT));
                };
                register!(backend, inbox, Priority::Normal, concurrent, slow);
                backend.wait_idle(PATIENCE).unwrap();
                assert_eq!(depths.take(), [7, 6, 5, 4, 3, 2, 1, 0]);
                assert_eq!(ages.take(), [1, 1, 1, 1, 1, 1, 1, 0]);
            }
        }

        #[test]
        fn a_high_timer_waits_for_one_call_of_a_low_backlog() {
            let (backend, log) = ($new, Log::default());
            let high = backend.register_with(1, Priority::High, log.recorder()).unwrap();
            let (record, outlast) = (log.recorder(), $outlast(&backend));
            let slow = with_context(move |number, cx| {
                record(number);
                high.after(SHORT, URGENT, |tick| tick.key).unwrap();
                outlast(cx.scheduler().now() + SHORT);
            });
            let low = mailbox(3).unwrap();
            (1..=3).for_each(|number| low.post(number).unwrap());
            backend.register_with(low, Priority::Low, slow).unwrap();
            backend.wait_idle(PATIENCE).unwrap();
            assert_eq!(log.take(), [1, URGENT, 2, URGENT, 3, URGENT]);
        }

        #[test]
        fn a_high_timer_waits_for_one_call_when_a_crowd_of_low_ones_is_due_with_it() {
            let (backend, log) = ($new, Log::default());
            let [low, high] = [Priority::Low, Priority::High]
                .map(|priority| backend.register_with(1, priority, log.recorder()).unwrap());
            let start_all = move |()| {
                (0..CROWD).for_each(|key| drop(low.after(Duration::ZERO, key, |tick| tick.key)));
                high.after(Duration::ZERO, URGENT, |tick| tick.key).unwrap();
            };
            backend.register(1, start_all).unwrap().post(()).unwrap();
            backend.wait_idle(PATIENCE).unwrap();
            let calls = log.take();
            let waited = calls.iter().position(|&key| key == URGENT);
            assert!(matches!(waited, Some(0 | 1)), "it waited for {waited:?} calls");
            assert!(calls.into_iter().filter(|&key| key != URGENT).eq(0..CROWD));
        }
    };
}

mod sim {
    use super::*;

    fn on_its_clock(sim: &Sim) -> Outlast {
        let clock = sim.clock();
        Arc::new(move |time| clock.jump(time.duration_since(clock.now())))
    }

    on_one_runner!(Sim::with_sources(SOURCES).unwrap(), on_its_clock);

    #[test]
    fn a_high_periodic_timer_misses_no_tick_beside_a_low_backlog() {
        let (sim, log) = (Sim::new(), Log::default());
        let high = sim.register_with(1, Priority::High, log.recorder()).unwrap();
        let clock = sim.clock();
        let low = sim.register_with(64, Priority::Low, move |()| clock.jump(SHORT / 2)).unwrap();
        high.every(SHORT, 0, |tick| tick.missed.into()).unwrap();
        (0..64).for_each(|_| low.post(()).unwrap());
        sim.advance(32 * SHORT);
        assert_eq!(log.take(), [0; 32]);
    }
}

mod one_worker {
    use super::*;

    on_one_runner!(workers(1), on_the_real_clock);
}

mod four_workers {
    use super::*;

    on_any_backend!(workers(4), runners: 4, on_the_real_clock);
}

#[cfg(target_os = "linux")]
mod callers_thread {
    use super::*;

    on_one_runner!(EventLoop::builder().sources(SOURCES).build().unwrap(), on_the_real_clock);
}

#[cfg(target_os = "linux")]
mod own_thread {
    use super::*;

    on_one_runner!(EventLoop::builder().sources(SOURCES).spawn("loop").unwrap(), on_the_real_clock);
}
