//! What a mailbox and its dispatcher say of their handlers, as those come and go.

use super::*;

#[test]
fn the_slowest_call_is_exact_if_every_call_is_timed() {
    for slow_one in [0, 7, 39] {
        let Bench { runner, clock, .. } = Bench::new::<0>();
        let (options, work) = (Options::new().time_every_call(), move |takes| clock.spend(takes));
        let inbox = register(&runner, mailbox::<_, 64>(), options, work).unwrap();
        (0..40).for_each(|call| inbox.post(ms(if call == slow_one { 3 } else { 1 })).unwrap());
        run(&runner);
        assert_eq!((inbox.figures().slowest_call, runner.figures().slowest_call), (ms(3), ms(3)));
    }
}

#[test]
fn a_mailboxs_next_handler_inherits_no_wait() {
    let bench = Bench::new::<0>();
    let first = bench.serve(Priority::Normal, ms(0));
    let wait = |duration| {
        first.post(0).unwrap();
        bench.clock.spend(duration);
        bench.run();
        first.figures().last_wait
    };
    assert_eq!(wait(ms(500)), ms(500));
    let late = first.reserve(0, |done: Done<()>| done.key).unwrap();
    (0..40).for_each(|number| first.post(number).unwrap());
    first.remove(Removal::Discard).unwrap();
    bench.run();

    register(&bench.runner, first.address(), Priority::Normal, drop).unwrap();
    assert_eq!(first.figures().last_wait, ms(0));
    bench.clock.spend(ms(500));
    late.complete(());
    bench.clock.spend(ms(500));
    assert_eq!(wait(ms(2)), ms(2));
}

#[test]
fn a_dispatchers_peak_outlasts_the_handler_that_set_it() {
    let bench = Bench::new::<0>();
    let [gone, stays] = [(); 2].map(|()| bench.serve(Priority::Normal, ms(0)));
    (0..5).for_each(|number| gone.post(number).unwrap());
    stays.post(0).unwrap();
    gone.remove(Removal::Discard).unwrap();
    bench.run();
    assert_eq!((gone.is_removed(), bench.runner.figures().peak), (true, 5));
}

#[test]
fn a_handler_has_a_line_only_at_its_own_dispatcher_and_while_it_is_there() {
    let (bench, other) = (Bench::new::<0>(), Bench::new::<0>());
    let name = |bench: &Bench, handler| bench.runner.handler(handler).map(|line| line.name);
    let first = register(&bench.runner, mailbox::<u64, 1>(), "first", drop).unwrap();
    assert_eq!((name(&bench, &first), name(&other, &first)), (Some("first"), None));
    first.remove(Removal::Discard).unwrap();
    bench.run();
    assert_eq!(name(&bench, &first), None);
    let second = register(&bench.runner, first.address(), "second", drop).unwrap();
    assert_eq!((name(&bench, &first), name(&bench, &second)), (None, Some("second")));
}

#[test]
fn a_list_of_handlers_has_each_that_stays_once_whatever_comes_and_goes_meanwhile() {
    // Other lists are read meanwhile, more than there is room to keep a place for.
    for (comes_back, other_lists) in [(false, 0), (true, 0), (false, 9), (true, 9)] {
        let bench = Bench::new::<0>();
        let inboxes = ["a", "b", "c", "d"]
            .map(|name| register(&bench.runner, mailbox::<u64, 1>(), name, drop).unwrap());
        let mut names = bench.runner.handlers().map(|line| line.name);
        assert!(names.by_ref().take(2).eq(["a", "b"]));
        inboxes[1].remove(Removal::Discard).unwrap();
        bench.run();
        if comes_back {
            register(&bench.runner, inboxes[1].address(), "new", drop).unwrap();
        }
        (0..other_lists).for_each(|_| assert!(bench.runner.handlers().count() >= 3));
        assert_eq!(Vec::from_iter(names.filter(|&name| name != "new")), ["c", "d"]);
    }
}

#[test]
#[cfg(feature = "sources")]
fn a_timer_is_counted_as_unfired_only_if_shutdown_ended_it() {
    let bench = Bench::new::<2>();
    let [removed, stays] = [(); 2].map(|()| bench.serve(Priority::Normal, ms(0)));
    for inbox in [&removed, &stays] {
        inbox.after(ms(50), 0, |tick| tick.key).unwrap();
    }
    bench.runner.request_shutdown(ms(10));
    removed.remove(Removal::Discard).unwrap();
    assert_eq!((run(&bench.runner), bench.runner.unfired_timers()), (Status::Stopped, 1));
}
