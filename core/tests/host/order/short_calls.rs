//! The rules of order hold for calls so short, and so many, that a host takes its short cuts.

use super::*;

const URGENT: u64 = u64::MAX;
const CALL: Duration = Duration::from_micros(1);
const CALLS: u32 = 48;

/// Queues calls numbered from 1, spread evenly over so many mailboxes, to `handler`s at `priority`.
fn queue<H: FnMut(u64) + 'static>(
    bench: &Bench,
    mailboxes: u32,
    priority: Priority,
    handler: impl Fn() -> H,
) -> Vec<Registration<u64>> {
    let serve = |_| register(&bench.runner, mailbox::<_, 64>(), priority, handler()).unwrap();
    let inboxes: Vec<_> = (0..mailboxes).map(serve).collect();
    // A mailbox's first posts are sampled, and a sampled call takes no short cut.
    for _ in 0..20 {
        inboxes.iter().for_each(|inbox| inbox.post(0).unwrap());
        bench.run();
    }
    for call in 0..CALLS {
        inboxes[(call * mailboxes / CALLS) as usize].post((call + 1).into()).unwrap();
    }
    inboxes
}

/// Runs `case` for one backlog and for many short turns, with something to happen in each call.
fn in_each_call(case: impl Fn(&Bench, u32, u32)) {
    for mailboxes in [1, CALLS] {
        (1..=40).for_each(|call| case(&Bench::new::<1>(), mailboxes, call));
    }
}

fn calls_before_the_urgent_one(bench: &Bench) -> u32 {
    bench.run().iter().position(|&call| call == URGENT).unwrap() as u32
}

#[test]
fn a_higher_post_waits_for_one_short_call() {
    in_each_call(|bench, mailboxes, call| {
        let high = bench.serve(Priority::High, ms(0));
        queue(bench, mailboxes, Priority::Low, || {
            let (high, work) = (high.address(), bench.handler(CALL));
            move |number| {
                work(number);
                if number == call.into() {
                    high.post(URGENT).unwrap();
                }
            }
        });
        assert_eq!(calls_before_the_urgent_one(bench), call, "{mailboxes} mailboxes");
    });
}

#[test]
fn a_higher_timer_waits_for_one_short_call() {
    in_each_call(|bench, mailboxes, call| {
        let high = bench.serve(Priority::High, ms(0));
        queue(bench, mailboxes, Priority::Low, || bench.handler(CALL));
        high.after(CALL * call, URGENT, |tick| tick.key).unwrap();
        assert_eq!(calls_before_the_urgent_one(bench), call, "{mailboxes} mailboxes");
    });
}

#[test]
#[cfg(feature = "lifecycle")]
fn no_short_call_starts_after_shutdowns_limit() {
    in_each_call(|bench, mailboxes, call| {
        queue(bench, mailboxes, Priority::Normal, || bench.handler(CALL));
        bench.runner.request_shutdown(CALL * call);
        assert_eq!(bench.run().len() as u32, call, "{mailboxes} mailboxes");
    });
}

#[test]
fn a_handlers_own_tick_waits_for_at_most_seven_more_short_calls() {
    for call in 1..=40 {
        let bench = Bench::new::<1>();
        let inboxes = queue(&bench, 1, Priority::Normal, || bench.handler(CALL));
        inboxes[0].every(ms(1), URGENT, |tick| tick.key).unwrap().reset(CALL * call);
        let waited = calls_before_the_urgent_one(&bench) - call;
        assert!(waited <= 7, "due in call {call}, it waited for {waited} more");
    }
}

#[test]
fn a_pass_of_short_turns_takes_one_turns_messages_in_all() {
    for timer_comes_first in [false, true] {
        let bench = Bench::new::<1>();
        let high = bench.serve(Priority::High, ms(0));
        queue(&bench, CALLS, Priority::Low, || bench.handler(CALL));
        if timer_comes_first {
            high.after(ms(0), URGENT, |tick| tick.key).unwrap();
        }
        assert_eq!(bench.runner.poll(), Status::Busy);
        assert!((1..=32).contains(&bench.log.take().len()));
    }
}

#[test]
#[cfg(feature = "lifecycle")]
fn a_dispatcher_is_not_idle_after_short_turns_while_an_outcome_is_owed() {
    let bench = Bench::new::<0>();
    let inboxes = queue(&bench, CALLS, Priority::Normal, || bench.handler(CALL));
    let reserve = |inbox: &Registration<u64>| inbox.reserve(0, |done: Done<()>| done.key).unwrap();
    let completions: Vec<_> = inboxes.iter().map(reserve).collect();
    for completion in completions {
        bench.run();
        assert!(!bench.runner.is_idle());
        completion.complete(());
    }
    assert_eq!((bench.run().len(), bench.runner.is_idle()), (1, true));
}
