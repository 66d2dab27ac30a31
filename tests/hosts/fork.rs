//! A forked child's copies are inert, and its parent is unharmed.

use std::future::pending;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier, mpsc};
use std::task::{self, Wake, Waker};
use std::time::Duration;
use std::{fs, thread};

use postlude::backend::{Admits, Settings, Threads, now};
use postlude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::PATIENCE;
use crate::process::alone_within;

const HOUR: Duration = Duration::from_secs(3600);
/// A child that takes longer than this has hung.
const CHILD_LIMIT: Duration = Duration::from_secs(20);

/// Calls, destructors and wake-ups of this process, which each test has to itself.
static EFFECTS: AtomicUsize = AtomicUsize::new(0);

struct Noisy;

impl Drop for Noisy {
    fn drop(&mut self) {
        EFFECTS.fetch_add(1, SeqCst);
    }
}

impl<M> Handler<M> for Noisy {
    fn handle(&mut self, _: M, _: &Context<'_, M>) {
        EFFECTS.fetch_add(1, SeqCst);
    }
}

impl Wake for Noisy {
    fn wake(self: Arc<Self>) {
        EFFECTS.fetch_add(1, SeqCst);
    }
}

/// Returns the child's id in the parent.
fn fork() -> Option<libc::pid_t> {
    // SAFETY: the children keep to what docs/fork.md allows, and glibc lets them allocate.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    (child > 0).then_some(child)
}

fn exit(passed: bool) -> ! {
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(i32::from(!passed)) }
}

/// The parent keeps the time, since a child can hang before `fork` returns.
fn join(child: libc::pid_t) {
    let (mut status, end) = (-1, now() + CHILD_LIMIT);
    // SAFETY: `status` is a place for one integer.
    while unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } == 0 {
        if now() > end {
            // SAFETY: it has not been waited for, so the id is still this child's.
            unsafe { libc::kill(child, libc::SIGKILL) };
            panic!("the child hung");
        }
        thread::sleep(Duration::from_micros(200));
    }
    assert_eq!(status, 0, "the child failed");
}

/// Runs `test` in a child with its copy of `value`, and gives the original back.
fn in_child<T>(value: T, test: impl FnOnce(T)) -> T {
    let Some(child) = fork() else { exit(catch_unwind(AssertUnwindSafe(|| test(value))).is_ok()) };
    join(child);
    value
}

/// The same, for a child in which no user code may run.
fn in_quiet_child<T>(value: T, test: impl FnOnce(T)) -> T {
    in_child(value, |value| {
        EFFECTS.store(0, SeqCst);
        test(value);
        assert_eq!(EFFECTS.load(SeqCst), 0);
    })
}

/// A handler with a backlog, and one of each handle to it.
struct Work {
    inbox: Registration<Option<Noisy>>,
    hold: Option<Hold>,
    completions: [Completion<()>; 2],
    timer: Timer,
    flags: Flags,
}

impl Work {
    const BACKLOG: u64 = 3;

    fn new<K: Admits<Noisy>>(runtime: &Runtime<K>, held: bool) -> Self {
        let inbox = runtime.register(16, Noisy).unwrap();
        let hold = held.then(|| inbox.hold().unwrap());
        (0..Self::BACKLOG).for_each(|_| assert!(inbox.post(Some(Noisy)).is_ok()));
        Self {
            completions: [(); 2].map(|()| inbox.reserve(0, |_| None).unwrap()),
            timer: inbox.after(HOUR, 0, |_| None).unwrap(),
            flags: inbox.flags(0, |_| None).unwrap(),
            hold,
            inbox,
        }
    }

