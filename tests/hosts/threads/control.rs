use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;

use postlude::*;

use super::{Trap, workers};
use crate::PATIENCE;

#[test]
fn two_handlers_on_two_workers_can_remove_each_other() {
    let (pool, meeting) = (workers(2), Arc::new(Barrier::new(2)));
    let [first, second] = [(); 2].map(|()| {
        let meeting = meeting.clone();
        let remove = move |remove_other: Task| {
            meeting.wait();
            remove_other.run();
            meeting.wait();
        };
        pool.register(2, remove).unwrap()
    });
    let holds = [&first, &second].map(|inbox| inbox.hold().unwrap());
    for (inbox, other) in [(&first, second.clone()), (&second, first.clone())] {
        inbox.post(Task::new(move || other.remove(Removal::Discard).unwrap())).unwrap();
        inbox.post(Task::new(|| unreachable!())).unwrap();
    }
    drop(holds);
    pool.wait(first.removed(), PATIENCE).unwrap();
    pool.wait(second.removed(), PATIENCE).unwrap();
    let totals = pool.figures();
    assert_eq!((totals.handled, totals.discarded, totals.panicked), (2, 2, 0));
}

#[test]
fn no_call_sees_what_is_done_after_a_removal_has_been_waited_for() {
    let pool = workers(2);
    for _ in 0..200 {
        let (gone, (calls, called)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let seen = gone.clone();
        let always_ready = with_context(move |(), cx| {
            let _ = (cx.post(()), calls.send(()));
            std::thread::yield_now();
            assert!(!seen.load(SeqCst));
        });
        let inbox = pool.register(1, always_ready).unwrap();
        inbox.post(()).unwrap();
        called.recv_timeout(PATIENCE).unwrap();
        inbox.remove(Removal::Discard).unwrap();
        pool.wait(inbox.removed(), PATIENCE).unwrap();
        gone.store(true, SeqCst);
    }
    assert_eq!(pool.shutdown(PATIENCE).totals.panicked, 0);
}

#[test]
fn a_removal_does_not_wait_for_a_handler_that_wants_the_removers_mutex() {
    let (pool, mutex, (enter, entered)) = (workers(1), Arc::new(Mutex::new(0)), mpsc::channel());
    let wanted = mutex.clone();
    let count = move |()| {
        enter.send(()).unwrap();
        *wanted.lock().unwrap() += 1;
    };
    let inbox = pool.register(1, count).unwrap();
    let guard = mutex.lock().unwrap();
    inbox.post(()).unwrap();
    entered.recv_timeout(PATIENCE).unwrap();
    inbox.remove(Removal::Discard).unwrap();
    assert!(!inbox.is_removed());
    drop(guard);
    pool.wait(inbox.removed(), PATIENCE).unwrap();
    assert_eq!(Arc::into_inner(mutex).unwrap().into_inner().unwrap(), 1);
}

#[test]
fn a_hold_from_outside_can_wait_for_the_running_call() {
    for concurrent in [false, true] {
        let (pool, (trap, stuck)) = (workers(2), Trap::new());
        let stuck = Mutex::new(stuck);
        let call = move |()| stuck.lock().unwrap()(());
        let inbox = match concurrent {
            true => pool.register_concurrent(2, Options::new(), call).unwrap(),
            false => pool.register(2, call).unwrap(),
        };
        inbox.post(()).unwrap();
        trap.await_call();
        let hold = inbox.hold().unwrap();
        inbox.post(()).unwrap();
        assert_eq!(pool.wait(hold.settled(), Duration::from_millis(1)), Err(WaitError::TimedOut));
        trap.release_one();
        pool.wait(hold.settled(), PATIENCE).unwrap();
        assert_eq!((inbox.figures().handled, inbox.figures().depth), (1, 1));
        hold.resume();
        trap.await_call();
    }
}

#[test]
fn a_timer_whose_call_has_begun_cannot_be_said_to_be_cancelled() {
    let (pool, (trap, stuck)) = (workers(1), Trap::new());
    let inbox = pool.register(1, stuck).unwrap();
    let once = inbox.after(Duration::ZERO, 0, |_| ()).unwrap();
    trap.await_call();
    assert_eq!(once.cancel(), Race::TooLate);
    trap.release_one();

    let periodic = inbox.every(Duration::from_micros(1), 0, |_| ()).unwrap();
    trap.await_call();
    assert_eq!(periodic.cancel(), Race::Overlapped);
    trap.release_one();
    assert_eq!(pool.shutdown(PATIENCE).totals.handled, 2);
}
