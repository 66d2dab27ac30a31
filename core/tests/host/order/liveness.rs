//! A handler has stalled if it has had work, and has neither begun nor ended a call.

use super::*;

fn stalled(scheduler: &Scheduler, limit: Duration) -> Vec<(&'static str, bool, bool)> {
    scheduler.stalled(limit).map(|stall| (stall.name, stall.running, stall.held)).collect()
}

impl Bench {
    fn named(&self, name: &'static str) -> Registration<u64> {
        register(&self.runner, mailbox::<_, 64>(), name, self.handler(ms(0))).unwrap()
    }

    /// Asks, lets the limit go by, and asks again.
    fn stalled_for(&self, limit: Duration) -> Vec<(&'static str, bool, bool)> {
        stalled(&self.runner, limit);
        self.clock.spend(limit);
        stalled(&self.runner, limit)
    }
}

#[test]
fn work_that_waits_is_told_of_at_the_limit_and_no_sooner() {
    let bench = Bench::new::<0>();
    let (_idle, busy) = (bench.named("idle"), bench.named("busy"));
    assert_eq!(bench.stalled_for(ms(500)), []);
    busy.post(1).unwrap();
    assert_eq!(stalled(&bench.runner, ms(100)), []);
    bench.clock.spend(ms(99));
    busy.post(2).unwrap();
    assert_eq!(stalled(&bench.runner, ms(100)), []);
    bench.clock.spend(ms(1));
    let stall = bench.runner.stalled(ms(100)).next().unwrap();
    assert_eq!(
        (stall.name, stall.mailbox, stall.since),
        ("busy", Some(busy.id()), Instant::ZERO + ms(500))
    );
    assert_eq!(stalled(&bench.runner, ms(101)), [], "each asker has its own limit");

    assert_eq!(bench.run(), [1, 2]);
    busy.post(3).unwrap();
    assert_eq!(stalled(&bench.runner, ms(1)), []);
}

#[test]
fn a_call_is_named_while_it_is_stuck_and_told_from_those_that_it_keeps_waiting() {
    let bench = Rc::new(Bench::new::<0>());
    let (inside, seen) = (bench.clone(), Rc::new(RefCell::new(Vec::new())));
    let noted = seen.clone();
    let stuck = move |_: u64| *noted.borrow_mut() = inside.stalled_for(ms(100));
    register(&bench.runner, mailbox::<_, 1>(), "stuck", stuck).unwrap().post(1).unwrap();
    bench.named("behind").post(2).unwrap();
    bench.run();
    assert_eq!(seen.take(), [("stuck", true, false), ("behind", false, false)]);
    assert_eq!(stalled(&bench.runner, ms(0)), []);
    crate::system::shut_down(&bench.runner);
}

#[test]
fn a_backlog_of_slow_calls_is_no_stall_however_long_its_turn() {
    let bench = Bench::new::<0>();
    let clock = bench.clock.clone();
    let slow = with_context(move |_: u64, cx| {
        assert_eq!(stalled(cx.scheduler(), ms(100)), []);
        clock.spend(ms(99));
        assert_eq!(stalled(cx.scheduler(), ms(100)), []);
        clock.spend(ms(99));
    });
    let slow = register(&bench.runner, mailbox::<_, 64>(), "slow", slow).unwrap();
    (0..64).for_each(|number| slow.post(number).unwrap());
    bench.run();
    assert_eq!((slow.figures().depth, slow.figures().panicked), (0, 0));
}

#[test]
fn a_handler_that_a_higher_priority_starves_has_stalled() {
    let bench = Bench::new::<0>();
    let (clock, seen) = (bench.clock.clone(), Rc::new(RefCell::new(Vec::new())));
    let noted = seen.clone();
    let hog = with_context(move |left: u64, cx| {
        clock.spend(ms(10));
        *noted.borrow_mut() = stalled(cx.scheduler(), ms(100));
        left.checked_sub(1).map(|fewer| cx.post(fewer));
    });
    register(&bench.runner, mailbox::<_, 1>(), Priority::High, hog).unwrap().post(10).unwrap();
    bench.named("starved").post(0).unwrap();
    bench.run();
    assert_eq!(seen.take(), [("starved", false, false)]);
}

