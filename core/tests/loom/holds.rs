//! Holding and resuming, against a running handler.

use loom::thread;

use crate::rig::*;

#[test]
fn a_settled_hold_has_the_handlers_state_to_itself() {
    for concurrent in [false, true] {
        model(4, move || {
            let (rig, calls) = (Rig::new(1), Plain::default());
            let inbox = match concurrent {
                true => rig.concurrent(2, calls.bumper()),
                false => rig.serial(2, calls.bumper()),
            };
            (0..2).for_each(|_| inbox.post(()).unwrap());
            let runner = rig.spawn(Rig::run);
            let hold = inbox.hold().unwrap();
            block_on(hold.settled());
            calls.bump();
            runner.join().unwrap();
            hold.resume();
            rig.finish();
            assert_eq!(calls.get(), 3);
        });
    }
}

#[test]
fn what_is_posted_after_a_hold_waits_for_its_end() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(2, log.writer());
        inbox.post("before").unwrap();
        let runner = rig.spawn(Rig::run);
        let hold = inbox.hold().unwrap();
        inbox.post("after").unwrap();
        runner.join().unwrap();
        assert!(!log.entries().contains(&"after"));
        hold.resume();
        rig.finish();
        assert_eq!(log.entries(), ["before", "after"]);
    });
}

#[test]
fn a_brief_hold_strands_nothing() {
    model(4, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(2, log.writer());
        (0..2).for_each(|number| inbox.post(number).unwrap());
        let holder = thread::spawn(move || inbox.hold().unwrap().resume());
        rig.serve_until(|| log.len() == 2);
        holder.join().unwrap();
        assert_eq!(log.entries(), [0, 1]);
        rig.finish();
    });
}