    fn check_inert<K: Admits<Noisy>>(self, runtime: &Runtime<K>) {
        let Self { inbox, hold, completions: [completed, dropped], timer, flags } = self;
        for refused in [inbox.post(None), inbox.post_timeout(None, HOUR)] {
            assert_eq!(refused.unwrap_err().reason, Refusal::ShuttingDown);
        }
        assert_eq!(inbox.reserve(0, |_: Done<()>| None).unwrap_err(), Refusal::ShuttingDown);
        assert!(inbox.after(Duration::ZERO, 0, |_| None).is_err() && flags.raise(1).is_err());
        assert_eq!(timer.reset(Duration::ZERO), Race::TooLate);
        let refused = ManuallyDrop::new(runtime.register::<(), _>(1, Noisy).unwrap_err());
        assert_eq!(refused.reason, SetupError::ShuttingDown);
        completed.complete(());
        drop((dropped, hold));
        timer.cancel();
        let _ = inbox.remove(Removal::Drain(Duration::ZERO));
        let _ = inbox.remove(Removal::Discard);
        assert_eq!(runtime.runner().poll(), Status::Stopped);
    }

    /// Lets the parent's handler have its backlog, and the two outcomes.
    fn finish(self, shutdown: impl FnOnce() -> Report) {
        drop(self);
        let report = shutdown();
        assert!(report.is_clean(), "{report}");
        assert_eq!(report.totals.handled, Self::BACKLOG + 2);
    }
}

fn assert_empty(report: Report) {
    assert!(report.is_clean() && report.totals == Figures::default(), "{report}");
}

fn check_waits(runtime: &Runtime) {
    assert_eq!(runtime.wait(pending::<()>(), HOUR), Err(WaitError::Stopped));
    assert_eq!(runtime.wait_idle(HOUR), Ok(()));
}

#[test]
fn a_childs_copy_of_a_pool_is_inert() {
    alone_within(PATIENCE, || {
        let pool = ThreadPool::builder().workers(2).shutdown_limit(HOUR).build().unwrap();
        let work = Work::new(&pool, true);
        let both = in_quiet_child((pool, work), drop);
        let (pool, work) = in_quiet_child(both, |(pool, work)| {
            work.check_inert(&pool);
            check_waits(&pool);
            assert_empty(pool.shutdown(HOUR));
        });
        work.finish(|| pool.shutdown(PATIENCE));
    });
}

#[test]
fn a_childs_copy_of_a_loop_thread_is_inert() {
    alone_within(PATIENCE, || {
        let thread = EventLoop::builder().shutdown_limit(HOUR).spawn("loop").unwrap();
        let work = Work::new(&thread, true);
        let both = in_quiet_child((thread, work), drop);
        let (thread, work) = in_quiet_child(both, |(thread, work)| {
            work.check_inert(&thread);
            check_waits(&thread);
            assert_empty(thread.shutdown(HOUR));
        });
        work.finish(|| thread.shutdown(PATIENCE));
    });
}

#[test]
fn a_childs_copy_of_a_bare_runtime_and_its_threads_is_inert() {
    alone_within(PATIENCE, || {
        let runtime: Runtime = Runtime::new(now, Settings::default()).unwrap();
        let (runner, mut threads) = (runtime.runner().clone(), Threads::default());
        let (start, started) = mpsc::channel();
        threads.adopt(thread::spawn(move || {
            start.send(()).unwrap();
            while runner.poll() != Status::Stopped {}
        }));
        started.recv().unwrap();
        let work = Work::new(&runtime, true);
        let (threads, work) = in_quiet_child((threads, work), |(threads, work)| {
            work.check_inert(&runtime);
            assert_empty(threads.shutdown(&runtime, HOUR));
        });
        work.finish(|| threads.shutdown(&runtime, PATIENCE));
    });
}

#[test]
fn a_childs_copy_of_an_event_loop_is_inert() {
    alone_within(PATIENCE, || {
        let event_loop = EventLoop::builder().shutdown_limit(HOUR).build().unwrap();
        let work = Work::new(&event_loop, false);
        let both = in_quiet_child((event_loop, work), drop);
        let (event_loop, work) = in_quiet_child(both, |(event_loop, work)| {
            assert_eq!(event_loop.run().unwrap_err().kind(), std::io::ErrorKind::Unsupported);
            assert_eq!(event_loop.dispatch().unwrap_err().kind(), std::io::ErrorKind::Unsupported);
            assert_eq!(event_loop.wait(pending::<()>(), HOUR), Err(WaitError::Stopped));
            assert_eq!(event_loop.wait_idle(HOUR), Ok(()));
            work.check_inert(&event_loop);
            assert_empty(event_loop.shutdown(HOUR));
        });
        work.finish(|| event_loop.shutdown(PATIENCE));
    });
}

