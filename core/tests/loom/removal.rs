//! Removal against posts, calls and the next registration.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_handler_is_dropped_after_its_last_call_and_before_its_removal_reports() {
    for concurrent in [false, true] {
        model(3, move || {
            let (rig, drops) = (Rig::new(2), Plain::default());
            let state = Mortal(drops.clone());
            let inbox = match concurrent {
                true => rig.concurrent(2, move |()| state.touch()),
                false => rig.serial(2, move |()| state.touch()),
            };
            (0..2).for_each(|_| inbox.post(()).unwrap());
            let other = rig.spawn(Rig::run);
            inbox.remove(Removal::Discard).unwrap();
            rig.run();
            block_on(inbox.removed());
            assert_eq!(drops.get(), 1);
            other.join().unwrap();
            assert_eq!(rig.finish().accepted, 2);
        });
    }
}

#[test]
fn a_draining_removal_handles_everything_that_was_accepted() {
    for concurrent in [false, true] {
        // The multicore build takes many more steps, at any of which it can be preempted.
        model(if cfg!(feature = "host") { 3 } else { 4 }, move || {
            let rig = Rig::new(1);
            let inbox = if concurrent { rig.concurrent(2, drop) } else { rig.serial(2, drop) };
            inbox.post(()).unwrap();
            let registration = inbox.clone();
            let remover = thread::spawn(move || {
                registration.post(()).unwrap();
                registration.remove(Removal::Drain(AGES)).unwrap();
            });
            rig.serve_until(|| inbox.is_removed());
            remover.join().unwrap();
            assert_eq!(rig.finish().handled, 2);
        });
    }
}

#[test]
fn a_post_that_races_a_removal_is_handed_back_or_discarded() {
    model(4, || {
        let (rig, drops) = (Rig::new(1), Plain::default());
        let inbox = rig.serial(1, |_| unreachable!("it is removed before any pass"));
        let (address, message) = (inbox.address(), Mortal(drops.clone()));
        let poster = thread::spawn(move || address.post(message).map_err(|it| it.reason));
        inbox.remove(Removal::Discard).unwrap();
        drop(inbox);
        rig.run();
        let posted = poster.join().unwrap();
        assert_eq!(drops.get(), 1);
        let totals = rig.finish();
        match posted {
            Ok(()) => assert_eq!((totals.discarded, totals.refused), (1, 0)),
            Err(why) => {
                assert_eq!((why, totals.accepted, totals.refused), (Refusal::Removed, 0, 1))
            }
        }
    });
}

#[test]
fn two_handlers_on_two_runners_can_remove_each_other() {
    struct Victim(Registration<Victim>);

    model(3, || {
        let rig = Rig::new(2);
        let remove = |Victim(other)| other.remove(Removal::Discard).unwrap();
        let [left, right] = [(); 2].map(|()| rig.serial(1, remove));
        left.post(Victim(right.clone())).unwrap();
        right.post(Victim(left.clone())).unwrap();
        let other = rig.spawn(Rig::run);
        rig.run();
        other.join().unwrap();
        let removed = u64::from(left.is_removed()) + u64::from(right.is_removed());
        assert!(removed > 0);
        assert_eq!(rig.finish().handled, removed);
    });
}

#[test]
fn a_mailbox_moves_to_another_dispatcher_only_when_the_first_is_done_with_it() {
    model(4, || {
        let (first, second, log) = (Rig::new(1), Rig::new(1), Log::new());
        let old = first.serial(2, drop);
        old.post("old").unwrap();
        old.remove(Removal::Discard).unwrap();
        let runner = first.spawn(Rig::run);
        let mut expected = vec![];
        if let Ok(new) = second.serial_at(old.address(), log.writer()) {
            assert_eq!(old.remove(Removal::Discard), Err(ControlError::Stale));
            new.post("new").unwrap();
            second.run();
            expected.push("new");
        }
        runner.join().unwrap();
        assert_eq!(log.entries(), expected);
        assert_eq!((first.finish().discarded, second.finish().discarded), (1, 0));
    });
}

#[test]
fn a_walk_of_the_roster_survives_a_departure() {
    model(4, || {
        let rig = Rig::new(1);
        let [leaver, stayer] = [(); 2].map(|()| rig.serial(1, |()| {}));
        leaver.remove(Removal::Discard).unwrap();
        drop(leaver);
        let runner = rig.spawn(Rig::run);
        assert_eq!(rig.handlers().filter(|handler| handler.mailbox == stayer.id()).count(), 1);
        runner.join().unwrap();
        rig.finish();
    });
}
