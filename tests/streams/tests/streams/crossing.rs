//! Work that crosses runtimes is finished or refused, and counts against idleness.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use postlude::backend::Queue;
use postlude::stream::{Allocate, HostKernel, Input, Stream, StreamError};
use postlude::threads::ThreadStream;
use postlude::{
    Done, Failure, Group, LifeEvent, Sim, Task, ThreadPool, WaitError, with_context, with_life,
};

use crate::bench::LIMIT;
use crate::{heard, notified, pool};

/// Keeps `stream` in a kernel until the result is dropped.
fn stall(stream: &ThreadStream) -> mpsc::Sender<()> {
    let (open, opened) = mpsc::channel::<()>();
    let opened = Mutex::new(opened);
    let kernel = HostKernel::new(|_| Some(0), move |_, _| _ = opened.lock().unwrap().recv());
    let output = stream.host_packets(1, 1).unwrap().take().unwrap();
    drop(stream.launch(&kernel, [] as [Input<_>; 0], output).unwrap());
    open
}

fn until_nothing_runs(pool: &ThreadPool) {
    while pool.figures().accepted != pool.figures().handled {
        thread::yield_now();
    }
}

#[test]
fn a_pool_that_shuts_down_with_time_to_spare_finishes_what_waits_for_another_pool() {
    let (first, second) = (pool(), pool());
    let (ahead, behind) = (first.stream(4).unwrap(), second.stream(4).unwrap());
    let gate = stall(&ahead);
    behind.wait_for(&ahead).unwrap();
    let outcome = notified(&behind);
    second.request_shutdown(LIMIT);
    until_nothing_runs(&second);
    drop(gate);
    let report = second.shutdown(LIMIT);
    assert_eq!((heard(outcome), report.is_clean()), (Ok(()), true), "{report}");
}

#[test]
fn a_runtime_is_not_idle_while_its_stream_waits_for_anothers() {
    let (first, second) = (Sim::new(), Sim::new());
    let (ahead, behind) = (first.stream(4).unwrap(), second.stream(4).unwrap());
    behind.wait_for(&ahead).unwrap();
    assert_eq!(second.wait_idle(LIMIT), Err(WaitError::TimedOut));
    second.request_shutdown(LIMIT);
    second.run_until_idle();
    first.run_until_idle();
    assert!(second.shutdown(LIMIT).is_clean());
    assert_eq!((behind.figures().pending, behind.figures().fault), (0, None));
}

#[test]
fn what_still_waits_for_another_pool_at_the_deadline_fails_once_and_is_reported() {
    let (first, second) = (pool(), pool());
    let (ahead, behind) = (first.stream(4).unwrap(), second.stream(4).unwrap());
    let gate = stall(&ahead);
    behind.wait_for(&ahead).unwrap();
    let outcome = notified(&behind);
    until_nothing_runs(&second);
    let report = second.shutdown(Duration::ZERO);
    assert_eq!((report.timed_out, report.failed, report.leaked), (true, 2, 0), "{report}");
    assert_eq!(heard(outcome), Err(Failure::ShuttingDown));
    drop(gate);
    assert!(first.shutdown(LIMIT).is_clean());
    assert_eq!(second.report(), report);
}

#[test]
fn a_waiting_stream_that_is_aborted_lets_its_runtime_be_idle() {
    let (first, second) = (Sim::new(), Sim::new());
    let (ahead, behind) = (first.stream(4).unwrap(), second.stream(4).unwrap());
    behind.wait_for(&ahead).unwrap();
    second.run_until_idle();
    assert!(!second.is_idle());
    Queue::abort(&behind, Failure::Code(1));
    assert_eq!(second.wait_idle(LIMIT), Ok(()));
}