#[test]
fn a_childs_copy_of_a_simulator_is_inert() {
    alone_within(PATIENCE, || {
        let sim = Sim::new();
        let work = Work::new(&sim, false);
        let both = in_quiet_child((sim, work), drop);
        let (sim, work) = in_quiet_child(both, |(sim, work)| {
            assert!(!sim.step());
            sim.advance(2 * HOUR);
            assert_eq!(sim.wait(pending::<()>(), HOUR), Err(WaitError::Stopped));
            work.check_inert(&sim);
            assert_empty(sim.shutdown(HOUR));
        });
        work.finish(|| sim.shutdown(PATIENCE));
    });
}

#[test]
fn a_child_neither_wakes_its_parents_loop_nor_takes_its_events_nor_closes_a_descriptor() {
    alone_within(PATIENCE, || {
        let event_loop = EventLoop::builder().build().unwrap();
        let is_readable = |event_loop: &EventLoop| {
            let fds = &mut [PollFd::new(event_loop, PollFlags::IN)];
            poll(fds, Some(&Timespec::default())).unwrap() == 1
        };
        let (work, replies) = (Work::new(&event_loop, true), pool(1).unwrap());
        // This leaves the loop's own waker with the reply.
        let (reply, mut answer) = replies.vacancy().unwrap().reply();
        assert_eq!(event_loop.wait(&mut answer, Duration::ZERO), Err(WaitError::TimedOut));
        while event_loop.dispatch().unwrap() == Status::Busy || is_readable(&event_loop) {}

        let (event_loop, work, _reply) = in_child((event_loop, work, reply), |all| {
            all.2.complete(());
            all.1.check_inert(&all.0);
        });
        assert!(!is_readable(&event_loop));

        drop(work.hold);
        assert!(is_readable(&event_loop));
        let event_loop = in_child(event_loop, |event_loop| {
            let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
            let before = descriptors();
            let _ = (event_loop.dispatch(), event_loop.wait_idle(HOUR), event_loop.run());
            drop(event_loop);
            assert_eq!(descriptors(), before);
        });
        assert!(is_readable(&event_loop));
        drop(work.completions);
    });
}

#[test]
fn a_child_wakes_no_future_that_waited_in_its_parent() {
    alone_within(PATIENCE, || {
        let sim = Sim::new();
        let (inbox, waker) = (sim.register(1, Noisy).unwrap(), Waker::from(Arc::new(Noisy)));
        let permit = wait(inbox.room(), PATIENCE).unwrap().unwrap();
        let (room, removed, stopped) =
            (pin!(inbox.room()), pin!(inbox.removed()), pin!(sim.stopped()));
        let cx = &mut task::Context::from_waker(&waker);
        assert!(room.poll(cx).is_pending() && removed.poll(cx).is_pending());
        assert!(stopped.poll(cx).is_pending());
        let permit = in_child(permit, |permit| {
            drop(permit);
            let _ = inbox.remove(Removal::Discard);
            sim.shutdown(HOUR);
            assert_eq!(EFFECTS.load(SeqCst), 0);
        });
        permit.post(());
    });
}

