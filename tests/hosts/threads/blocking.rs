use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use postlude::*;

use super::workers;
use crate::PATIENCE;

const BRIEFLY: Duration = Duration::from_millis(2);

#[test]
fn a_post_or_take_that_runs_out_of_time_is_refused_once_with_its_payload() {
    let (inbox, slots) = (mailbox(1).unwrap(), pool(1).unwrap());
    inbox.post_timeout(1, Duration::ZERO).unwrap();
    let _taken = slots.take_timeout(1, Duration::ZERO).unwrap();
    let start = std::time::Instant::now();
    assert_eq!(inbox.post_timeout(2, BRIEFLY), Err(Refused::new(Refusal::Full, 2)));
    assert_eq!(slots.take_timeout(2, BRIEFLY).unwrap_err(), Refused::new(Refusal::Full, 2));
    assert!(start.elapsed() >= 2 * BRIEFLY);
    assert_eq!((inbox.figures().refused, slots.figures().refused), (1, 1));
}

#[test]
fn a_reservation_that_runs_out_of_time_is_refused_once() {
    let inbox = mailbox::<Done<()>>(1).unwrap();
    let first = inbox.permit_timeout(Duration::ZERO).unwrap().reserve(1, |done| done);
    let start = std::time::Instant::now();
    assert_eq!(inbox.permit_timeout(BRIEFLY).unwrap_err(), Refusal::Full);
    assert!(start.elapsed() >= BRIEFLY);
    assert_eq!((first.key(), inbox.figures().refused), (1, 1));
}

#[test]
fn threads_that_wait_to_reserve_hear_every_outcome_and_are_never_refused() {
    const EACH: u64 = 5000;
    for capacity in [1, 1000] {
        let (pool, (heard, keys)) = (workers(2), mpsc::channel());
        let server = pool.register(64, |done: Completion<()>| done.complete(())).unwrap();
        let hear = move |done: Done<()>| heard.send((done.key, done.result)).unwrap();
        let callback = pool.register(capacity, hear).unwrap();
        let request = |key| {
            let done = callback.permit_timeout(PATIENCE).unwrap().reserve(key, |done| done);
            server.post_timeout(done, PATIENCE).unwrap();
        };
        thread::scope(|scope| {
            for first in [0, EACH, 2 * EACH] {
                scope.spawn(move || (first..first + EACH).for_each(request));
            }
        });
        pool.wait_idle(PATIENCE).unwrap();
        let mut keys: Vec<_> = keys.try_iter().collect();
        keys.sort_by_key(|&(key, _)| key);
        assert!(keys.into_iter().eq((0..3 * EACH).map(|key| (key, Ok(())))));
        let Figures { refused, reserved, .. } = callback.figures();
        assert_eq!((refused, reserved), (0, 0));
    }
}

#[test]
fn a_wait_to_reserve_ends_when_the_handler_is_removed() {
    let pool = workers(1);
    let inbox = pool.register(1, |_: Done<()>| {}).unwrap();
    let _first = inbox.reserve(0, |done| done).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| inbox.permit_timeout(Duration::MAX));
        inbox.remove(Removal::Discard).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap_err(), Refusal::Removed);
    });
    assert_eq!(inbox.figures().refused, 1);
}

#[test]
fn many_threads_share_one_slot_by_waiting_for_it() {
    let (pool, slots) = (workers(2), pool(1).unwrap());
    let sink = pool.register(1, |_: Owned<u32>| {}).unwrap();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for number in 0..500 {
                    let packet = slots.take_timeout(number, Duration::MAX).unwrap();
                    sink.post_timeout(packet, Duration::MAX).unwrap();
                }
            });
        }
    });
    pool.wait_idle(PATIENCE).unwrap();
    assert_eq!((sink.figures().handled, slots.figures().depth), (4000, 0));
}

#[test]
fn every_blocking_wait_from_inside_a_handler_is_an_error() {
    let (pool, full, empty) = (workers(1), mailbox(1).unwrap(), pool(1).unwrap());
    let (runtime, (answers, answer)) = (Runtime::clone(&pool), mpsc::channel());
    let try_to_block = move |()| {
        full.post_timeout(1, Duration::MAX).unwrap();
        let _taken = empty.take_timeout(1, Duration::MAX).unwrap();
        let refusals = [
            full.post_timeout(2, Duration::MAX).unwrap_err(),
            empty.take_timeout(2, Duration::MAX).unwrap_err(),
        ];
        let reservation = full.permit_timeout(Duration::MAX).unwrap_err();
        let waits = [runtime.wait_idle(Duration::MAX), runtime.wait(async {}, Duration::MAX)];
        answers.send((refusals, reservation, waits)).unwrap();
    };
    pool.register(1, try_to_block).unwrap().post(()).unwrap();
    let (refusals, reservation, waits) = answer.recv_timeout(PATIENCE).unwrap();
    assert_eq!(refusals, [Refused::new(Refusal::InsideHandler, 2); 2]);
    assert_eq!(reservation, Refusal::InsideHandler);
    assert_eq!(waits, [Err(WaitError::InsideHandler); 2]);
}

#[test]
fn a_thread_can_wait_again_for_a_completion_that_it_gave_up_on() {
    let (pool, replies) = (workers(1), pool(1).unwrap());
    let worker = pool.register(1, borrowing(|text: &mut String| text.push('!'))).unwrap();
    let hold = worker.hold().unwrap();
    let (loan, mut pending) = replies.vacancy().unwrap().lend("done".to_owned());
    worker.post(loan).unwrap();
    assert_eq!(pool.wait(&mut pending, BRIEFLY), Err(WaitError::TimedOut));
    hold.resume();
    let back = pool.wait(pending, PATIENCE).unwrap().unwrap();
    assert_eq!((back.payload.as_str(), back.result), ("done!", Ok(())));
}

#[test]
fn waiting_for_idle_includes_reserved_completions() {
    let pool = workers(2);
    let receiver = pool.register(1, |_: Done<()>| {}).unwrap();
    for finish in [Completion::cancel, drop] {
        let completion = receiver.reserve(0, |done| done).unwrap();
        assert_eq!(pool.wait_idle(BRIEFLY), Err(WaitError::TimedOut));
        thread::scope(|scope| {
            scope.spawn(|| finish(completion));
            pool.wait_idle(Duration::MAX).unwrap();
        });
    }
    assert_eq!(receiver.figures().handled, 1);
}
