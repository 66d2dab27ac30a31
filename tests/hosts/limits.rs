//! Limits hold whatever user code does, and a backend that is dropped in a handler still finishes.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex};
use std::task::{self, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use postlude::backend::{Local, Settings, Threads, now};
use postlude::epoll::LoopThread;
use postlude::*;

use crate::PATIENCE;
use crate::process::alone_within;

const SHORT: Duration = Duration::from_millis(20);
/// The second that a shutdown may run over, and room for a crowded machine.
const BOUND: Duration = Duration::from_secs(4);
const HOUR: Duration = Duration::from_secs(3600);

/// A backend that has threads of its own.
enum Host {
    Pool(ThreadPool),
    Loop(LoopThread),
    Bare(Runtime, Threads),
}

impl Host {
    fn each(test: impl Fn(Self)) {
        test(Self::Pool(ThreadPool::builder().workers(1).shutdown_limit(HOUR).build().unwrap()));
        test(Self::Loop(EventLoop::builder().shutdown_limit(HOUR).spawn("loop").unwrap()));
        let runtime: Runtime = Runtime::new(now, Settings::default()).unwrap();
        let (runner, mut threads) = (runtime.runner().clone(), Threads::default());
        threads.adopt(thread::spawn(move || {
            while runner.poll() != Status::Stopped {
                thread::sleep(Duration::from_micros(100));
            }
        }));
        test(Self::Bare(runtime, threads));
    }

    fn runtime(&self) -> Runtime {
        match self {
            Self::Pool(pool) => Runtime::clone(pool),
            Self::Loop(thread) => Runtime::clone(thread),
            Self::Bare(runtime, _) => runtime.clone(),
        }
    }

    /// Shuts it down on a thread of its own, which must return within the bound.
    fn shutdown(self, limit: Duration) -> Report {
        in_time(move || match &self {
            Self::Pool(pool) => pool.shutdown(limit),
            Self::Loop(thread) => thread.shutdown(limit),
            Self::Bare(runtime, threads) => threads.shutdown(runtime, limit),
        })
    }

    /// Registers a handler called "stuck", and has it wait at `gate`.
    fn block(&self, gate: &Gate) {
        let (own, (enter, entered)) = (gate.clone(), mpsc::channel());
        let call = move |()| _ = (enter.send(()), own.pass());
        self.runtime().register_with(1, "stuck", call).unwrap().post(()).unwrap();
        entered.recv_timeout(PATIENCE).unwrap();
    }
}

fn in_time<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || done.send(call()));
    outcome.recv_timeout(BOUND).expect("it did not return in time")
}

/// Blocks whoever passes it, until it is opened. So does its waker.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    fn pass(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |open| !*open));
    }

    fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    fn on_drop(&self) -> OnDrop {
        let gate = self.clone();
        OnDrop(Box::new(move || gate.pass()))
    }
}

impl Wake for Gate {
    fn wake(self: Arc<Self>) {
        self.pass();
    }
}

struct OnDrop(Box<dyn Fn() + Send>);

impl OnDrop {
    fn telling() -> (Self, Receiver<()>) {
        let (tell, told) = mpsc::channel();
        (Self(Box::new(move || _ = tell.send(()))), told)
    }

    fn into_handler<M>(self) -> impl FnMut(M) + Send {
        move |_| _ = &self
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        (self.0)();
    }
}

