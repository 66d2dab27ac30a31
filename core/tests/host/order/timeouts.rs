//! A one-shot timer is a timeout: it comes after whatever reached its handler in time.

use super::*;

const TIMEOUT: u64 = 99;

/// Three messages and a reply, all at 10 ms.
fn queue_a_reply(bench: &Bench, inbox: &Address<u64>) {
    let reply = inbox.reserve(4, |done: Done<()>| done.key).unwrap();
    bench.clock.spend(ms(10));
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    reply.complete(());
}

#[test]
fn a_timeout_that_is_noticed_late_comes_after_the_reply_that_beat_it() {
    for turn in [1, 2, 32] {
        let bench = Bench::new::<1>();
        bench.runner.set_turn(turn.try_into().unwrap());
        let inbox = bench.serve(Priority::Normal, ms(0));
        inbox.after(ms(50), TIMEOUT, |tick| tick.key).unwrap();
        queue_a_reply(&bench, &inbox);
        bench.clock.spend(ms(45));
        assert_eq!(bench.run(), [1, 2, 3, 4, TIMEOUT], "in turns of {turn}");
    }
}

#[test]
fn a_timeout_that_falls_due_during_a_backlog_comes_after_it() {
    for turn in [1, 2, 32] {
        let bench = Bench::new::<1>();
        bench.runner.set_turn(turn.try_into().unwrap());
        let inbox = bench.serve(Priority::Normal, ms(45));
        let timer = inbox.after(ms(1), TIMEOUT, |tick| tick.key).unwrap();
        assert_eq!(timer.reset(ms(50)), Race::Won);
        queue_a_reply(&bench, &inbox);
        assert_eq!(bench.run(), [1, 2, 3, 4, TIMEOUT], "in turns of {turn}");
    }
}

#[test]
fn a_reply_that_beat_its_timeout_can_still_cancel_it() {
    let bench = Bench::new::<1>();
    let (timer, record) = (Rc::new(RefCell::new(None::<Timer>)), bench.handler(ms(0)));
    let own = timer.clone();
    let handler = move |number| {
        record(number);
        if number == 4 {
            assert_eq!(own.take().unwrap().cancel(), Race::Won);
        }
    };
    let inbox = register(&bench.runner, mailbox::<_, 4>(), Priority::Normal, handler).unwrap();
    timer.replace(inbox.after(ms(50), TIMEOUT, |tick| tick.key).ok());
    queue_a_reply(&bench, &inbox);
    bench.clock.spend(ms(45));
    assert_eq!(bench.run(), [1, 2, 3, 4]);
    assert_eq!(bench.runner.poll(), Status::Idle);
}

#[test]
fn a_timeout_waits_for_a_full_ring_wherever_that_begins() {
    let bench = Bench::new::<1>();
    let handler = bench.handler(ms(0));
    let inbox = register(&bench.runner, mailbox::<_, 3>(), Priority::Normal, handler).unwrap();
    for backlog in [3, 1, 3, 0, 1, 3, 2, 3] {
        (0..backlog).for_each(|number| inbox.post(number).unwrap());
        inbox.after(ms(1), TIMEOUT, |tick| tick.key).unwrap();
        bench.clock.spend(ms(2));
        assert_eq!(bench.run(), Vec::from_iter((0..backlog).chain([TIMEOUT])));
    }
}
