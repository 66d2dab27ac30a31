//! Spawned futures against their wakers, cancelling and shutdown, and delays against their expiry.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use loom::sync::Mutex;
use loom::thread;
use postlude_core::*;

use crate::rig::*;

/// What a driver shares with its interrupt: whether that has come, and whom it is to wake.
#[derive(Clone, Default)]
struct Signal(Arc<Mutex<(bool, Option<Waker>)>>);

impl Signal {
    fn give(&self) {
        let (_, waker) = std::mem::replace(&mut *self.0.lock().unwrap(), (true, None));
        waker.into_iter().for_each(Waker::wake);
    }

    /// The future uses `state` whenever it is polled.
    fn wait(&self, state: Mortal) -> impl Future<Output = ()> + use<> {
        let shared = self.0.clone();
        poll_fn(move |cx| {
            state.touch();
            let waker = cx.waker().clone();
            let mut shared = shared.lock().unwrap();
            if shared.0 {
                return Poll::Ready(());
            }
            shared.1 = Some(waker);
            Poll::Pending
        })
    }
}

fn reply() -> (Completion<()>, Pending<()>) {
    pool(1).vacancy().unwrap().reply()
}

fn reserve(rig: &Rig, log: &Log<Result<(), Failure>>) -> Completion<()> {
    rig.serial(1, log.writer()).reserve(0, |done| done.result).unwrap()
}

#[test]
fn a_wake_up_that_races_its_futures_poll_is_not_lost() {
    model(3, || {
        let (rig, log, signal) = (Rig::new(1), Log::new(), Signal::default());
        let future = signal.wait(Mortal(Plain::default()));
        rig.spawner().spawn(future, reserve(&rig, &log)).unwrap();
        let interrupt = thread::spawn(move || signal.give());
        rig.serve_until(|| log.len() > 0);
        interrupt.join().unwrap();
        rig.finish();
        assert_eq!(log.entries(), [Ok(())]);
    });
}

#[test]
fn a_cancel_that_races_a_wake_up_wins_exactly_if_it_is_the_outcome() {
    model(2, || {
        let (rig, log, signal, drops) =
            (Rig::new(1), Log::new(), Signal::default(), Plain::default());
        let future = signal.wait(Mortal(drops.clone()));
        let spawned = rig.spawner().spawn(future, reserve(&rig, &log)).unwrap();
        rig.run();
        let interrupt = thread::spawn(move || signal.give());
        let canceller = thread::spawn(move || spawned.cancel());
        rig.serve_until(|| log.len() > 0);
        assert_eq!(drops.get(), 1);
        interrupt.join().unwrap();
        let won = canceller.join().unwrap() == Race::Won;
        rig.finish();
        assert_eq!(log.entries(), [if won { Err(Failure::Cancelled) } else { Ok(()) }]);
    });
}

#[test]
fn a_cancelled_future_has_been_dropped_and_its_place_freed_when_that_is_heard() {
    model(2, || {
        let (rig, signal, drops) = (Rig::new(1), Signal::default(), Plain::default());
        let (spawner, (completion, outcome)) = (rig.spawner(), reply());
        let spawned = spawner.spawn(signal.wait(Mortal(drops.clone())), completion).unwrap();
        let theirs = drops.clone();
        let runner = rig.spawn(move |rig| rig.serve_until(|| theirs.get() > 0));
        assert_eq!(spawned.cancel(), Race::Won);
        assert_eq!((block_on(outcome), drops.get()), (Err(Failure::Cancelled), 1));
        spawner.spawn(async {}, reply().0).unwrap();
        runner.join().unwrap();
        rig.finish();
    });
}

#[test]
fn an_ended_futures_waker_and_handle_do_no_harm_to_the_next_in_its_place() {
    model(3, || {
        let (rig, log, signal) = (Rig::new(1), Log::new(), Signal::default());
        let (spawner, (completion, _outcome)) = (rig.spawner(), reply());
        let old = spawner.spawn(signal.wait(Mortal(Plain::default())), completion).unwrap();
        rig.run();
        assert_eq!(old.cancel(), Race::Won);
        rig.run();
        let completion = reserve(&rig, &log);
        let stale = thread::spawn(move || (signal.give(), old.cancel()).1);
        let new = spawner.spawn(pending(), completion).unwrap();
        rig.run();
        assert_eq!(stale.join().unwrap(), Race::TooLate);
        rig.run();
        assert_eq!((log.len(), new.cancel()), (0, Race::Won));
        rig.finish();
        assert_eq!(log.entries(), [Err(Failure::Cancelled)]);
    });
}

#[test]
fn a_waker_may_outlive_its_future_its_spawner_and_its_dispatcher() {
    model(3, || {
        let (rig, signal, drops) = (Rig::new(1), Signal::default(), Plain::default());
        let (completion, outcome) = reply();
        rig.spawner().spawn(signal.wait(Mortal(drops.clone())), completion).unwrap();
        rig.run();
        rig.request_shutdown(Duration::ZERO);
        let interrupt = thread::spawn(move || signal.give());
        rig.serve();
        drop(rig);
        assert_eq!((block_on(outcome), drops.get()), (Err(Failure::ShuttingDown), 1));
        interrupt.join().unwrap();
    });
}

#[test]
fn a_future_that_is_spawned_as_shutdown_begins_is_handed_back_or_has_its_outcome() {
    for (limit, expected) in [(AGES, Ok(())), (Duration::ZERO, Err(Failure::ShuttingDown))] {
        model(2, move || {
            let (rig, drops, (completion, outcome)) = (Rig::new(1), Plain::default(), reply());
            let (spawner, state) = (rig.spawner(), Mortal(drops.clone()));
            let future = async move { state.touch() };
            let starter =
                thread::spawn(move || spawner.spawn(future, completion).err().map(|it| it.reason));
            rig.request_shutdown(limit);
            rig.serve();
            match (starter.join().unwrap(), block_on(outcome)) {
                (None, heard) => assert_eq!(heard, expected),
                refused => {
                    assert_eq!(refused, (Some(Refusal::ShuttingDown), Err(Failure::Abandoned)))
                }
            }
            assert_eq!(drops.get(), 1);
        });
    }
}

#[test]
fn a_delay_may_be_dropped_as_it_expires() {
    model(4, || {
        let (rig, bell) = (Rig::new(1), Arc::<Bell>::default());
        let delay = rig.spawner().delay().unwrap();
        let runner = use_and_spoil(delay.sleep(AGES), |sleep| {
            let waker = Waker::from(bell.clone());
            assert!(sleep.poll(&mut task::Context::from_waker(&waker)).is_pending());
            NOW.set(Instant::ZERO + AGES);
            rig.spawn(Rig::run)
        });
        runner.join().unwrap();
        assert!(bell.rings() <= 1);
        assert_eq!((Arc::strong_count(&bell), rig.poll()), (1, Status::Idle));
        rig.finish();
    });
}

#[test]
fn a_delay_that_is_polled_as_it_expires_wakes_its_latest_waker() {
    model(4, || {
        let rig = Rig::new(1);
        let delay = rig.spawner().delay().unwrap();
        let runner = use_and_spoil(delay.sleep(AGES), |mut sleep| {
            assert!(
                sleep.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending()
            );
            NOW.set(Instant::ZERO + AGES);
            let runner = rig.spawn(Rig::run);
            block_on(sleep);
            runner
        });
        runner.join().unwrap();
        rig.finish();
    });
}
