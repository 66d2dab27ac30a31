//! What is done once for each handler takes time in proportion to their number.
//!
//! Each test times its subject beside a yardstick that does as much work by a way that is known to
//! be linear, so the machine's speed cancels out. Quadratic time would be dozens of times longer.

use std::time;

use super::*;

const HANDLERS: usize = 6000;

type Inboxes = [Registration<()>];

fn add(bench: &Bench) -> Registration<()> {
    bench.runner.register(mailbox::<(), 1>(), |()| {}).unwrap()
}

fn discard(bench: &Bench, inbox: &Registration<()>) {
    inbox.remove(Removal::Discard).unwrap();
    run(&bench.runner);
    assert!(inbox.is_removed());
}

/// Any of several tries may pass, since a busy machine can hold one of them up.
fn assert_comparable(
    prepare: impl Fn(&Inboxes),
    yardstick: impl Fn(&Bench, &Inboxes),
    subject: impl Fn(&Bench, &Inboxes),
) {
    let time = |work: &dyn Fn(&Bench, &Inboxes)| {
        let bench = Bench::new::<0>();
        let inboxes: Vec<_> = (0..HANDLERS).map(|_| add(&bench)).collect();
        prepare(&inboxes);
        let start = time::Instant::now();
        work(&bench, &inboxes);
        start.elapsed().as_secs_f64()
    };
    let mut ratios = vec![];
    let comparable = (0..4).any(|_| {
        ratios.push(time(&subject) / time(&yardstick));
        ratios.last().is_some_and(|&ratio| ratio < 4.0)
    });
    assert!(comparable, "it took {ratios:.1?} times as long as its yardstick");
}

/// Compares a walk that makes a `change` at each step with a walk and then the changes.
fn assert_a_walk_is_linear(change: impl Fn(&Bench, &Inboxes, usize)) {
    let walk = |bench: &Bench, inboxes: &Inboxes, at_each: &dyn Fn(usize)| {
        let mut handlers = bench.runner.handlers();
        for (at, inbox) in inboxes.iter().enumerate() {
            assert_eq!(handlers.next().unwrap().mailbox, inbox.id());
            at_each(at);
        }
        assert_eq!(handlers.next(), None);
    };
    assert_comparable(
        |_| {},
        |bench, inboxes| {
            walk(bench, inboxes, &|_| {});
            (0..HANDLERS).for_each(|at| change(bench, inboxes, at));
        },
        |bench, inboxes| walk(bench, inboxes, &|at| change(bench, inboxes, at)),
    );
}

#[test]
fn a_walk_of_the_handlers_is_linear_while_others_come_and_go() {
    assert_a_walk_is_linear(|bench, _, _| discard(bench, &add(bench)));
}

#[test]
fn a_walk_is_linear_when_it_removes_the_handler_that_it_has_just_yielded() {
    // The first half stay, so that a search from the start would be a long one.
    assert_a_walk_is_linear(|bench, inboxes, at| {
        if at >= HANDLERS / 2 {
            discard(bench, &inboxes[at]);
        }
    });
}

#[test]
fn drains_with_distinct_deadlines_expire_in_linear_time() {
    // Neither the order of their registration, nor its reverse.
    let in_turn = |step: usize| step * 2017 % HANDLERS;
    let drain = |inboxes: &Inboxes| {
        for step in 0..HANDLERS {
            let inbox = &inboxes[in_turn(step)];
            std::mem::forget(inbox.reserve::<()>(0, drop).unwrap());
            inbox.remove(Removal::Drain(ms(step as u64 + 1))).unwrap();
        }
    };
    assert_comparable(
        drain,
        |bench, inboxes| (0..HANDLERS).for_each(|step| discard(bench, &inboxes[in_turn(step)])),
        |bench, inboxes| {
            for inbox in (0..HANDLERS).map(|step| &inboxes[in_turn(step)]) {
                assert!(!inbox.is_removed());
                bench.clock.spend(ms(1));
                run(&bench.runner);
                assert!(inbox.is_removed());
            }
        },
    );
}
