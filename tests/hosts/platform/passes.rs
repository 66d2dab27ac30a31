use std::sync::{OnceLock, mpsc};

use super::*;

#[test]
fn a_pass_is_bounded_in_messages_discards_and_timers() {
    let rig = Manual::new(1);
    let inboxes: Vec<_> = (0..100).map(|_| rig.runtime.register(100, |()| {}).unwrap()).collect();
    let progress = |work: &dyn Fn()| {
        let done = || rig.runtime.figures().handled + rig.runtime.figures().discarded;
        work();
        let before = done();
        assert_eq!(rig.poll(), Status::Busy);
        let in_one_pass = done() - before;
        while rig.drain() != Status::Idle {}
        (in_one_pass, done() - before)
    };
    let flood = || (0..100).for_each(|_| inboxes[0].post(()).unwrap());
    assert_eq!(progress(&flood), (32, 100));
    assert_eq!(progress(&|| inboxes.iter().for_each(|inbox| inbox.post(()).unwrap())), (32, 100));
    let timers = || (0..100).for_each(|_| drop(inboxes[1].after(Duration::ZERO, 0, |_| ())));
    assert_eq!(progress(&timers), (32, 100));
    assert_eq!(progress(&|| _ = (flood(), inboxes[0].remove(Removal::Discard))), (32, 100));
}

#[test]
fn a_nudge_lets_a_timer_in_before_the_turn_ends() {
    let rig = Manual::new(1);
    let (dials, (calls, called)) = (rig.dials.clone(), mpsc::channel());
    let urgent_calls = calls.clone();
    let urgent = rig
        .runtime
        .register_with(1, Priority::High, move |()| urgent_calls.send(9).unwrap())
        .unwrap();
    let interrupted = with_context(move |number, cx| {
        calls.send(number).unwrap();
        dials.nanos.store(5, SeqCst);
        cx.scheduler().nudge();
    });
    let slow = rig.runtime.register(2, interrupted).unwrap();
    urgent.after(ns(5), 0, |_| ()).unwrap();
    (1..=2).for_each(|number| slow.post(number).unwrap());
    rig.drain();
    assert!(called.try_iter().eq([1, 9, 2]));
}

#[test]
fn a_flood_reads_the_clock_for_few_of_its_messages() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    for _ in 0..6400 {
        inbox.post(()).unwrap();
        rig.drain();
    }
    // A sample takes four readings: the post, the end of its wait, and the two ends of its call.
    assert!((100..=440).contains(&rig.dials.readings.load(SeqCst)));
}

#[test]
fn a_static_dispatcher_takes_one_platform_and_needs_it_for_timers() {
    static INBOX: Mailbox<(), 1> = Mailbox::new();
    static DISPATCHER: LocalDispatcher<1> = LocalDispatcher::new();
    static CLOCK: fn() -> Instant = || Instant::from_nanos(3);

    let runner = DISPATCHER.claim().unwrap();
    assert_eq!(DISPATCHER.claim().unwrap_err(), SetupError::Occupied);
    let inbox = runner.register(&INBOX, |()| {}).unwrap();
    assert_eq!(inbox.after(ns(1), 0, |_| ()).unwrap_err(), SourceError::NoClock);
    assert_eq!(
        (DISPATCHER.attach(&CLOCK), DISPATCHER.attach(&CLOCK)),
        (Ok(()), Err(SetupError::Occupied))
    );
    inbox.after(ns(1), 0, |_| ()).unwrap();
    assert_eq!(runner.poll(), Status::IdleUntil(Instant::from_nanos(4)));
}

#[test]
fn with_no_platform_a_caller_is_inside_only_while_a_pass_runs() {
    static INBOX: Mailbox<bool, 2> = Mailbox::new();
    static DISPATCHER: Dispatcher = Dispatcher::new();

    let once_more = with_context(|again: bool, cx| assert!(!again || cx.post(false).is_ok()));
    DISPATCHER.register(&INBOX, once_more).unwrap().post(true).unwrap();
    DISPATCHER.request_shutdown(ns(1));
    assert_eq!(INBOX.post(false).unwrap_err().reason, Refusal::ShuttingDown);
    while DISPATCHER.poll() != Status::Stopped {}
    assert_eq!(DISPATCHER.figures().handled, 2);
}

#[test]
fn a_concurrent_call_leaves_every_later_message_to_other_runners() {
    let rig = Manual::new(2);
    let (other_runner, (calls, called)) = (rig.runtime.runner().clone(), mpsc::channel());
    let record = move |number| {
        while number == 0 && other_runner.poll() == Status::Busy {}
        calls.send(number).unwrap();
    };
    let inbox = rig.runtime.register_concurrent(6, Options::new(), record).unwrap();
    (0..6).for_each(|number| inbox.post(number).unwrap());
    rig.drain();
    assert_eq!(called.try_iter().collect::<Vec<_>>(), [1, 2, 3, 4, 5, 0]);
}