#[test]
fn a_held_handler_has_stalled_only_while_it_has_work() {
    let bench = Bench::new::<0>();
    let held = bench.named("held");
    let hold = held.hold().unwrap();
    assert_eq!(bench.stalled_for(ms(100)), []);
    held.post(1).unwrap();
    bench.run();
    assert_eq!(bench.stalled_for(ms(100)), [("held", false, true)]);
    hold.resume();
    assert_eq!(bench.run(), [1]);
    assert_eq!(bench.stalled_for(ms(100)), []);
}

#[test]
fn a_post_to_a_held_handler_is_no_progress() {
    let bench = Bench::new::<0>();
    let held = bench.named("held");
    let _hold = held.hold().unwrap();
    held.post(1).unwrap();
    assert_eq!(bench.stalled_for(ms(100)), [("held", false, true)]);
    held.post(2).unwrap();
    assert_eq!(stalled(&bench.runner, ms(100)), [("held", false, true)]);
}

#[test]
fn a_mailboxs_next_handler_inherits_no_stall() {
    let bench = Bench::new::<0>();
    let first = bench.named("first");
    first.post(1).unwrap();
    assert_eq!(bench.stalled_for(ms(100)).len(), 1);
    first.remove(Removal::Discard).unwrap();
    bench.run();
    register(&bench.runner, first.address(), "second", drop).unwrap().post(2).unwrap();
    assert_eq!(stalled(&bench.runner, ms(1)), []);
}

#[test]
#[cfg(feature = "sources")]
fn flags_are_work_and_each_delivery_is_progress() {
    let bench = Bench::new::<1>();
    let flags = bench.named("flagged").flags(0, |raised| raised.key).unwrap();
    for _ in 0..3 {
        flags.raise(1).unwrap();
        assert_eq!(stalled(&bench.runner, ms(100)), []);
        bench.clock.spend(ms(100));
        bench.run();
    }
    flags.raise(1).unwrap();
    assert_eq!(bench.stalled_for(ms(100)), [("flagged", false, false)]);
}

#[test]
#[cfg(feature = "sources")]
fn a_dispatcher_that_is_not_polled_has_stalled_though_it_has_only_timers() {
    let bench = Bench::new::<1>();
    let timer = bench.named("ticker").every(ms(50), 0, |tick| tick.key).unwrap();
    assert_eq!(bench.stalled_for(ms(100)), []);
    assert_eq!(bench.stalled_for(ms(100)), [("(timers)", false, false)]);
    bench.run();
    assert_eq!(stalled(&bench.runner, ms(0)), []);

    // One that was found due and then put off does not age the next.
    bench.clock.spend(ms(50));
    assert_eq!(stalled(&bench.runner, ms(100)), []);
    timer.reset(ms(500));
    bench.clock.spend(ms(500));
    assert_eq!(stalled(&bench.runner, ms(100)), []);
}

#[test]
#[cfg(feature = "sources")]
fn a_second_mailbox_is_its_handlers_work_unless_it_is_held() {
    let bench = Bench::new::<1>();
    let second = bench.named("both").add_mailbox(mailbox::<u64, 4>(), |number| number).unwrap();
    let hold = second.hold().unwrap();
    second.post(1).unwrap();
    bench.run();
    assert_eq!(bench.stalled_for(ms(100)), []);
    hold.resume();
    assert_eq!(bench.stalled_for(ms(100)), [("both", false, false)]);
}

#[test]
#[cfg(feature = "sources")]
fn work_that_is_withdrawn_from_a_held_handler_does_not_age_its_next() {
    let bench = Bench::new::<1>();
    let held = bench.named("held");
    let (hold, timer) = (held.hold().unwrap(), held.after(ms(0), 0, |tick| tick.key).unwrap());
    bench.run();
    assert_eq!(stalled(&bench.runner, ms(0)), [("held", false, true)]);
    timer.cancel();
    hold.resume();
    bench.clock.spend(ms(10_000));
    held.post(1).unwrap();
    assert_eq!(stalled(&bench.runner, ms(1)), []);
}
