//! New work against a runner on its way to sleep.

use std::sync::Arc;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_post_runs_with_no_further_post() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(2, log.writer());
        let poster = thread::spawn(move || (0..2).for_each(|number| inbox.post(number).unwrap()));
        rig.serve_until(|| log.len() == 2);
        poster.join().unwrap();
        rig.finish();
    });
}

#[test]
fn a_post_that_races_its_registration_runs() {
    model(3, || {
        let (rig, log, inbox) = (Rig::new(1), Log::new(), mailbox(1));
        let (address, handler) = (inbox.clone(), log.writer());
        let registrar = rig.spawn(|rig| drop(rig.serial_at(address, handler).unwrap()));
        let poster = thread::spawn(move || inbox.post(()).unwrap());
        rig.serve_until(|| log.len() == 1);
        [registrar, poster].into_iter().for_each(|thread| thread.join().unwrap());
        rig.finish();
    });
}

#[test]
#[cfg(feature = "host")]
fn a_sleeper_is_left_asleep_only_for_a_spinner_that_finds_the_work() {
    model(4, || {
        let rig = Rig::new(2);
        let inbox = rig.serial(1, |()| {});
        assert_eq!(rig.prepare_to_sleep(), Status::Idle);
        let poster = thread::spawn(move || inbox.post(()).unwrap());
        let found = rig.spin(1) || rig.prepare_to_sleep() == Status::Busy;
        poster.join().unwrap();
        assert!(found || rig.bell.rings() == 1);
        rig.finish();
    });
}

#[test]
#[cfg(feature = "host")]
fn a_spinner_that_finds_two_jobs_wakes_a_sleeper_for_the_second() {
    model(4, || {
        let rig = Rig::new(2);
        let inboxes = [(); 2].map(|()| rig.serial(1, |()| {}));
        assert_eq!(rig.prepare_to_sleep(), Status::Idle);
        let poster = thread::spawn(move || inboxes.iter().for_each(|it| it.post(()).unwrap()));
        rig.spin(1);
        // It makes one call, which might never end.
        rig.step();
        poster.join().unwrap();
        assert_eq!(rig.bell.rings(), 1);
        rig.finish();
    });
}

#[test]
#[cfg(feature = "host")]
fn the_rest_of_a_burst_wakes_a_second_runner() {
    model(2, || {
        let (rig, second_called) = (Rig::new(2), Arc::<Bell>::default());
        let log = Log::new();
        let note = log.writer();
        let inbox = rig.concurrent(2, move |first| {
            if first {
                return second_called.wait();
            }
            note(());
            second_called.ring();
        });
        let serve = move |rig: &Rig| rig.serve_until(|| log.len() > 0);
        let other = rig.spawn(serve.clone());
        [true, false].into_iter().for_each(|first| inbox.post(first).unwrap());
        serve(&rig);
        other.join().unwrap();
        assert_eq!(rig.finish().handled, 2);
    });
}

#[test]
fn a_cancelled_sleep_knows_whether_a_wake_up_is_coming() {
    model(4, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, |()| {});
        assert_eq!(rig.prepare_to_sleep(), Status::Idle);
        let poster = thread::spawn(move || inbox.post(()).unwrap());
        let cancelled = rig.cancel_sleep();
        poster.join().unwrap();
        assert_eq!(rig.bell.rings(), usize::from(!cancelled));
        rig.finish();
    });
}

#[test]
fn a_new_deadline_is_seen_by_the_sleeper_or_wakes_it() {
    let timer: fn(&Registration<Tick>) = |inbox| drop(inbox.after(AGES, 0, |tick| tick).unwrap());
    let drain: fn(&Registration<Tick>) = |inbox| inbox.remove(Removal::Drain(AGES)).unwrap();
    for set_deadline in [timer, drain] {
        model(4, move || {
            let rig = Rig::new(1);
            let inbox = rig.serial(1, |_| {});
            // It keeps a draining removal waiting.
            let permit = block_on(inbox.room()).unwrap();
            let setter = thread::spawn(move || set_deadline(&inbox));
            let status = rig.prepare_to_sleep();
            setter.join().unwrap();
            assert!(status == Status::IdleUntil(Instant::ZERO + AGES) || rig.bell.rings() == 1);
            drop(permit);
            rig.finish();
        });
    }
}

#[test]
fn a_platform_is_seen_whole_or_not_at_all() {
    struct Late;

    impl Platform for Late {
        fn now(&self) -> Instant {
            Instant::MAX
        }
    }

    model(4, || {
        let dispatcher = Arc::new(Dispatcher::<0>::new());
        let shared = dispatcher.clone();
        let reader = thread::spawn(move || shared.now());
        dispatcher.attach(&Late).unwrap();
        assert!([Instant::ZERO, Instant::MAX].contains(&reader.join().unwrap()));
    });
}