#[test]
fn a_change_overlaps_a_sources_own_call_and_not_the_next() {
    for (concurrent, expected) in [(false, Race::Won), (true, Race::Overlapped)] {
        let (rig, timer) = (Manual::new(1), Arc::new(OnceLock::<Timer>::new()));
        let (own, (races, heard)) = (timer.clone(), mpsc::channel());
        let reset = move |()| races.send(own.get().unwrap().reset(ns(100))).unwrap();
        let inbox = match concurrent {
            true => rig.runtime.register_concurrent(1, Options::new(), reset).unwrap(),
            false => rig.runtime.register(1, reset).unwrap(),
        };
        timer.set(inbox.every(ns(1), 0, |_| ()).unwrap()).unwrap();
        rig.dials.nanos.store(1, SeqCst);
        inbox.post(()).unwrap();
        rig.drain();
        // Any running batch might hold a delivery, so a concurrent handler errs on the safe side.
        assert_eq!(heard.try_iter().collect::<Vec<_>>(), [Race::Overlapped, expected]);
        assert_eq!(timer.get().unwrap().cancel(), Race::Won);
    }
}

#[test]
fn short_calls_beside_a_timer_of_their_own_priority_seldom_read_the_clock() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(3200, |()| {}).unwrap();
    inbox.after(ns(1), 0, |_| ()).unwrap();
    (0..3200).for_each(|_| inbox.post(()).unwrap());
    rig.dials.readings.store(0, SeqCst);
    assert_eq!(rig.drain(), Status::IdleUntil(Instant::from_nanos(1)));
    assert!(rig.dials.readings.load(SeqCst) < 3200 / 2);
}

#[test]
fn a_stuck_concurrent_call_is_a_stall_however_well_the_others_go_and_only_until_it_ends() {
    let rig = Manual::new(2);
    let (other_runner, dials) = (rig.runtime.runner().clone(), rig.dials.clone());
    let (stalls, seen) = mpsc::channel();
    let handler = concurrent_with_context(move |is_stuck: bool, cx| {
        let ask = || stalls.send(cx.scheduler().stalled(ns(100)).count()).unwrap();
        if is_stuck {
            ask();
            dials.nanos.fetch_add(100, SeqCst);
            cx.post(false).unwrap();
            while other_runner.poll() == Status::Busy {}
            ask();
        }
    });
    let inbox = rig.runtime.register_concurrent(1, Options::new(), handler).unwrap();
    for _ in 0..3 {
        inbox.post(true).unwrap();
        rig.drain();
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), [0, 1]);
    }
}

#[test]
fn runtimes_that_have_stopped_and_been_dropped_free_their_platforms() {
    for is_group in [false, true] {
        let rigs = [(); 2].map(|()| Manual::new(1));
        if is_group {
            rigs[0].runtime.runner().share_shutdown(rigs[1].runtime.runner()).unwrap();
        }
        for rig in &rigs {
            rig.runtime.register(1, |()| {}).unwrap().post(()).unwrap();
        }
        rigs.iter().for_each(|rig| rig.runtime.request_shutdown(ns(1)));
        while rigs.iter().filter(|rig| rig.drain() != Status::Stopped).count() > 0 {}
        let dials = rigs.map(|rig| Arc::downgrade(&rig.dials));
        assert!(dials.iter().all(|dials| dials.strong_count() == 0), "as a group: {is_group}");
    }
}

#[test]
fn a_turn_of_short_calls_is_not_renewed_past_a_rivals_timer() {
    for due_in_call in 1..=32 {
        let mut settings = Settings::default();
        settings.linger = 1;
        let rig = Manual::with(settings);
        let (dials, (times, time)) = (rig.dials.clone(), mpsc::channel());
        let busy = rig.runtime.register(99, move |()| _ = dials.nanos.fetch_add(1, SeqCst));
        let rival = with_context(move |(), cx| times.send(cx.scheduler().now()).unwrap());
        rig.runtime.register(1, rival).unwrap().after(ns(due_in_call), 0, |_| ()).unwrap();
        (0..99).for_each(|_| busy.as_ref().unwrap().post(()).unwrap());
        rig.drain();
        assert_eq!(time.try_recv(), Ok(Instant::from_nanos(32)), "due in call {due_in_call}");
    }
}

#[test]
fn a_discarded_handler_is_overdue_if_it_had_a_guard_and_not_for_a_stop_that_it_was_owed() {
    struct Guarded(Option<KeepAlive>);

    impl Handler<bool> for Guarded {
        fn life_events(&self) -> Option<fn(LifeEvent) -> bool> {
            Some(|_| false)
        }

        fn handle(&mut self, takes_guard: bool, cx: &Context<'_, bool>) {
            self.0 = takes_guard.then(|| cx.keep_alive());
        }
    }

    for has_guard in [false, true] {
        let rig = Manual::new(1);
        let inbox = rig.runtime.register(1, Guarded(None)).unwrap();
        inbox.post(has_guard).unwrap();
        rig.drain();
        inbox.remove(Removal::Discard).unwrap();
        rig.drain();
        assert_eq!(rig.dials.overdue.load(SeqCst), usize::from(has_guard));
    }
}
