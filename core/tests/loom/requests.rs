//! A request's answer, its timeout and its withdrawal, against each other.

use std::time::Duration;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

fn outcome(done: Done<Mortal>) -> Result<(), Failure> {
    done.result.map(|answer| answer.touch())
}

#[test]
fn an_answer_a_timeout_and_a_withdrawal_make_one_outcome() {
    let seen = Log::new();
    let see = seen.writer();
    model(3, move || {
        let (rig, log, drops) = (Rig::new(1), Log::new(), Plain::default());
        let asker = rig.serial(1, log.writer());
        let (completion, request) = asker.request(AGES, 0, outcome).unwrap();
        let answer = Mortal(drops.clone());
        NOW.set(Instant::ZERO + AGES);
        let worker = thread::spawn(move || completion.complete(answer));
        let withdrawer = thread::spawn(move || request.cancel());
        rig.serve_until(|| log.len() > 0);
        // The slot is free, whatever the other two have yet to do.
        drop(asker.permit().unwrap());
        worker.join().unwrap();
        let race = withdrawer.join().unwrap();

        assert_eq!((rig.free_entries(), drops.get()), (SOURCES, 1));
        rig.finish();
        let [heard] = log.entries()[..] else { panic!("it heard {:?}", log.entries()) };
        assert_eq!(race == Race::Won, heard == Err(Failure::Cancelled));
        see(heard);
    });
    let seen = seen.entries();
    let outcomes = [Ok(()), Err(Failure::TimedOut), Err(Failure::Cancelled)];
    assert!(outcomes.iter().all(|it| seen.contains(it)));
    assert!(seen.iter().all(|it| outcomes.contains(it)));
}

#[test]
fn an_answer_that_is_not_wanted_is_never_the_outcome() {
    for is_late in [false, true] {
        model(3, move || {
            let (rig, log) = (Rig::new(1), Log::new());
            let (completion, request) =
                rig.serial(1, log.writer()).request(AGES, 0, outcome).unwrap();
            NOW.set(Instant::ZERO + if is_late { AGES } else { Duration::ZERO });
            let worker = thread::spawn(move || {
                let is_wanted = completion.is_wanted();
                completion.complete(Mortal(Plain::default()));
                is_wanted
            });
            let withdrawer = thread::spawn(move || request.cancel());
            rig.run();
            let expected = match (withdrawer.join().unwrap(), worker.join().unwrap()) {
                (_, true) if is_late => panic!("it was wanted after its deadline"),
                (Race::Won, _) => Err(Failure::Cancelled),
                (_, false) if is_late => Err(Failure::TimedOut),
                (_, false) => panic!("it was not wanted, though nothing had ended it"),
                (_, true) => Ok(()),
            };
            assert_eq!(rig.free_entries(), SOURCES);
            rig.finish();
            assert_eq!(log.entries(), [expected]);
        });
    }
}

#[test]
fn a_late_answer_never_reaches_the_next_request_in_its_entry() {
    model(3, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let asker = rig.serial(2, log.writer());
        let ask =
            |key| asker.request(AGES, key, |done: Done<u64>| (done.key, done.result)).unwrap();
        let (old, request) = ask(1);
        let worker = thread::spawn(move || old.complete(1));
        let first = if request.cancel() == Race::Won { Err(Failure::Cancelled) } else { Ok(1) };
        let (new, _) = ask(2);
        assert_eq!(request.cancel(), Race::TooLate);
        worker.join().unwrap();
        new.complete(2);
        rig.finish();
        assert_eq!(log.entries(), [(1, first), (2, Ok(2))]);
    });
}

#[test]
fn a_timeout_lets_a_shutdown_finish_though_the_worker_never_lets_go() {
    model(2, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let asker = rig.serial(1, log.writer());
        let maker = thread::spawn(move || asker.request(Duration::ZERO, 0, outcome));
        rig.request_shutdown(AGES);
        rig.serve();
        let made = maker.join().unwrap();
        assert_eq!(log.entries(), [Err(Failure::TimedOut)][..usize::from(made.is_ok())]);
        rig.finish();
    });
}