#[test]
fn a_childs_copies_of_requests_futures_and_second_mailboxes_are_inert() {
    alone_within(PATIENCE, || {
        let sim = Sim::new();
        let (inbox, spawner) =
            (sim.register(8, Noisy).unwrap(), sim.spawner::<256>(2, "").unwrap());
        let second = inbox.add_mailbox(mailbox(2).unwrap(), |_: Noisy| ()).unwrap();
        let (hold, delay) = (second.hold().unwrap(), spawner.delay().unwrap());
        assert!(second.post(Noisy).is_ok());
        let requests = [(); 3].map(|()| inbox.request::<()>(HOUR, 0, drop).unwrap());
        let (own, noisy) = (delay.clone(), Noisy);
        let sleeper = async move { (own.sleep(HOUR).await, drop(noisy)).0 };
        let spawned = spawner.spawn(sleeper, inbox.reserve(0, drop).unwrap()).unwrap();
        sim.run_until_idle();
        let (mut sleep, waker) = (Box::pin(delay.sleep(HOUR)), Waker::from(Arc::new(Noisy)));
        assert!(sleep.as_mut().poll(&mut task::Context::from_waker(&waker)).is_pending());

        let kept = in_quiet_child(
            (requests, sleep, hold),
            |([answered, withdrawn, left], sleep, hold)| {
                assert!(!answered.0.is_wanted());
                answered.0.complete(());
                let _ = (withdrawn.1.cancel(), spawned.cancel());
                assert!(inbox.request::<()>(HOUR, 0, drop).is_err() && second.permit().is_err());
                let reply = pool(1).unwrap().vacancy().unwrap().reply().0;
                let reply = inbox.with_time_limit(reply, HOUR).unwrap_err().payload;
                let refused = spawner.spawn(pending::<()>(), reply).unwrap_err();
                assert_eq!(refused.reason, Refusal::ShuttingDown);
                drop(hold);
                sim.advance(2 * HOUR);
                drop((left, withdrawn, sleep));
                assert_empty(sim.shutdown(HOUR));
            },
        );
        let (_requests, mut sleep, hold) = kept;
        drop(hold);
        sim.advance(2 * HOUR);
        assert_eq!(sim.wait(sleep.as_mut(), Duration::ZERO), Ok(()));
        assert_eq!((inbox.figures().handled, sim.shutdown(HOUR).is_clean()), (5, true));
    });
}

#[test]
fn a_child_that_returns_from_the_handler_that_forked_gets_no_further_call() {
    alone_within(PATIENCE, || {
        let event_loop = EventLoop::builder().build().unwrap();
        let (forked, child) = mpsc::channel();
        let forker = move |forks| match forks {
            true => forked.send(fork()).unwrap(),
            false => drop(Noisy),
        };
        let inbox = event_loop.register(4, forker).unwrap();
        [true, false, false].into_iter().for_each(|forks| inbox.post(forks).unwrap());
        event_loop.register(1, Noisy).unwrap().post(()).unwrap();
        event_loop.request_shutdown(PATIENCE);
        let outcome = catch_unwind(AssertUnwindSafe(|| event_loop.run()));
        match child.recv().unwrap() {
            None => exit(outcome.is_ok_and(|run| run.is_err()) && EFFECTS.load(SeqCst) == 0),
            Some(child) => join(child),
        }
        assert_eq!(outcome.unwrap().unwrap().totals.handled, 4);
    });
}

/// Has `runtime` answer a request, and waits for that with `wait`.
fn ask<K>(
    runtime: &Runtime<K>,
    wait: impl FnOnce(Pending<u8>) -> Result<Result<u8, Failure>, WaitError>,
) where
    K: Admits<fn(Completion<u8>)>,
{
    let answer: fn(Completion<u8>) = |done| done.complete(7);
    let (done, outcome) = pool(1).unwrap().vacancy().unwrap().reply();
    runtime.register(1, answer).unwrap().post(done).unwrap();
    assert_eq!(wait(outcome), Ok(Ok(7)));
}

#[test]
fn a_child_that_a_handler_forks_can_start_threads_for_new_runtimes_and_fork_again() {
    alone_within(PATIENCE, || {
        let parent = ThreadPool::builder().workers(2).build().unwrap();
        let forker = |()| {
            in_child((), |()| {
                let pool = ThreadPool::builder().workers(2).build().unwrap();
                ask(&pool, |outcome| pool.wait(outcome, PATIENCE));
                let work = in_quiet_child(Work::new(&pool, true), |work| work.check_inert(&pool));
                drop(work);
                assert!(pool.shutdown(PATIENCE).is_clean());
                let event_loop = EventLoop::builder().build().unwrap();
                ask(&event_loop, |outcome| event_loop.wait(outcome, PATIENCE));
            });
        };
        parent.register(1, forker).unwrap().post(()).unwrap();
        assert!(parent.shutdown(PATIENCE).is_clean());
    });
}

