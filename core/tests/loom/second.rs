//! A second mailbox: its posts against deliveries and holds, and against its handler's leaving.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_post_to_a_second_mailbox_is_not_missed_as_a_delivery_ends() {
    model(3, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let second = rig.serial(1, log.writer()).add_mailbox(mailbox(2), |it| it).unwrap();
        second.post(0).unwrap();
        let poster = thread::spawn(move || second.post(1).unwrap());
        rig.serve_until(|| log.len() == 2);
        poster.join().unwrap();
        assert_eq!(log.entries(), [0, 1]);
        assert!(rig.is_idle());
        rig.finish();
    });
}

#[test]
fn a_brief_hold_on_a_second_mailbox_strands_no_post() {
    model(2, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let second = rig.serial(1, log.writer()).add_mailbox(mailbox(1), |it| it).unwrap();
        let address = second.address();
        let poster = thread::spawn(move || address.post(()).unwrap());
        let holder = thread::spawn(move || second.hold().unwrap().resume());
        rig.serve_until(|| log.len() == 1);
        [poster, holder].into_iter().for_each(|thread| thread.join().unwrap());
        rig.finish();
    });
}

#[test]
fn a_settled_hold_on_a_second_mailbox_overlaps_none_of_its_calls() {
    for concurrent in [false, true] {
        model(3, move || {
            let (rig, calls) = (Rig::new(1), Plain::default());
            let first = match concurrent {
                true => rig.concurrent(1, calls.bumper()),
                false => rig.serial(1, calls.bumper()),
            };
            let second = first.add_mailbox(mailbox(2), |()| ()).unwrap();
            second.post(()).unwrap();
            let runner = rig.spawn(Rig::run);
            let hold = second.hold().unwrap();
            second.post(()).unwrap();
            block_on(hold.settled());
            calls.bump();
            runner.join().unwrap();
            assert_ne!(second.figures().depth, 0);
            hold.resume();
            rig.finish();
            assert_eq!(calls.get(), 3);
        });
    }
}

#[test]
fn a_wait_for_room_in_a_second_mailbox_ends_with_a_delivery() {
    model(3, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let second = rig.serial(1, log.writer()).add_mailbox(mailbox(1), |it| it).unwrap();
        second.post(0).unwrap();
        let runner = rig.spawn(Rig::run);
        block_on(second.room()).unwrap().post(1);
        runner.join().unwrap();
        rig.finish();
        assert_eq!(log.entries(), [0, 1]);
    });
}

/// Posts to a second mailbox while `leave` has its handler go. The runner does one of the two, since
/// a third thread would take half a minute.
fn check_post_against(leave: fn(&Rig, &Registration<Option<LifeEvent>>), refusal: Refusal) {
    for runner_posts in [false, true] {
        model(2, move || {
            let (rig, log) = (Rig::new(1), Log::new());
            let first = rig.serial(1, with_life(Some, log.writer()));
            let second = first.add_mailbox(mailbox(1), |()| None).unwrap();
            rig.run();
            let (address, leaver) = (second.address(), first.clone());
            let act = move |rig: &Rig, posts: bool| {
                if !posts {
                    leave(rig, &leaver);
                }
                posts && address.post(()).map_err(|it| assert_eq!(it.reason, refusal)).is_ok()
            };
            let theirs = act.clone();
            let other = rig.spawn(move |rig| theirs(rig, !runner_posts));
            rig.run();
            let posted = act(&rig, runner_posts);
            rig.serve_until(|| first.is_removed() && second.is_removed());
            let mut calls = vec![Some(LifeEvent::Start), None, Some(LifeEvent::Stop)];
            if !(other.join().unwrap() || posted) {
                calls.remove(1);
            }
            assert_eq!(log.entries(), calls);
            rig.finish();
        });
    }
}

#[test]
fn a_post_to_a_second_mailbox_that_races_a_drain_is_refused_or_comes_before_the_stop() {
    check_post_against(|_, first| first.remove(Removal::Drain(AGES)).unwrap(), Refusal::Removed);
}

#[test]
fn a_post_to_a_second_mailbox_that_races_shutdown_is_refused_or_comes_before_the_stop() {
    check_post_against(|rig, _| rig.request_shutdown(AGES), Refusal::ShuttingDown);
}

#[test]
fn a_post_to_a_second_mailbox_that_races_a_discard_is_handed_back_or_discarded() {
    model(3, || {
        let (rig, drops) = (Rig::new(1), Plain::default());
        let first = rig.serial(1, |()| unreachable!("it is removed before any pass"));
        let second = first.add_mailbox(mailbox(2), drop).unwrap();
        let (address, message) = (second.address(), Mortal(drops.clone()));
        let poster = thread::spawn(move || address.post(message).is_ok());
        first.remove(Removal::Discard).unwrap();
        assert_eq!(second.permit().err(), Some(Refusal::Removed));
        drop(first);
        rig.serve_until(|| second.is_removed());
        let posted = poster.join().unwrap();
        assert_eq!((drops.get(), rig.free_entries()), (1, SOURCES));
        assert_eq!(rig.finish().discarded, u64::from(posted));
    });
}

#[test]
fn a_second_mailbox_that_is_added_during_a_removal_does_not_outlive_its_handler() {
    for is_itself in [false, true] {
        model(3, move || {
            let rig = Rig::new(1);
            let first = rig.serial(1, |()| {});
            let address = first.address();
            let second = if is_itself { first.address() } else { mailbox(1) };
            let adder = thread::spawn(move || address.add_mailbox(second, |()| ()).is_ok());
            first.remove(Removal::Discard).unwrap();
            drop(first);
            rig.run();
            assert!(!(adder.join().unwrap() && is_itself));
            rig.run();
            assert_eq!((rig.handlers().count(), rig.free_entries()), (0, SOURCES));
            rig.finish();
        });
    }
}

#[test]
#[cfg(feature = "host")]
fn two_runners_of_a_concurrent_handler_take_each_message_of_its_second_mailbox_once() {
    model(2, || {
        let (rig, log) = (Rig::new(2), Log::new());
        let second = rig.concurrent(1, log.writer()).add_mailbox(mailbox(2), |it| it).unwrap();
        second.post(0).unwrap();
        let other = rig.spawn(Rig::run);
        second.post(1).unwrap();
        rig.run();
        other.join().unwrap();
        assert!(matches!(log.entries()[..], [0, 1] | [1, 0]));
        rig.finish();
    });
}
