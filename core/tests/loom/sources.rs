//! Timers and flags, against cancelling, raising and removal.

use std::time::Duration;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_one_shot_timer_is_cancelled_or_delivered_and_never_both() {
    model(4, || {
        let (rig, calls) = (Rig::new(1), Plain::default());
        let timer = rig.serial(1, calls.bumper()).after(Duration::ZERO, 0, |tick| tick).unwrap();
        let runner = rig.spawn(Rig::run);
        let race = timer.cancel();
        runner.join().unwrap();
        assert_eq!(race, [Race::Won, Race::TooLate][calls.get() as usize]);
        rig.finish();
    });
}

#[test]
fn a_reset_that_wins_puts_the_delivery_off() {
    model(4, || {
        let (rig, calls) = (Rig::new(1), Plain::default());
        let timer = rig.serial(1, calls.bumper()).after(Duration::ZERO, 0, |tick| tick).unwrap();
        let runner = rig.spawn(Rig::run);
        let race = timer.reset(AGES);
        runner.join().unwrap();
        let put_off = (0, Status::IdleUntil(Instant::ZERO + AGES));
        let expected = if race == Race::Won { put_off } else { (1, Status::Idle) };
        assert_eq!((calls.get(), rig.poll()), expected);
        rig.finish();
    });
}

#[test]
fn a_cancel_that_wins_overlaps_no_delivery() {
    for concurrent in [false, true] {
        model(4, move || {
            let (rig, calls) = (Rig::new(1), Plain::default());
            let inbox = match concurrent {
                true => rig.concurrent(1, calls.bumper()),
                false => rig.serial(1, calls.bumper()),
            };
            let flags = inbox.flags(0, |raised| raised).unwrap();
            flags.raise(1).unwrap();
            let runner = rig.spawn(Rig::run);
            if flags.cancel() == Race::Won {
                calls.bump();
            }
            runner.join().unwrap();
            rig.finish();
        });
    }
}

#[test]
fn every_raised_bit_is_delivered_once() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let flags = rig.serial(1, log.writer()).flags(0, |raised| raised.bits).unwrap();
        let raiser = thread::spawn(move || [1, 2].map(|bit| flags.raise(bit).unwrap()));
        rig.serve_until(|| log.entries().iter().sum::<u32>() == 3);
        let merged = raiser.join().unwrap() == [0, 1];
        assert_eq!(log.entries(), if merged { vec![3] } else { vec![1, 2] });
        rig.finish();
    });
}

#[test]
fn a_source_can_be_used_while_its_mailbox_is_freed() {
    model(4, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, |_| unreachable!("it is removed before any pass"));
        let flags = inbox.flags(0, |raised| raised).unwrap();
        let user = thread::spawn(move || (flags.raise(1), flags.cancel()));
        inbox.remove(Removal::Discard).unwrap();
        drop(inbox);
        rig.run();
        assert_ne!(user.join().unwrap().1, Race::Overlapped);
        assert_eq!(rig.handlers().count(), 0);
        rig.finish();
    });
}

#[test]
fn a_source_made_during_a_removal_does_not_outlive_its_handler() {
    model(4, || {
        let rig = Rig::new(1);
        let inbox = rig.serial(1, drop);
        let address = inbox.address();
        let maker = thread::spawn(move || address.after(AGES, 0, |tick| tick));
        inbox.remove(Removal::Discard).unwrap();
        rig.run();
        if let Ok(timer) = maker.join().unwrap() {
            assert_eq!(timer.cancel(), Race::TooLate);
        }
        assert_eq!(rig.poll(), Status::Idle);
        rig.finish();
    });
}
