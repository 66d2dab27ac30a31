//! The waits in the figures tell the truth.

use std::cell::Cell;
use std::collections::VecDeque;

use super::*;

/// Three posts come for every two calls of 1 ms, so the wait grows to a second.
fn grow_a_backlog(read_before_every: u64, read: fn(&Scheduler, &Address<Instant>) -> Figures) {
    let Bench { runner, clock, .. } = Bench::new::<0>();
    let truth = Rc::new(Cell::new(Duration::ZERO));
    let (waited, slow) = (truth.clone(), clock.clone());
    let handler = move |posted: Instant| {
        waited.set(slow.now().duration_since(posted));
        slow.spend(ms(1));
    };
    let inbox = register(&runner, mailbox::<_, 2048>(), Priority::Normal, handler).unwrap();
    let mut backlog = VecDeque::new();
    for post in 1..=4500 {
        if post % read_before_every == 0 {
            let (Figures { last_wait, oldest, .. }, truth) = (read(&runner, &inbox), truth.get());
            let near = (truth / 2..=truth * 2).contains(&last_wait);
            assert!(near || truth < ms(20), "a wait of {truth:?} reads as {last_wait:?}");
            let front = backlog.front().copied().unwrap_or(clock.now());
            assert!(oldest <= clock.now().duration_since(front));
        }
        inbox.post(clock.now()).unwrap();
        backlog.push_back(clock.now());
        if post % 3 != 0 {
            assert!(runner.step());
            backlog.pop_front();
        }
    }
    assert!(truth.get() > ms(900));
}

#[test]
fn a_mailboxs_last_wait_is_within_twice_the_truth_however_often_it_is_read() {
    for read_before_every in [4500, 100, 7, 1] {
        grow_a_backlog(read_before_every, |_, inbox| inbox.figures());
    }
}

#[test]
fn a_dispatchers_last_wait_is_within_twice_the_truth_however_often_it_is_read() {
    for read_before_every in [4500, 100, 7, 1] {
        grow_a_backlog(read_before_every, |scheduler, _| scheduler.figures());
    }
}

#[test]
fn a_dispatchers_last_wait_follows_recent_messages() {
    for (slow_one, removed) in [(0, false), (1, false), (0, true)] {
        let bench = Bench::new::<0>();
        let inboxes = [(); 2].map(|()| bench.serve(Priority::Normal, ms(0)));
        let wait = |at: usize, duration| {
            inboxes[at].post(0).unwrap();
            bench.clock.spend(duration);
            bench.run();
            bench.runner.figures().last_wait
        };
        assert_eq!(wait(slow_one, ms(500)), ms(500));
        assert_eq!(inboxes[slow_one].figures().last_wait, ms(500));
        if removed {
            inboxes[slow_one].remove(Removal::Discard).unwrap();
        }
        (1..20).for_each(|_| _ = wait(1 - slow_one, ms(1)));
        assert_eq!(wait(1 - slow_one, ms(1)), ms(1));
    }
}

/// Posts `burst` messages at once to a handler whose calls take 1 ms, and makes the calls. After
/// each, `check` gets how many have been made and the `last_wait`.
#[cfg(feature = "host")]
fn work_off_a_burst(burst: u64, check: impl Fn(u64, Duration)) -> (Bench, Registration<u64>) {
    let bench = Bench::new::<0>();
    let slow = bench.clock.clone();
    let handler = move |_: u64| slow.spend(ms(1));
    let inbox = register(&bench.runner, mailbox::<_, 8192>(), Priority::Normal, handler).unwrap();
    (0..burst).for_each(|message| inbox.post(message).unwrap());
    for calls in 1..=burst {
        assert!(bench.runner.step());
        check(calls, inbox.figures().last_wait);
    }
    (bench, inbox)
}

#[test]
#[cfg(feature = "host")]
fn last_wait_keeps_up_while_a_burst_is_worked_off() {
    for burst in [100, 1000, 8000] {
        work_off_a_burst(burst, |calls, last_wait| {
            let truth = ms(calls - 1);
            let near = (truth / 3..=truth).contains(&last_wait);
            assert!(near || calls <= burst / 4, "{truth:?} reads as {last_wait:?}");
        });
    }
}

#[test]
#[cfg(feature = "host")]
fn the_first_message_after_a_backlog_has_its_own_wait_shown() {
    for burst in [100, 1000, 8000] {
        let (bench, inbox) = work_off_a_burst(burst, |_, _| {});
        inbox.post(0).unwrap();
        bench.clock.spend(ms(3));
        bench.run();
        assert_eq!((inbox.figures().last_wait, bench.runner.figures().last_wait), (ms(3), ms(3)));
    }
}
