//! Workers that steal, against workers on their way to sleep. No token is left queued with nobody
//! awake to take it.

use std::sync::Arc;

use postlude_core::*;

use crate::rig::*;

#[test]
fn a_post_to_another_shard_is_stolen_or_wakes_a_worker() {
    for temper in [Temper::Eager, Temper::Patient] {
        model(3, move || {
            let ((rig, [_absent, mut thief]), log) = (Rig::with_workers(temper), Log::new());
            let inbox = rig.serial(1, log.writer());
            // A pass leaves its lane listed, so the next post need not lock the ready queue.
            inbox.post(()).unwrap();
            rig.run();
            let poster = rig.spawn(move |_| inbox.post(()).unwrap());
            rig.work_until(&mut thief, || log.len() == 2);
            poster.join().unwrap();
            rig.finish();
        });
    }
}

/// Queues a call that runs `first`, posts to a second handler, and waits for that one's call. So the
/// two need a worker each. The result says whether the second has been called.
fn post_and_block(rig: &Rig, first: Box<dyn Fn() + Send>) -> impl Fn() -> bool + Clone + use<> {
    let (called, log) = (Arc::<Bell>::default(), Log::new());
    let (bell, note) = (called.clone(), log.writer());
    let second = rig.serial(1, move |()| {
        note(());
        bell.ring();
    });
    let blocker = rig.serial(1, move |()| {
        first();
        second.post(()).unwrap();
        called.wait();
    });
    blocker.post(()).unwrap();
    move || log.len() > 0
}

#[test]
fn what_a_blocked_handler_posted_is_stolen() {
    for temper in [Temper::Eager, Temper::Patient] {
        model(3, move || {
            let (rig, workers) = Rig::with_workers(temper);
            let is_called = post_and_block(&rig, Box::new(|| {}));
            rig.on_both(workers, move |rig, worker| rig.work_until(worker, &is_called));
            assert_eq!(rig.finish().handled, 2);
        });
    }
}

#[test]
fn a_lookout_that_gives_up_misses_no_post_of_a_blocked_handler() {
    model(3, || {
        let (rig, [mut busy, mut lookout]) = Rig::with_workers(Temper::Patient);
        let [started, napped] = [(); 2].map(|()| Arc::<Bell>::default());
        let bells = (started.clone(), napped.clone());
        let pause = move || {
            bells.0.ring();
            bells.1.wait();
        };
        let is_called = post_and_block(&rig, Box::new(pause));
        let busy = rig.spawn(move |_| (busy.work(|_| true), busy));
        started.wait();
        // It has seen a turn begin, and so naps. Next time it sees none, and would rather sleep.
        assert!(matches!(lookout.work(|_| true), Status::IdleUntil(_)) && rig.cancel_sleep());
        napped.ring();
        rig.work_until(&mut lookout, is_called);
        busy.join().unwrap();
        assert_eq!(rig.finish().handled, 2);
    });
}

#[test]
fn a_searcher_that_finds_two_tokens_wakes_a_sleeper_for_the_second() {
    model(3, || {
        let (rig, [mut sleeper, mut searcher]) = Rig::with_workers(Temper::Eager);
        let (bell, log) = (rig.bell.clone(), Log::new());
        let second = rig.serial(1, log.writer());
        // It waits in the sleeper's place, so it returns only if that is woken.
        let first = rig.serial(1, move |()| bell.wait());
        assert_eq!(sleeper.work(|_| true), Status::Idle);
        let poster = rig.spawn(move |_| [first, second].iter().for_each(|it| it.post(()).unwrap()));
        rig.work_until(&mut searcher, || log.len() == 1);
        poster.join().unwrap();
        rig.finish();
    });
}
