//! A pool's workers, one step at a time. One works inside another's call, which is then as long as
//! the test likes.

use std::sync::mpsc;
use std::thread;

use postlude::backend::Worker;

use super::*;

const NAP: Duration = Duration::from_micros(50);

impl Manual {
    /// With `linger`, its workers search before they sleep, and may nap.
    fn pool<const N: usize>(linger: u32) -> (Self, [Worker; N]) {
        let mut settings = Settings::default();
        (settings.runners, settings.linger) = (N, linger);
        let rig = Self::with(settings);
        let workers = [(); N].map(|()| Worker::new(rig.runtime.runner().clone(), 2));
        (rig, workers)
    }

    fn jobs(&self) -> Registration<Job> {
        self.runtime.register(1, |job: Job| job()).unwrap()
    }

    /// Runs `job` as a call on `worker`, and returns what it comes to.
    fn on<R: Send + 'static>(
        &self,
        worker: &mut Worker,
        job: impl FnOnce() -> R + Send + 'static,
    ) -> R {
        let (result, got) = mpsc::channel();
        self.jobs().post(Box::new(move || result.send(job()).unwrap())).unwrap();
        work(worker);
        got.try_recv().unwrap()
    }
}

fn work(worker: &mut Worker) -> Status {
    worker.work(|_| true)
}

fn post_from_another_thread<M: Send + 'static>(inbox: &Address<M>, message: M) {
    thread::scope(|scope| drop(scope.spawn(|| assert!(inbox.post(message).is_ok()))));
}

#[test]
fn a_post_that_comes_as_the_last_worker_goes_to_sleep_is_handled_or_wakes_one() {
    for last in [0, 1] {
        // The post comes at each of the worker's readings of the clock in turn.
        for reading in 0.. {
            let (rig, mut workers) = Manual::pool::<2>(1);
            let inbox = rig.runtime.register(1, |()| {}).unwrap();
            assert_eq!(work(&mut workers[1 - last]), Status::Idle);
            let address = inbox.address();
            rig.dials.at_reading(reading, move || post_from_another_thread(&address, ()));
            work(&mut workers[last]);
            if rig.dials.interruption.lock().unwrap().take().is_some() {
                assert!(reading > 1);
                break;
            }
            assert!(inbox.figures().handled == 1 || rig.dials.take_wakes() > 0, "at {reading}");
        }
    }
}

#[test]
fn a_worker_that_searches_is_left_the_new_work_and_wakes_another_for_what_it_cannot_start() {
    for mailboxes in [1, 2] {
        let (rig, [mut searcher, mut sleeper]) = Manual::pool(1);
        let (wakes, seen) = mpsc::channel();
        let register = |_| {
            let (dials, wakes) = (rig.dials.clone(), wakes.clone());
            rig.runtime.register(1, move |()| wakes.send(dials.take_wakes()).unwrap()).unwrap()
        };
        let mut inboxes: Vec<_> = (0..mailboxes).map(register).collect();
        work(&mut sleeper);
        searcher.work(|_| {
            inboxes.drain(..).for_each(|inbox| post_from_another_thread(&inbox, ()));
            assert_eq!(rig.dials.take_wakes(), 0);
            true
        });
        assert_eq!(seen.try_recv(), Ok(mailboxes - 1));
    }
}

#[test]
fn a_plain_poll_finds_work_whichever_worker_it_was_left_with() {
    let (rig, workers) = Manual::pool::<70>(0);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    for mut worker in workers {
        inbox.post(()).unwrap();
        assert_eq!((work(&mut worker), inbox.figures().depth), (Status::Idle, 0));
        inbox.post(()).unwrap();
        assert!(rig.runtime.has_work());
        assert_eq!((rig.poll(), inbox.figures().depth), (Status::Idle, 0));
    }
}

#[test]
fn an_idle_worker_naps_beside_a_busy_one_only_if_it_lingers() {
    for (linger, expected) in [(0, Status::Idle), (1, Status::IdleUntil(Instant::ZERO + NAP))] {
        let (rig, [mut busy, mut idle]) = Manual::pool(linger);
        let (beside, mut idle) = rig.on(&mut busy, move || (work(&mut idle), idle));
        assert_eq!((beside, work(&mut idle)), (expected, Status::Idle));
    }
}

