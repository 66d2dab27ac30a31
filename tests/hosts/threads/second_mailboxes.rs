use std::convert::identity;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use postlude::*;

use super::{Trap, workers};
use crate::PATIENCE;

#[test]
fn a_handler_with_two_mailboxes_never_overlaps_itself_and_no_blocked_poster_is_left() {
    const EACH: usize = 3000;

    let (pool, is_running, mut next) = (workers(4), AtomicBool::new(false), [0; 4]);
    let first = pool.register(2, move |(poster, number): (usize, usize)| {
        assert!(!is_running.swap(true, SeqCst));
        assert_eq!(number, next[poster]);
        next[poster] += 1;
        (0..number % 64).for_each(|_| std::hint::spin_loop());
        is_running.store(false, SeqCst);
    });
    let first = first.unwrap();
    let second = first.add_mailbox(mailbox(2).unwrap(), identity).unwrap();
    thread::scope(|scope| {
        for (poster, inbox) in [&first, &second, &second, &second].into_iter().enumerate() {
            let second = &second;
            scope.spawn(move || {
                for number in 0..EACH {
                    inbox.post_timeout((poster, number), PATIENCE).unwrap();
                    drop((poster == 0).then(|| second.hold()));
                }
            });
        }
    });
    let report = pool.shutdown(PATIENCE);
    assert!(report.is_clean(), "{report}");
    assert_eq!([first, second].map(|it| it.figures().handled as usize), [4 * EACH, 3 * EACH]);
}

#[test]
fn a_second_mailbox_is_neither_settled_nor_removed_while_its_message_is_handled() {
    let (pool, (trap, handler)) = (workers(2), Trap::new());
    let first = pool.register(1, handler).unwrap();
    let second = first.add_mailbox(mailbox(2).unwrap(), identity).unwrap();
    (0..2).for_each(|_| second.post(()).unwrap());
    trap.await_call();
    let hold = second.hold().unwrap();
    second.remove(Removal::Discard).unwrap();
    assert_eq!(pool.wait(second.removed(), Duration::from_millis(5)), Err(WaitError::TimedOut));
    assert!(!hold.is_settled());
    trap.release_one();
    pool.wait(hold.settled(), PATIENCE).unwrap();
    pool.wait(second.removed(), PATIENCE).unwrap();
    assert_eq!((second.figures().handled, second.figures().discarded), (1, 1));
}

#[test]
fn a_poster_that_is_blocked_at_a_second_mailbox_hears_that_its_handler_has_gone() {
    let pool = workers(2);
    let first = pool.register(1, |()| {}).unwrap();
    let second = first.add_mailbox(mailbox(1).unwrap(), identity).unwrap();
    let _full = second.permit().unwrap();
    thread::scope(|scope| {
        let poster = scope.spawn(|| second.post_timeout((), PATIENCE));
        first.remove(Removal::Discard).unwrap();
        assert_eq!(poster.join().unwrap().unwrap_err().reason, Refusal::Removed);
    });
}

#[test]
fn a_concurrent_handler_gets_its_second_mailboxs_messages_on_several_workers_at_once() {
    let (pool, inside, (met, meetings)) =
        (workers(2), Arc::new(AtomicUsize::new(0)), mpsc::channel());
    let meet = move |()| {
        let start = std::time::Instant::now();
        inside.fetch_add(1, SeqCst);
        while inside.load(SeqCst) < 2 && start.elapsed() < PATIENCE / 6 {
            thread::yield_now();
        }
        met.send(inside.load(SeqCst)).unwrap();
    };
    let first = pool.register_concurrent(1, Options::new(), meet).unwrap();
    let second = first.add_mailbox(mailbox(2).unwrap(), identity).unwrap();
    let hold = second.hold().unwrap();
    (0..2).for_each(|_| second.post(()).unwrap());
    hold.resume();
    assert_eq!([(); 2].map(|()| meetings.recv_timeout(PATIENCE).unwrap()), [2, 2]);
}