#[test]
fn a_submit_that_races_shutdown_is_finished_or_handed_back() {
    for _ in 0..300 {
        let (pool, started) = (pool(), AtomicBool::new(false));
        let stream = pool.stream(1).unwrap();
        let report = thread::scope(|scope| {
            scope.spawn(|| {
                let replies = postlude::pool(4).unwrap();
                let submit = || stream.notify(replies.vacancy().unwrap().reply().0);
                while submit().map_err(StreamError::from) != Err(StreamError::Closed) {
                    started.store(true, Relaxed);
                    while !pool.is_idle() && !pool.is_stopped() {
                        thread::yield_now();
                    }
                }
            });
            while !started.load(Relaxed) {
                thread::yield_now();
            }
            pool.shutdown(LIMIT)
        });
        assert_eq!((stream.figures().fault, stream.figures().pending), (None, 0));
        assert!(report.is_clean(), "{report}");
    }
}

#[test]
fn another_runtimes_handler_has_its_work_finished_or_handed_back_during_shutdown() {
    let (closing, other) = (Sim::new(), Sim::new());
    let [busy, idle] = [(); 2].map(|()| closing.stream(4).unwrap());
    drop(notified(&busy));
    closing.request_shutdown(LIMIT);

    let (streams, (answers, answered)) = ([busy.clone(), idle.clone()], mpsc::channel());
    let submit = move || answers.send(streams.map(|stream| stream.wait_for(&stream))).unwrap();
    other.register(1, Task::run).unwrap().post(Task::new(submit)).unwrap();
    other.run_until_idle();
    assert_eq!(answered.try_recv(), Ok([Ok(()), Err(StreamError::Closed)]));
    assert!(closing.shutdown(LIMIT).is_clean());
    assert_eq!([busy, idle].map(|stream| stream.figures().fault), [None; 2]);
}

#[test]
fn a_closure_that_waits_for_another_runtimes_stream_runs_during_its_own_shutdown() {
    let (device, closing) = (Sim::new(), Sim::new());
    let (stream, tasks) = (device.stream(4).unwrap(), closing.register(1, Task::run).unwrap());
    let (sender, called) = mpsc::channel();
    stream.then(&tasks, move |status| sender.send(status).unwrap()).unwrap();
    closing.request_shutdown(LIMIT);
    closing.run_until_idle();
    device.run_until_idle();
    assert!(closing.shutdown(LIMIT).is_clean());
    assert_eq!(called.try_recv(), Ok(Ok(())));
}

#[test]
fn a_paused_stream_and_those_behind_it_leave_their_simulator_idle() {
    let sim = Sim::new();
    let [paused, behind, last] = [(); 3].map(|()| sim.stream(4).unwrap());
    paused.pause();
    behind.wait_for(&paused).and(last.wait_for(&behind)).unwrap();
    let (outcome, start) = (notified(&last), sim.now());
    assert_eq!(sim.wait_idle(LIMIT), Ok(()));
    assert!(!sim.shutdown(LIMIT).timed_out);
    assert_eq!((heard(outcome), sim.now()), (Err(Failure::ShuttingDown), start));
}

#[test]
fn a_stream_that_is_resumed_during_shutdown_finishes() {
    let sim = Sim::new();
    let [paused, behind] = [(); 2].map(|()| sim.stream(4).unwrap());
    paused.pause();
    behind.wait_for(&paused).unwrap();
    let outcome = notified(&behind);
    sim.run_until_idle();
    sim.request_shutdown(LIMIT);
    assert_eq!(paused.wait_for(&paused), Err(StreamError::Closed));
    paused.resume();
    assert!(sim.shutdown(LIMIT).is_clean());
    assert_eq!(heard(outcome), Ok(()));
}

#[test]
fn a_handler_that_is_told_to_stop_can_use_an_idle_stream_of_another_runtime_in_its_group() {
    let (first, second, (outcomes, outcome)) = (pool(), pool(), mpsc::channel());
    let (group, stream) = (Group::new(&[&second, &first]).unwrap(), second.stream(4).unwrap());
    let flusher = with_context(move |event, cx| match event {
        Ok(LifeEvent::Start) => {}
        Ok(LifeEvent::Stop) => stream.notify(cx.reserve(0, Err).unwrap()).unwrap(),
        Err(Done { result, .. }) => outcomes.send(result).unwrap(),
    });
    first.register(1, with_life(Ok, flusher)).unwrap();
    let report = group.shutdown(LIMIT);
    assert_eq!((outcome.try_recv(), report.is_clean()), (Ok(Ok(())), true), "{report}");
}