#[test]
fn a_handlers_post_wakes_nobody_while_a_worker_naps_and_that_one_takes_it() {
    let (rig, [mut busy, mut napper]) = Manual::pool(1);
    let (inbox, dials) = (rig.runtime.register(1, |()| {}).unwrap(), rig.dials.clone());
    let seen = rig.on(&mut busy, move || {
        work(&mut napper);
        inbox.post(()).unwrap();
        let wakes = dials.take_wakes();
        dials.nanos.store(NAP.as_nanos() as u64, SeqCst);
        work(&mut napper);
        (wakes, inbox.figures().handled)
    });
    assert_eq!(seen, (0, 1));
}

#[test]
fn a_post_from_outside_wakes_a_worker_though_one_naps() {
    let (rig, [mut busy, mut napper]) = Manual::pool(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    let (status, _napper) = rig.on(&mut busy, move || (work(&mut napper), napper));
    assert_eq!((status, rig.dials.take_wakes()), (Status::IdleUntil(Instant::ZERO + NAP), 0));
    inbox.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
}

#[test]
fn a_worker_that_is_dropped_in_its_nap_wakes_another_for_what_it_would_have_taken() {
    let (rig, [mut busy, mut napper, mut sleeper]) = Manual::pool(1);
    let (inbox, dials) = (rig.runtime.register(1, |()| {}).unwrap(), rig.dials.clone());
    work(&mut sleeper);
    let wakes = rig.on(&mut busy, move || {
        work(&mut napper);
        dials.take_wakes();
        inbox.post(()).unwrap();
        let before = dials.take_wakes();
        drop(napper);
        (before, dials.take_wakes())
    });
    assert_eq!(wakes, (0, 1));
}

#[test]
fn a_worker_that_is_never_idle_takes_all_that_waits_behind_anothers_long_call() {
    let (rig, [mut stuck, mut busy]) = Manual::pool(1);
    rig.runtime.set_turn(1.try_into().unwrap());
    let (calls, called) = mpsc::channel();
    let waiting = [(); 8].map(|()| {
        let calls = calls.clone();
        rig.runtime.register(1, move |()| calls.send("waiting").unwrap()).unwrap()
    });
    let dials = rig.dials.clone();
    let hog = with_context(move |left: u32, cx| {
        calls.send("hog").unwrap();
        dials.nanos.fetch_add(100_000, SeqCst);
        if left == 100 {
            waiting.iter().for_each(|inbox| post_from_another_thread(inbox, ()));
        }
        left.checked_sub(1).map(|fewer| cx.post(fewer));
    });
    let hog = rig.runtime.register(1, hog).unwrap();
    // A post from outside goes to the mailbox's last worker, or else to the first.
    hog.post(0).unwrap();
    work(&mut busy);
    rig.on(&mut stuck, move || {
        post_from_another_thread(&hog, 199);
        work(&mut busy);
    });
    let calls: Vec<_> = called.try_iter().skip(101).collect();
    let first = calls.iter().position(|&call| call == "waiting").unwrap();
    assert!(first <= 4 && calls[first..][..8] == ["waiting"; 8], "{calls:?}");
}

#[test]
fn only_one_of_two_idle_workers_naps() {
    let (rig, [mut busy, mut first, mut second]) = Manual::pool(1);
    let statuses = rig.on(&mut busy, move || {
        let mut of_second = None;
        let of_first = first.work(|_| {
            of_second = Some(work(&mut second));
            false
        });
        (of_first, of_second)
    });
    assert_eq!(statuses, (Status::Idle, Some(Status::IdleUntil(Instant::ZERO + NAP))));
}

#[test]
fn an_idle_worker_asks_a_device_for_as_long_as_it_owes_and_handles_each_answer_at_once() {
    let (rig, [mut worker]) = Manual::pool(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    for asking in 0..100 {
        let inbox = inbox.address();
        let answer = move || _ = (asking % 25 < 2).then(|| inbox.post(()));
        rig.dials.device.lock().unwrap().push(Box::new(answer));
    }
    assert_eq!(work(&mut worker), Status::Idle);
    assert_eq!((rig.dials.device.lock().unwrap().len(), inbox.figures().handled), (0, 8));
}

#[test]
fn an_idle_worker_takes_at_its_first_look_what_a_higher_priority_keeps_waiting() {
    for (priority, expected) in [(Priority::Low, 1), (Priority::Normal, 0)] {
        let (rig, [mut busy, mut idle]) = Manual::pool(1);
        let waiting = rig.runtime.register_with(1, priority, |()| {}).unwrap();
        let handled = rig.on(&mut busy, move || {
            waiting.post(()).unwrap();
            let mut handled = None;
            idle.work(|_| {
                handled.get_or_insert(waiting.figures().handled);
                true
            });
            handled
        });
        assert_eq!(handled, Some(expected), "at {priority:?}");
    }
}
