//! Static timers and flags, against delivery, registration and removal.

use std::time::Duration;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_static_timers_tick_is_withdrawn_or_delivered_as_arming_it_says() {
    model(4, || {
        let (rig, calls, inbox) =
            (Rig::for_statics(), Plain::default(), keep(Mailbox::<(), 1>::new()));
        let timer = keep(StaticTimer::new(inbox, |_: Tick| ()));
        rig.serial_at(inbox.address(), calls.bumper()).unwrap();
        assert_eq!(timer.after(Duration::ZERO), Ok(Rearm::Idle));
        let runner = rig.spawn(Rig::run);
        let rearm = timer.after(AGES).unwrap();
        runner.join().unwrap();
        assert_eq!(rig.poll(), Status::IdleUntil(Instant::ZERO + AGES));
        assert_eq!(rearm, [Rearm::Overdue, Rearm::Delivered][calls.get() as usize]);
        rig.finish();
    });
}

#[test]
fn a_static_timer_that_is_armed_during_its_registration_fires() {
    model(3, || {
        let (rig, log, inbox) = (Rig::for_statics(), Log::new(), keep(Mailbox::<(), 1>::new()));
        let timer = keep(StaticTimer::new(inbox, |_: Tick| ()));
        let armer = thread::spawn(move || timer.after(Duration::ZERO));
        rig.serial_at(inbox.address(), log.writer()).unwrap();
        rig.run();
        assert_eq!(armer.join().unwrap(), Ok(Rearm::Idle));
        rig.run();
        assert_eq!((log.len(), timer.is_pending()), (1, false));
        rig.finish();
    });
}

#[test]
fn a_static_timer_that_is_armed_during_a_removal_does_not_outlive_its_handler() {
    model(4, || {
        let (rig, inbox) = (Rig::for_statics(), keep(Mailbox::<(), 1>::new()));
        let timer = keep(StaticTimer::new(inbox, |_: Tick| ()));
        let handler = rig.serial_at(inbox.address(), drop).unwrap();
        let armer = thread::spawn(move || timer.after(AGES));
        handler.remove(Removal::Discard).unwrap();
        rig.run();
        assert!(matches!(armer.join().unwrap(), Ok(Rearm::Idle) | Err(SourceError::Closed(_))));
        assert_eq!((rig.poll(), timer.is_pending()), (Status::Idle, false));
        rig.finish();
    });
}

#[test]
fn every_bit_that_is_raised_around_a_registration_is_delivered_once() {
    model(3, || {
        let (rig, log, inbox) = (Rig::for_statics(), Log::new(), keep(Mailbox::<u32, 1>::new()));
        let flags = keep(StaticFlags::new(inbox, |raised: Raised| raised.bits));
        let raiser = thread::spawn(move || [1, 2].map(|bit| flags.raise(bit).unwrap()));
        rig.serial_at(inbox.address(), log.writer()).unwrap();
        rig.serve_until(|| log.entries().iter().sum::<u32>() == 3);
        let merged = raiser.join().unwrap() == [0, 1];
        assert_eq!(log.entries(), if merged { vec![3] } else { vec![1, 2] });
        rig.finish();
    });
}
