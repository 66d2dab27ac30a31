use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use postlude::*;

use super::workers;
use crate::PATIENCE;

#[test]
fn the_only_worker_sees_its_running_request_time_out() {
    let (pool, (heard, outcomes)) = (workers(1), mpsc::channel());
    let asker = pool.register(1, move |done: Done<()>| heard.send(done.result).unwrap()).unwrap();
    let worker = pool.register(1, move |()| {
        let (work, _) = asker.request(Duration::from_millis(2), 0, Done::from).unwrap();
        let start = std::time::Instant::now();
        while work.is_wanted() && start.elapsed() < PATIENCE {
            thread::yield_now();
        }
        work.complete(());
    });
    worker.unwrap().post(()).unwrap();
    assert_eq!(outcomes.recv_timeout(2 * PATIENCE), Ok(Err(Failure::TimedOut)));
}

#[test]
fn of_an_answer_a_timeout_and_a_withdrawal_that_race_exactly_one_is_heard() {
    let pool = ThreadPool::builder().workers(2).sources(1).build().unwrap();
    let (heard, outcomes) = mpsc::channel();
    let asker = pool.register(1, move |done: Done<()>| heard.send(done).unwrap()).unwrap();
    let worker = pool.register(4, |work: Completion<()>| work.complete(())).unwrap();
    for key in 0..2000 {
        let (work, request) =
            asker.request(Duration::from_micros(key % 50), key, Done::from).unwrap();
        worker.post_timeout(work, PATIENCE).unwrap();
        (0..key % 300).for_each(|_| std::hint::spin_loop());
        let was_withdrawn = request.cancel() == Race::Won;
        let done = outcomes.recv_timeout(PATIENCE).unwrap();
        assert_eq!((done.key, done.result == Err(Failure::Cancelled)), (key, was_withdrawn));
    }
    assert!(pool.shutdown(PATIENCE).is_clean() && outcomes.try_recv().is_err());
}
