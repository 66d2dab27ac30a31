//! Shutdown against posts, outcomes, registrations and sleepers.

use std::time::Duration;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_post_that_races_shutdown_is_handed_back_or_handled() {
    model(2, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, drop);
        let poster = thread::spawn(move || inbox.post(()).map_err(|refused| refused.reason));
        let runner = rig.spawn(Rig::serve);
        rig.request_shutdown(AGES);
        runner.join().unwrap();
        let (posted, totals) = (poster.join().unwrap(), rig.finish());
        match posted {
            Ok(()) => assert_eq!((totals.handled, totals.refused), (1, 0)),
            Err(why) => assert_eq!((why, totals.accepted), (Refusal::ShuttingDown, 0)),
        }
    });
}

#[test]
#[cfg(feature = "host")]
fn a_pipeline_finishes_on_two_runners() {
    model(1, || {
        let (rig, log) = (Rig::new(2), Log::new());
        let last = rig.serial(1, log.writer());
        rig.serial(1, move |number| last.post(number).unwrap()).post(7).unwrap();
        let other = rig.spawn(Rig::serve);
        rig.request_shutdown(AGES);
        rig.serve();
        other.join().unwrap();
        assert_eq!(log.entries(), [7]);
        rig.finish();
    });
}

#[test]
fn shutdown_waits_for_a_reserved_outcome() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let completion = rig.serial(1, log.writer()).reserve(0, |done| done.result).unwrap();
        let worker = thread::spawn(move || completion.complete(7));
        rig.request_shutdown(AGES);
        rig.serve();
        assert_eq!(log.entries(), [Ok(7)]);
        worker.join().unwrap();
        rig.finish();
    });
}

#[test]
fn an_outcome_that_races_the_deadline_is_counted_once() {
    model(4, || {
        let (rig, drops) = (Rig::new(1), Plain::default());
        let completion = rig.serial(1, drop).reserve(0, |done| done).unwrap();
        let value = Mortal(drops.clone());
        let worker = thread::spawn(move || completion.complete(value));
        rig.request_shutdown(Duration::ZERO);
        rig.serve();
        worker.join().unwrap();
        let Figures { accepted, handled, discarded, reserved, .. } = rig.figures();
        assert_eq!((drops.get(), accepted, handled + discarded, reserved), (1, 1, 1, 0));
    });
}

#[test]
fn a_handler_that_registers_during_shutdown_is_handed_back_or_dropped() {
    model(4, || {
        let (rig, drops) = (Rig::new(1), Plain::default());
        let state = Mortal(drops.clone());
        let registrar = rig.spawn(|rig| rig.serial_at(mailbox(1), move |()| state.touch()).err());
        rig.request_shutdown(AGES);
        rig.serve();
        assert!(matches!(registrar.join().unwrap(), None | Some(SetupError::ShuttingDown)));
        assert_eq!(drops.get(), 1);
        rig.finish();
    });
}

#[test]
#[cfg(feature = "host")]
fn shutdown_wakes_every_runner_and_whoever_waits_for_it() {
    model(1, || {
        let rig = Rig::new(2);
        let runners = [(); 2].map(|()| rig.spawn(Rig::serve));
        rig.request_shutdown(AGES);
        block_on(rig.stopped());
        runners.into_iter().for_each(|runner| runner.join().unwrap());
        rig.finish();
    });
}

#[test]
fn a_removal_in_the_middle_of_shutdown_is_not_work_left_at_the_deadline() {
    model(3, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, |()| {});
        rig.request_shutdown(AGES);
        let remover = thread::spawn(move || inbox.remove(Removal::Discard));
        rig.serve();
        let _ = remover.join().unwrap();
        assert!(!rig.timed_out());
    });
}