/// Uses every kind of lock that `runtime` has, and moves a mailbox between it and its rivals.
fn churn(runtime: &Runtime, inbox: &Registration<u8>, wanderer: &Address<u8>) {
    let _ = inbox.post_timeout(0, Duration::from_micros(50));
    let _ = inbox.reserve(0, |_: Done<()>| 0);
    let _ = inbox.after(Duration::from_micros(10), 0, |_| 0);
    drop((inbox.hold(), runtime.snapshot(), runtime.take_panic()));
    if let Ok(visitor) = runtime.register(wanderer, drop::<u8>) {
        let _ = visitor.remove(Removal::Drain(Duration::ZERO));
    }
    let _ = runtime.wait_idle(Duration::from_micros(20));
}

#[test]
fn no_child_hangs_or_is_heard_whatever_its_parents_threads_were_doing() {
    const FORKS: usize = 100;

    alone_within(3 * PATIENCE, || {
        let pool = ThreadPool::builder().workers(3).build().unwrap();
        let thread = EventLoop::builder().spawn("loop").unwrap();
        let runtimes = [Runtime::clone(&pool), Runtime::clone(&thread)];
        let count = |_: u8| _ = EFFECTS.fetch_add(1, SeqCst);
        let inboxes = [
            pool.register_concurrent(8, Options::new(), count).unwrap(),
            thread.register(8, count).unwrap(),
        ];
        let (wanderer, over) = (mailbox(1).unwrap(), AtomicBool::new(false));
        let check = || {
            for (runtime, inbox) in runtimes.iter().zip(&inboxes) {
                assert_eq!(inbox.post(1), Err(Refused::new(Refusal::ShuttingDown, 1)));
                assert_eq!(inbox.reserve(0, |_: Done<()>| 0).unwrap_err(), Refusal::ShuttingDown);
                assert!(inbox.after(Duration::ZERO, 0, |_| 0).is_err());
                drop((inbox.hold(), inbox.figures(), runtime.figures(), runtime.take_panic()));
                assert_eq!(runtime.runner().poll(), Status::Stopped);
                check_waits(runtime);
            }
            assert_eq!(wait(pending::<()>(), Duration::from_micros(50)), Err(WaitError::TimedOut));
            assert_empty(pool.shutdown(HOUR));
            assert_empty(thread.shutdown(HOUR));
        };
        // A handler forks too, at the same time.
        let (handlers_forks, running) = (AtomicUsize::new(0), Barrier::new(5));
        let own = inboxes[0].clone();
        let fork_and_post = move |()| in_child((), |()| assert!(own.post(0).is_err()));
        let forker = pool.register(1, fork_and_post).unwrap();
        thread::scope(|scope| {
            for (runtime, inbox) in runtimes.iter().zip(&inboxes) {
                let (over, wanderer, running) = (&over, &wanderer, &running);
                scope.spawn(move || {
                    running.wait();
                    while !over.load(SeqCst) {
                        churn(runtime, inbox, wanderer);
                    }
                });
                scope.spawn(move || {
                    running.wait();
                    while !over.load(SeqCst) {
                        (0..64).for_each(|_| _ = inbox.post(0));
                        thread::yield_now();
                    }
                });
            }
            running.wait();
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                for _ in 0..FORKS {
                    handlers_forks.fetch_add(forker.post(()).is_ok().into(), SeqCst);
                    in_quiet_child((), |()| check());
                }
            }));
            over.store(true, SeqCst);
            outcome.unwrap();
        });
        for Report { totals, stuck, .. } in [pool.shutdown(PATIENCE), thread.shutdown(PATIENCE)] {
            assert_eq!((stuck.len(), totals.panicked), (0, 0));
            assert_eq!(totals.accepted, totals.handled + totals.discarded);
        }
        assert_eq!(forker.figures().handled, handlers_forks.into_inner() as u64);
    });
}