fn await_no_handlers(runtime: &Runtime) {
    let start = Instant::now();
    while runtime.handlers().next().is_some() {
        assert!(start.elapsed() < PATIENCE, "{}", runtime.snapshot());
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_shutdown_names_a_stuck_handler_and_the_destructor_that_wants_its_mutex() {
    Host::each(|host| {
        let (runtime, gate, mutex) = (host.runtime(), Gate::default(), Arc::new(Mutex::new(())));
        let (wanted, own, (enter, entered)) = (mutex.clone(), gate.clone(), mpsc::channel());
        let wants = OnDrop(Box::new(move || drop(wanted.lock())));
        runtime.register_with(1, "wants", wants.into_handler::<()>()).unwrap();
        let holds = move |()| {
            let _held = mutex.lock();
            enter.send(()).unwrap();
            own.pass();
        };
        runtime.register_with(1, "holds", holds).unwrap().post(()).unwrap();
        entered.recv_timeout(PATIENCE).unwrap();

        assert_eq!(host.shutdown(Duration::from_millis(100)).stuck, ["wants", "holds"]);
        gate.open();
        await_no_handlers(&runtime);
    });
}

#[test]
fn what_is_behind_several_destructors_that_block_is_still_discarded_and_dropped() {
    Host::each(|host| {
        let (runtime, gate) = (host.runtime(), Gate::default());
        host.block(&gate);
        for _ in 0..3 {
            runtime.register_with(1, "handler", gate.on_drop().into_handler::<()>()).unwrap();
            let inbox = runtime.register_with(1, "message", drop::<OnDrop>).unwrap();
            assert!(inbox.post(gate.on_drop()).is_ok());
        }
        let ((handler, dropped), (message, discarded)) = (OnDrop::telling(), OnDrop::telling());
        assert!(runtime.register(1, handler.into_handler()).unwrap().post(message).is_ok());

        let report = host.shutdown(SHORT);
        assert_eq!(report.stuck[..3], ["stuck", "handler", "message"]);
        discarded.recv_timeout(PATIENCE).unwrap();
        dropped.recv_timeout(PATIENCE).unwrap();
        gate.open();
        await_no_handlers(&runtime);
    });
}

#[test]
fn a_thousand_slow_destructors_do_not_hold_a_shutdown_up_and_all_run_in_the_end() {
    Host::each(|host| {
        let (runtime, (hurry, hurried)) = (host.runtime(), mpsc::channel::<()>());
        let (inbox, hurried) =
            (runtime.register(1000, drop::<OnDrop>).unwrap(), Arc::new(Mutex::new(hurried)));
        let _hold = inbox.hold().unwrap();
        let slow = || {
            let hurried = hurried.clone();
            OnDrop(Box::new(move || _ = hurried.lock().unwrap().recv_timeout(SHORT)))
        };
        for _ in 0..1000 {
            assert!(inbox.post(slow()).is_ok());
            runtime.register(1, slow().into_handler::<()>()).unwrap();
        }

        assert!(!host.shutdown(SHORT).stuck.is_empty());
        drop(hurry);
        await_no_handlers(&runtime);
        assert_eq!(runtime.figures().discarded, 1000);
    });
}

#[test]
fn wakers_that_block_do_not_hold_a_shutdown_up() {
    Host::each(|host| {
        let (runtime, gate) = (host.runtime(), Gate::default());
        let (inbox, waker) = (runtime.register(1, |()| {}).unwrap(), Arc::new(gate.clone()));
        let _hold = inbox.hold().unwrap();
        inbox.post(()).unwrap();
        // The request wakes the first, and the end of the shutdown the second.
        let (mut room, mut stopped) = (pin!(inbox.room()), pin!(runtime.stopped()));
        let waker = Waker::from(waker);
        assert!(room.as_mut().poll(&mut task::Context::from_waker(&waker)).is_pending());
        assert!(stopped.as_mut().poll(&mut task::Context::from_waker(&waker)).is_pending());

        assert!(host.shutdown(SHORT).timed_out);
        wait(inbox.removed(), PATIENCE).unwrap();
        gate.open();
    });
}

#[test]
fn a_trace_hook_that_blocks_does_not_hold_a_shutdown_up() {
    static OUTPUT: Mutex<()> = Mutex::new(());

    alone_within(PATIENCE, || {
        trace::set_hook(|_| drop(OUTPUT.lock()));
        Host::each(|host| {
            let (runtime, gate) = (host.runtime(), Gate::default());
            host.block(&gate);
            // To discard this message is to post an outcome, which is traced.
            let asker = runtime.register(1, |_: Done<()>| {}).unwrap();
            let worker = runtime.register(1, drop::<Completion<()>>).unwrap();
            worker.post(asker.reserve(0, |done| done).unwrap()).unwrap();

            let output = OUTPUT.lock();
            assert!(host.shutdown(SHORT).stuck.contains(&"stuck"));
            drop(output);
            gate.open();
            await_no_handlers(&runtime);
        });
    });
}

#[test]
fn a_thread_locals_destructor_is_waited_for_but_not_beyond_the_limit() {
    thread_local!(static KEPT: RefCell<Option<OnDrop>> = const { RefCell::new(None) });

    let keep = |host: &Host, value| {
        let inbox = host.runtime().register(1, |value| KEPT.set(Some(value))).unwrap();
        assert!(inbox.post(value).is_ok());
        host.runtime().wait_idle(PATIENCE).unwrap();
    };
    Host::each(|host| {
        let (tell, told) = mpsc::channel();
        keep(&host, OnDrop(Box::new(move || _ = (thread::sleep(SHORT), tell.send(())))));
        assert!(host.shutdown(HOUR).is_clean() && told.try_recv().is_ok());
    });
    Host::each(|host| {
        let gate = Gate::default();
        keep(&host, gate.on_drop());
        assert!(host.shutdown(SHORT).stuck.is_empty());
        gate.open();
    });
}

#[test]
fn a_longer_shutdown_or_a_drop_keeps_a_nearer_deadline() {
    for by_drop in [false, true] {
        Host::each(|host| {
            let gate = Gate::default();
            host.block(&gate);
            host.runtime().request_shutdown(SHORT);
            match by_drop {
                true => in_time(move || drop(host)),
                false => assert_eq!(host.shutdown(HOUR).stuck, ["stuck"]),
            }
            gate.open();
        });
    }
}

#[test]
fn a_shutdown_that_is_waiting_keeps_a_nearer_deadline_that_is_asked_for_meanwhile() {
    Host::each(|host| {
        let (runtime, gate) = (host.runtime(), Gate::default());
        host.block(&gate);
        thread::spawn(move || {
            while !runtime.is_shutting_down() {
                thread::yield_now();
            }
            runtime.request_shutdown(Duration::ZERO);
        });
        assert_eq!(host.shutdown(Duration::MAX).stuck, ["stuck"]);
        gate.open();
    });
}

#[test]
fn waits_end_at_their_limits_while_the_only_thread_is_stuck() {
    Host::each(|host| {
        let (runtime, gate) = (host.runtime(), Gate::default());
        host.block(&gate);
        in_time(move || {
            let inbox = runtime.register(1, |_: Option<Done<()>>| {}).unwrap();
            inbox.post(None).unwrap();
            assert_eq!(inbox.post_timeout(None, SHORT).unwrap_err().reason, Refusal::Full);
            assert_eq!(inbox.permit_timeout(SHORT).unwrap_err(), Refusal::Full);
            assert_eq!(runtime.wait_idle(SHORT), Err(WaitError::TimedOut));
            assert_eq!(runtime.wait(pending::<()>(), SHORT), Err(WaitError::TimedOut));
        });
        gate.open();
    });
}

/// Starts a handler that calls `each_time`, and posts to itself, for ever.
fn repost(runtime: &Runtime<Local>, each_time: impl Fn() + 'static) {
    let inbox = mailbox(1).unwrap();
    inbox.post(()).unwrap();
    runtime.register(inbox.clone(), move |()| _ = (each_time(), inbox.post(()))).unwrap();
}

#[test]
fn an_event_loops_limits_hold_beside_a_handler_that_always_reposts() {
    in_time(|| {
        let event_loop = EventLoop::builder().build().unwrap();
        repost(&event_loop, || {});
        assert_eq!(event_loop.wait_idle(SHORT), Err(WaitError::TimedOut));
        event_loop.request_shutdown(SHORT);
        assert!(event_loop.shutdown(HOUR).timed_out);
    });
}

#[test]
fn a_simulators_wait_ends_when_slow_handlers_have_used_its_limit_up() {
    let (sim, second) = (Sim::new(), Duration::from_secs(1));
    let clock = sim.clock();
    repost(&sim, move || clock.jump(second));
    assert_eq!(sim.wait_idle(10 * second), Err(WaitError::TimedOut));
    assert!(sim.figures().handled <= 64, "it went on for more than a pass");
}

#[test]
fn a_simulators_wait_ends_though_its_future_keeps_a_timer_due() {
    let (done, outcome) = mpsc::channel();
    thread::spawn(move || {
        let sim = Sim::new();
        let inbox = sim.register(1, |()| {}).unwrap();
        let restless = poll_fn(|_| {
            inbox.after(Duration::ZERO, 0, |_| ()).unwrap();
            Poll::<()>::Pending
        });
        done.send(sim.wait(restless, SHORT))
    });
    assert_eq!(outcome.recv_timeout(PATIENCE), Ok(Err(WaitError::TimedOut)));
}

#[test]
fn a_simulators_shutdown_keeps_a_nearer_deadline_beside_a_handler_that_always_reposts() {
    let sim = Sim::new();
    repost(&sim, || {});
    sim.request_shutdown(SHORT);
    assert!(sim.shutdown(HOUR).timed_out);
    assert_eq!(sim.now(), postlude::Instant::ZERO + SHORT);
}

/// Gives `runtime` a request to answer, one that it is held back from, and an outcome that never
/// comes. The requests' outcomes go to `outcomes`, and its handler says when it is dropped.
fn load(
    runtime: &Runtime<Local>,
    outcomes: &Address<Done<u8>>,
    dropped: OnDrop,
) -> impl Sized + use<> {
    let request = |key| outcomes.reserve(key, |done| done).unwrap();
    let prompt = runtime.register(1, |done: Completion<u8>| done.complete(7)).unwrap();
    prompt.post(request(0)).unwrap();
    let held = runtime.register(1, dropped.into_handler()).unwrap();
    let hold = held.hold().unwrap();
    held.post(request(1)).unwrap();
    (hold, runtime.register(1, |_: Done<()>| {}).unwrap().reserve(0, |done| done).unwrap())
}

#[test]
fn a_loop_or_a_simulator_that_is_dropped_in_anothers_handler_reports_and_drops_at_once() {
    for is_loop in [true, false] {
        let pool = ThreadPool::builder().workers(1).build().unwrap();
        let ((hear, heard), (guard, dropped)) = (mpsc::channel(), OnDrop::telling());
        let listen = move |done: Done<u8>| hear.send((done.key, done.result)).unwrap();
        let outcomes = pool.register(2, listen).unwrap();
        let owner = move |guard| {
            if is_loop {
                let event_loop = EventLoop::builder().shutdown_limit(HOUR).build().unwrap();
                let _owed = load(&event_loop, &outcomes, guard);
                assert_eq!(event_loop.shutdown(HOUR).totals.handled, 0, "this only asks");
                drop(event_loop);
            } else {
                let sim = Sim::new();
                let _owed = load(&sim, &outcomes, guard);
                assert_eq!(sim.shutdown(HOUR).totals.handled, 0, "this only asks");
                drop(sim);
            }
        };
        assert!(pool.register(1, owner).unwrap().post(guard).is_ok());
        assert_eq!(heard.recv_timeout(BOUND), Ok((0, Ok(7))));
        assert_eq!(heard.recv_timeout(BOUND), Ok((1, Err(Failure::Abandoned))));
        assert!(dropped.try_recv().is_ok() && pool.shutdown(PATIENCE).is_clean());
    }
}

#[test]
fn a_loop_or_a_simulator_that_is_dropped_in_its_own_handler_leaves_the_rest_to_its_runner() {
    fn check<B: std::ops::Deref<Target = Runtime<Local>> + 'static>(backend: B) {
        let (runtime, backend) = (Runtime::clone(&backend), Rc::new(RefCell::new(Some(backend))));
        let inbox = runtime.register(2, move |()| drop(backend.take())).unwrap();
        (0..2).for_each(|_| inbox.post(()).unwrap());
        while runtime.runner().poll() == Status::Busy {}
        assert!(runtime.is_stopped() && runtime.report().is_clean(), "{}", runtime.report());
    }

    in_time(|| check(EventLoop::builder().build().unwrap()));
    in_time(|| check(Sim::new()));
}
