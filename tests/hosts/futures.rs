//! Spawners on the heap, and futures that stay on their thread.

use std::future::{pending, poll_fn};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use postlude::*;

use crate::PATIENCE;

fn reply<T: Send + 'static>() -> (Completion<T>, Pending<T>) {
    pool(1).unwrap().vacancy().unwrap().reply()
}

#[test]
fn a_spawner_with_no_places_is_refused() {
    assert_eq!(Sim::new().spawner::<256>(0, Options::new()).unwrap_err(), SetupError::BadCapacity);
}

#[cfg(target_os = "linux")]
#[test]
fn a_future_that_is_not_send_stays_on_its_thread_whoever_wakes_or_cancels_it() {
    use std::{cell::Cell, rc::Rc};

    /// Counts its drops on the thread that made it.
    struct Homely(Rc<Cell<u8>>, thread::ThreadId);

    impl Drop for Homely {
        fn drop(&mut self) {
            self.0.set(self.0.get() + u8::from(thread::current().id() == self.1));
        }
    }

    let (event_loop, drops) = (EventLoop::builder().build().unwrap(), Rc::new(Cell::new(0)));
    let spawner = event_loop.spawner::<256>(3, Options::new()).unwrap();
    let [woken, cancelled, left] = [(); 3].map(|()| {
        let homely = Homely(drops.clone(), thread::current().id());
        let ((input, awaited), (completion, outcome)) = (reply::<u8>(), reply());
        let future = async move {
            let homely = homely;
            (awaited.await.unwrap(), thread::current().id() == homely.1)
        };
        (input, spawner.spawn(future, completion).unwrap(), outcome)
    });
    while event_loop.dispatch().unwrap() == Status::Busy {}
    thread::scope(|scope| {
        scope.spawn(|| (woken.0.complete(7), cancelled.1.cancel()));
        assert_eq!(event_loop.wait(woken.2, PATIENCE), Ok(Ok((7, true))));
        assert_eq!(event_loop.wait(cancelled.2, PATIENCE), Ok(Err(Failure::Cancelled)));
    });
    assert_eq!(drops.get(), 2);
    event_loop.shutdown(Duration::ZERO);
    assert_eq!((wait(left.2, PATIENCE), drops.get()), (Ok(Err(Failure::ShuttingDown)), 3));
}

#[test]
fn wakers_handles_and_delays_may_outlive_their_spawner_and_runtime() {
    let (pool, (wakers, kept)) =
        (ThreadPool::builder().workers(2).build().unwrap(), mpsc::channel());
    let spawner: Spawner = pool.spawner(1, Options::new()).unwrap();
    let (delay, (completion, outcome)) = (spawner.delay().unwrap(), reply::<()>());
    let endless = poll_fn(move |cx| {
        wakers.send(cx.waker().clone()).unwrap();
        Poll::Pending
    });
    let spawned = spawner.spawn(endless, completion).unwrap();
    let waker = kept.recv_timeout(PATIENCE).unwrap();
    pool.shutdown(Duration::ZERO);
    drop(pool);
    assert_eq!(wait(outcome, PATIENCE), Ok(Err(Failure::ShuttingDown)));
    assert_eq!(
        spawner.spawn(pending::<()>(), reply().0).unwrap_err().reason,
        Refusal::ShuttingDown
    );
    drop(spawner);

    assert_eq!(spawned.cancel(), Race::TooLate);
    drop(spawned);
    let never = wait(delay.sleep(Duration::ZERO), Duration::from_millis(2));
    assert_eq!(never, Err(WaitError::TimedOut));
    let last = waker.clone();
    thread::spawn(move || waker.wake()).join().unwrap();
    last.wake_by_ref();
    assert_eq!(kept.try_recv().unwrap_err(), mpsc::TryRecvError::Disconnected);
}

#[cfg(target_os = "linux")]
#[test]
fn a_spawner_is_freed_with_its_last_waker_and_a_future_allocates_nothing() {
    let run = || {
        let sim = Sim::new();
        let spawner = sim.spawner::<256>(1, Options::new()).unwrap();
        let (delay, (completion, outcome)) = (spawner.delay().unwrap(), reply());
        let future = async move {
            delay.sleep(Duration::from_secs(1)).await;
            poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
        };
        let spawning = allocation_counter::measure(|| {
            spawner.spawn(future, completion).unwrap();
            sim.advance(Duration::from_secs(2));
        });
        assert_eq!(spawning.count_total, 0);
        sim.wait(outcome, PATIENCE).unwrap().unwrap()
    };
    // The first runtime of a process or a thread makes some things that stay.
    drop(run());
    let mut waker = None;
    let kept = allocation_counter::measure(|| waker = Some(run())).bytes_current;
    let freed = allocation_counter::measure(|| waker = None).bytes_current;
    assert!(kept > 0 && kept + freed == 0, "{kept} bytes were kept, and {freed} freed");
}

#[test]
fn wakes_and_cancels_from_other_threads_give_each_future_one_outcome() {
    const FUTURES: usize = 2000;

    let (pool, (heard, outcomes)) =
        (ThreadPool::builder().workers(2).build().unwrap(), mpsc::channel());
    let spawner: Spawner = pool.spawner(1, Options::new()).unwrap();
    let asker = pool.register(1, move |done: Done<u8>| heard.send(done.result).unwrap()).unwrap();
    let waker = pool.register(2, |input: Completion<u8>| input.complete(7)).unwrap();
    let (inputs, alive) = (postlude::pool(FUTURES).unwrap(), Arc::new(()));
    for round in 0..FUTURES {
        let ((input, awaited), token) = (inputs.vacancy().unwrap().reply(), alive.clone());
        let future = async move { (awaited.await.unwrap(), drop(token)).0 };
        let spawned = spawner.spawn(future, asker.completion().unwrap()).unwrap();
        waker.post_timeout(input, PATIENCE).unwrap();
        (0..round % 200).for_each(|_| std::hint::spin_loop());
        let expected = if spawned.cancel() == Race::Won { Err(Failure::Cancelled) } else { Ok(7) };
        assert_eq!((outcomes.recv_timeout(PATIENCE), Arc::strong_count(&alive)), (Ok(expected), 1));
    }
    assert!(pool.shutdown(PATIENCE).is_clean() && outcomes.try_recv().is_err());
}
