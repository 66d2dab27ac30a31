//! Posters against the token's holder.

use loom::thread;

use crate::rig::*;

#[test]
fn a_slot_is_reused_only_after_its_message_has_left() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, log.writer());
        inbox.post(0).unwrap();
        let runner = rig.spawn(Rig::run);
        let accepted = (1..3).filter(|&number| inbox.post(number).is_ok());
        let accepted: Vec<_> = [0].into_iter().chain(accepted).collect();
        runner.join().unwrap();
        assert_eq!(rig.finish().refused as usize, 3 - accepted.len());
        assert_eq!(log.entries(), accepted);
    });
}

#[test]
fn a_turn_that_has_begun_sees_later_posts_whole() {
    for linger in [0, 4] {
        model(4, move || {
            let (rig, log) = (Rig::lingering(1, linger), Log::new());
            let inbox = rig.serial(3, log.writer());
            inbox.post(0).unwrap();
            let runner = rig.spawn(Rig::run);
            (1..3).for_each(|number| inbox.post(number).unwrap());
            runner.join().unwrap();
            rig.run();
            assert_eq!(log.entries(), [0, 1, 2]);
            rig.finish();
        });
    }
}

#[test]
fn two_posters_never_share_the_last_slot() {
    model(3, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, log.writer());
        let posters = [1, 2].map(|number| {
            let inbox = inbox.address();
            thread::spawn(move || inbox.post(number).ok().map(|()| number))
        });
        rig.run();
        let accepted: Vec<_> = posters.into_iter().filter_map(|p| p.join().unwrap()).collect();
        rig.finish();
        let mut handled = log.entries();
        handled.sort();
        assert!(!accepted.is_empty());
        assert_eq!(handled, accepted);
    });
}

#[test]
fn a_message_is_not_given_the_time_of_a_post_that_it_overtook() {
    model(3, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(2, |()| {});
        let address = inbox.address();
        let poster = thread::spawn(move || address.post(()).unwrap());
        // A lock, at which the other post can begin.
        inbox.figures();
        NOW.set(NOW.get() + AGES);
        inbox.post(()).unwrap();
        let figures = inbox.figures();
        assert!(figures.depth == 2 || figures.oldest.is_zero(), "{figures:?}");
        poster.join().unwrap();
        rig.run();
        rig.finish();
    });
}

#[test]
fn waits_are_still_sampled_after_two_posts_were_sampled_at_once() {
    model(3, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(2, |()| {});
        let address = inbox.address();
        let poster = thread::spawn(move || address.post(()).unwrap());
        inbox.post(()).unwrap();
        poster.join().unwrap();
        rig.run();
        // Enough for the sampling, which has thinned out, to come round again.
        for _ in 0..17 {
            inbox.post(()).unwrap();
            NOW.set(NOW.get() + AGES);
            rig.run();
        }
        assert_eq!(inbox.figures().last_wait, AGES);
        rig.finish();
    });
}

#[test]
fn a_serial_handler_passes_between_runners_with_its_state() {
    model(4, || {
        let (rig, calls) = (Rig::new(2), Plain::default());
        let inbox = rig.serial(2, calls.bumper());
        inbox.post(()).unwrap();
        let other = rig.spawn(Rig::run);
        inbox.post(()).unwrap();
        rig.run();
        other.join().unwrap();
        assert_eq!(calls.get(), 2);
        rig.finish();
    });
}

#[test]
fn a_concurrent_handler_gets_each_message_once() {
    model(3, || {
        // With linger, a runner takes the token again after its batch.
        let (rig, log) = (Rig::lingering(2, 4), Log::new());
        let inbox = rig.concurrent(3, log.writer());
        (0..2).for_each(|number| inbox.post(number).unwrap());
        let other = rig.spawn(Rig::run);
        inbox.post(2).unwrap();
        rig.run();
        other.join().unwrap();
        let mut handled = log.entries();
        handled.sort();
        assert_eq!(handled, [0, 1, 2]);
        rig.finish();
    });
}

#[test]
fn a_poster_touches_nothing_freed_when_its_receiver_finishes_first() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, log.writer());
        let poster = thread::spawn(move || inbox.post(7).unwrap());
        rig.serve_until(|| log.len() == 1);
        rig.finish();
        poster.join().unwrap();
    });
}

#[test]
#[cfg(feature = "host")]
fn a_backlog_with_no_handler_is_dropped_by_the_last_address() {
    model(4, || {
        let (inbox, drops) = (mailbox(1), Plain::default());
        let (address, message) = (inbox.clone(), Mortal(drops.clone()));
        let poster = thread::spawn(move || address.post(message).unwrap());
        drop(inbox);
        poster.join().unwrap();
        assert_eq!(drops.get(), 1);
    });
}
