//! Idleness is exact, though no one place counts the work: a dispatcher is not idle, and does not
//! stop, while work moves from one shard to another.

use postlude_core::*;

use crate::rig::*;

/// Queues a message for a handler that posts it on. The result is bumped at the end of the line.
fn relay(rig: &Rig) -> Plain {
    let arrivals = Plain::default();
    let last = rig.serial(1, arrivals.bumper());
    rig.serial(1, move |()| last.post(()).unwrap()).post(()).unwrap();
    arrivals
}

#[test]
fn a_dispatcher_is_not_idle_while_a_token_is_stolen() {
    // The shards are read in order, so the token moves once with that order and once against it.
    for (victim, thief) in [(0, 1), (1, 0)] {
        model(3, move || {
            let ((rig, mut workers), calls) = (Rig::with_workers(Temper::Eager), Plain::default());
            let inbox = rig.serial(1, calls.bumper());
            inbox.post(()).unwrap();
            rig.warm_up(&mut workers[victim]);
            inbox.post(()).unwrap();
            let thief = rig.spawn(move |_| (workers[thief].work(|_| true), workers));
            assert!(!rig.is_idle() || calls.get() == 2);
            thief.join().unwrap();
            assert!(rig.is_idle());
            rig.finish();
        });
    }
}

#[test]
fn a_wait_for_idleness_ends_after_a_handler_has_posted_on() {
    model(3, || {
        let (rig, [_absent, mut thief]) = Rig::with_workers(Temper::Eager);
        let arrivals = relay(&rig);
        let thief = rig.spawn(move |_| (thief.work(|_| true), thief));
        block_on(rig.idle());
        assert_eq!(arrivals.get(), 1);
        thief.join().unwrap();
        rig.finish();
    });
}

#[test]
fn an_outcome_that_is_owed_in_one_shard_and_comes_in_another_is_counted_once() {
    model(3, || {
        let (rig, [_absent, mut thief]) = Rig::with_workers(Temper::Eager);
        let calls = Plain::default();
        let owed = rig.serial(1, calls.bumper()).reserve(0, |done: Done<()>| done).unwrap();
        assert!(!rig.is_idle());
        rig.serial(1, |owed: Completion<()>| owed.complete(())).post(owed).unwrap();
        let thief = rig.spawn(move |_| (thief.work(|_| true), thief));
        assert!(!rig.is_idle() || calls.get() == 1);
        thief.join().unwrap();
        assert!(rig.is_idle());
        rig.finish();
    });
}

#[test]
fn shutdown_waits_for_a_handler_that_posts_on() {
    model(1, || {
        let (rig, workers) = Rig::with_workers(Temper::Eager);
        let arrivals = relay(&rig);
        rig.request_shutdown(AGES);
        rig.on_both(workers, |rig, worker| rig.work_until(worker, || false));
        assert_eq!((arrivals.get(), rig.finish().handled), (1, 2));
    });
}
