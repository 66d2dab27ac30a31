//! What the report says of handlers' lives, and runtimes that shut down as one.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;

use postlude::backend::Member;
use postlude::*;

use crate::PATIENCE;

const SECOND: Duration = Duration::from_secs(1);

enum Event {
    Record(u32),
    Flush,
}

/// Sends its records on `delay` after the first, and stays alive meanwhile.
fn batcher(sink: impl Fn(Vec<u32>) + Send, delay: Duration) -> impl Handler<Event> + Send {
    let mut batch = None;
    with_context(move |event, cx| match event {
        Event::Record(record) => {
            let (records, _) = batch.get_or_insert_with(|| {
                let guard = cx.keep_alive();
                cx.after(delay, 0, |_| Event::Flush).unwrap();
                (vec![], guard)
            });
            records.push(record);
        }
        Event::Flush => sink(batch.take().unwrap().0),
    })
}

#[test]
fn a_batch_that_waits_for_its_timer_is_flushed_before_shutdown_ends() {
    let (sim, (batches, flushed)) = (Sim::new(), mpsc::channel());
    let inbox = sim.register(4, batcher(move |it| batches.send(it).unwrap(), SECOND)).unwrap();
    (0..3).for_each(|record| inbox.post(Event::Record(record)).unwrap());
    let report = sim.shutdown(2 * SECOND);
    assert!(report.is_clean() && report.unfired_timers == 0, "{report}");
    assert_eq!((flushed.try_recv(), sim.now()), (Ok(vec![0, 1, 2]), Instant::ZERO + SECOND));
}

#[test]
fn the_report_names_those_still_kept_alive_and_counts_the_timers_that_never_fired() {
    let sim = Sim::new();
    for (name, delay) in [("slow", 3), ("quick", 1), ("also slow", 3), ("slow", 4)] {
        let inbox = sim.register_with(1, name, batcher(drop, delay * SECOND)).unwrap();
        inbox.post(Event::Record(0)).unwrap();
    }
    let report = sim.shutdown(2 * SECOND);
    assert_eq!((report.overdue.as_slice(), report.unfired_timers), (&["also slow", "slow"][..], 3));
    let end = r#"fired: 3; the deadline passed; still kept alive: "also slow", "slow""#;
    assert!(!report.is_clean() && report.to_string().ends_with(end), "{report}");
}

#[test]
fn a_removal_that_cuts_a_handler_short_makes_the_report_unclean() {
    let drain = |seconds| Removal::Drain(seconds * SECOND);
    for (removal, overdue) in
        [(drain(1), &["slow"][..]), (Removal::Discard, &["slow"]), (drain(3), &[])]
    {
        let sim = Sim::new();
        let inbox = sim.register_with(1, "slow", batcher(drop, 2 * SECOND)).unwrap();
        inbox.post(Event::Record(0)).unwrap();
        sim.run_until_idle();
        inbox.remove(removal).unwrap();
        sim.wait(inbox.removed(), PATIENCE).unwrap();
        let report = sim.shutdown(SECOND);
        assert_eq!((&report.overdue[..], report.is_clean()), (overdue, overdue.is_empty()));
    }
}

#[test]
fn a_call_that_outlasts_a_limit_and_then_takes_a_guard_is_named() {
    for removal in [Some(Removal::Drain(Duration::ZERO)), None, Some(Removal::Discard)] {
        let (pool, steps) =
            (ThreadPool::builder().workers(1).build().unwrap(), Arc::new(Barrier::new(2)));
        let (mut guard, in_call) = (None, steps.clone());
        let handler = with_context(move |(), cx| {
            (0..2).for_each(|_| _ = in_call.wait());
            guard.get_or_insert_with(|| cx.keep_alive());
        });
        let inbox = pool.register_with(1, "late", handler).unwrap();
        inbox.post(()).unwrap();
        steps.wait();
        match removal {
            Some(removal) => inbox.remove(removal).unwrap(),
            None => pool.request_shutdown(Duration::ZERO),
        }
        // The only worker is in the call, so this thread acts on the limit.
        pool.runner().poll();
        steps.wait();
        wait(inbox.removed(), PATIENCE).unwrap();
        let report = pool.shutdown(PATIENCE);
        assert_eq!((&report.overdue[..], report.is_clean()), (&["late"][..], false));
    }
}

#[test]
fn a_timeout_that_never_fired_is_counted_and_is_no_loss() {
    let sim = Sim::new();
    sim.register(1, |()| {}).unwrap().after(SECOND, 0, drop).unwrap();
    let report = sim.shutdown(2 * SECOND);
    assert_eq!((report.unfired_timers, report.is_clean()), (1, true));
}

/// Records go from `first` to a batcher on `second`, back to one on `first`, and to the result.
fn there_and_back<K, L>(first: &Runtime<K>, second: &Runtime<L>) -> mpsc::Receiver<u32>
where
    K: backend::Admits<Boxed>,
    L: backend::Admits<Boxed>,
{
    fn forward(to: Registration<Event>) -> impl Fn(Vec<u32>) + Send {
        move |batch| batch.into_iter().for_each(|it| to.post(Event::Record(it)).unwrap())
    }

    let ((records, arrived), delay) = (mpsc::channel(), Duration::from_millis(2));
    let deliver = move |batch: Vec<u32>| batch.into_iter().for_each(|it| records.send(it).unwrap());
    let last = first.register(8, Boxed(Box::new(batcher(deliver, delay)))).unwrap();
    let middle = second.register(8, Boxed(Box::new(batcher(forward(last), delay)))).unwrap();
    let head = first.register(8, Boxed(Box::new(batcher(forward(middle), delay)))).unwrap();
    (0..8).for_each(|record| head.post(Event::Record(record)).unwrap());
    arrived
}

struct Boxed(Box<dyn Handler<Event> + Send>);

impl Handler<Event> for Boxed {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        self.0.handle(event, cx);
    }
}

#[track_caller]
fn assert_finishes(members: [&dyn Member; 2], start: impl FnOnce() -> mpsc::Receiver<u32>) {
    let (group, arrived) = (Group::new(&members).unwrap(), start());
    // With no limit, a group that misses the moment when all are quiet never stops.
    let report = group.shutdown(Duration::MAX);
    assert!(report.is_clean() && report.totals.handled >= 27, "{report}");
    assert!(arrived.try_iter().eq(0..8));
    assert_eq!(group.shutdown(PATIENCE), report);
}

fn pool() -> ThreadPool {
    ThreadPool::builder().workers(2).build().unwrap()
}

#[test]
fn a_pipeline_there_and_back_finishes_between_pools_and_simulators() {
    let (one, other) = (pool(), pool());
    assert_finishes([&one, &other], || there_and_back(&one, &other));
    let (one, other) = (Sim::new(), Sim::new());
    assert_finishes([&one, &other], || there_and_back(&one, &other));
    assert_eq!([one.now(), other.now()], [Instant::ZERO + Duration::from_millis(6); 2]);
    let (one, other) = (Sim::new(), pool());
    assert_finishes([&one, &other], || there_and_back(&one, &other));
}

#[test]
#[cfg(target_os = "linux")]
fn a_pipeline_there_and_back_finishes_between_a_loop_and_a_pool_or_another_loop() {
    let event_loop = || EventLoop::builder().build().unwrap();
    let (one, other) = (event_loop(), pool());
    assert_finishes([&one, &other], || there_and_back(&one, &other));
    let (one, other) = (event_loop(), pool());
    assert_finishes([&other, &one], || there_and_back(&one, &other));
    let (one, other) = (event_loop(), event_loop());
    assert_finishes([&one, &other], || there_and_back(&one, &other));
    let (one, other) = (EventLoop::builder().spawn("loop").unwrap(), event_loop());
    assert_finishes([&one, &other], || there_and_back(&one, &other));
}

#[test]
#[cfg(target_os = "linux")]
fn a_handlers_request_stops_the_whole_group_and_its_limit_stands() {
    let (event_loop, pool) = (EventLoop::builder().build().unwrap(), pool());
    let group = Group::new(&[&event_loop, &pool]).unwrap();
    let slow = pool.register_with(1, "slow", batcher(drop, 2 * PATIENCE)).unwrap();
    slow.post(Event::Record(0)).unwrap();
    pool.wait_idle(PATIENCE).unwrap();
    let stop = with_context(|(), cx| cx.scheduler().request_shutdown(Duration::from_millis(5)));
    event_loop.register(1, stop).unwrap().post(()).unwrap();
    event_loop.run().unwrap();
    let report = group.shutdown(Duration::MAX);
    assert_eq!((report.overdue.as_slice(), report.timed_out), (&["slow"][..], true));
}

#[test]
fn a_group_refuses_the_handlers_of_a_runtime_outside_it() {
    let (one, other, outsider) = (Sim::new(), Sim::new(), Sim::new());
    let _group = Group::new(&[&one, &other]).unwrap();
    let inbox = one.register(1, |()| {}).unwrap();
    other.request_shutdown(SECOND);
    let post = move |()| assert_eq!(inbox.post(()).unwrap_err().reason, Refusal::ShuttingDown);
    outsider.register(1, post).unwrap().post(()).unwrap();
    assert!(outsider.step());
}

#[test]
fn simulators_that_post_to_each_other_for_ever_stop_at_the_limit() {
    let (one, other) = (Sim::new(), Sim::new());
    let group = Group::new(&[&one, &other]).unwrap();
    let (here, there) = (mailbox(1).unwrap(), mailbox(1).unwrap());
    for (sim, own, next) in [(&one, &here, there.clone()), (&other, &there, here.clone())] {
        sim.register(own, move |()| _ = next.post(())).unwrap();
    }
    here.post(()).unwrap();
    assert!(group.shutdown(SECOND).timed_out);
    assert_eq!(one.now(), Instant::ZERO + SECOND);
}

#[test]
fn dropping_a_group_finishes_its_work() {
    let (one, other) = (Sim::new(), Sim::new());
    let group = Group::new(&[&one, &other]).unwrap();
    let arrived = there_and_back(&one, &other);
    drop(group);
    assert!(arrived.try_iter().eq(0..8) && one.is_stopped() && other.is_stopped());
}

#[test]
fn a_group_that_cannot_be_made_says_why() {
    let sims = [(); 3].map(|()| Sim::new());
    let error = |one: usize, other: usize| Group::new(&[&sims[one], &sims[other]]).unwrap_err();
    assert_eq!(error(0, 0), SetupError::Occupied);
    sims[2].request_shutdown(SECOND);
    assert_eq!(error(0, 2), SetupError::ShuttingDown);
    assert!(!sims[0].is_shutting_down());
}

#[test]
fn a_group_stays_whole_when_one_member_stops_before_the_rest() {
    let sims = [(); 3].map(|()| Sim::new());
    let [one, other, early] = &sims;
    let group = Group::new(&[one, other, early]).unwrap();
    let (there, back) = (there_and_back(one, other), there_and_back(other, one));
    assert!(early.shutdown(SECOND).is_clean());
    let report = group.shutdown(SECOND);
    assert!(report.is_clean() && there.try_iter().chain(back.try_iter()).count() == 16, "{report}");
    assert_eq!(one.now(), Instant::ZERO + Duration::from_millis(6));
}

#[test]
fn a_group_of_simulators_stops_though_one_clock_runs_ahead() {
    let (one, other) = (Sim::new(), Sim::new());
    let (group, clock) = (Group::new(&[&one, &other]).unwrap(), one.clock());
    one.register(1, move |()| clock.jump(SECOND)).unwrap().post(()).unwrap();
    other.register(1, batcher(drop, 9 * SECOND)).unwrap().post(Event::Record(0)).unwrap();
    assert!(group.shutdown(2 * SECOND).timed_out);
    assert_eq!(other.now(), Instant::ZERO + 2 * SECOND);
}

#[test]
fn a_group_of_simulators_fires_a_timer_that_one_set_on_another() {
    let (one, other) = (Sim::new(), Sim::new());
    let group = Group::new(&[&one, &other]).unwrap();
    let waiter = one.register(1, batcher(drop, 9 * SECOND)).unwrap();
    waiter.post(Event::Record(0)).unwrap();
    let hurry = move |()| _ = waiter.after(SECOND, 0, |_| Event::Flush).unwrap();
    other.register(1, hurry).unwrap().post(()).unwrap();
    assert!(group.shutdown(2 * SECOND).is_clean());
}

#[test]
fn a_waker_that_blocks_does_not_hold_up_a_group_of_pools() {
    struct Blocked(std::sync::Mutex<mpsc::Receiver<()>>);

    impl std::task::Wake for Blocked {
        fn wake(self: std::sync::Arc<Self>) {
            _ = self.0.lock().unwrap().recv();
        }
    }

    let (one, other, (_release, released)) = (pool(), pool(), mpsc::channel());
    let (group, inbox) = (Group::new(&[&one, &other]).unwrap(), one.register(1, |()| {}).unwrap());
    let (_hold, ()) = (inbox.hold().unwrap(), inbox.post(()).unwrap());
    let waker = std::sync::Arc::new(Blocked(released.into())).into();
    let mut room = std::pin::pin!(inbox.room());
    assert!(room.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
    assert!(group.shutdown(Duration::from_millis(5)).timed_out);
}

#[test]
fn a_concurrent_handlers_stop_waits_for_the_calls_under_way() {
    let (pool, (events, heard), (open, opened)) = (pool(), mpsc::channel(), mpsc::channel());
    let opened = std::sync::Mutex::new(opened);
    let handler = with_life(Some, move |event: Option<LifeEvent>| {
        events.send(event).unwrap();
        if event.is_none() {
            opened.lock().unwrap().recv().unwrap()
        }
    });
    pool.register_concurrent(1, Options::new(), handler).unwrap().post(None).unwrap();
    assert!(heard.iter().take(2).eq([Some(LifeEvent::Start), None]));
    // The other worker is free, and gets to this only after anything that the request has queued.
    let (passed, has_passed) = mpsc::channel();
    let last = pool.register_with(1, Priority::Low, move |()| passed.send(()).unwrap()).unwrap();
    let (hold, ()) = (last.hold().unwrap(), last.post(()).unwrap());
    pool.request_shutdown(PATIENCE);
    hold.resume();
    has_passed.recv_timeout(PATIENCE).unwrap();
    assert!(heard.try_recv().is_err());
    open.send(()).unwrap();
    assert!(pool.shutdown(PATIENCE).is_clean() && heard.try_iter().eq([Some(LifeEvent::Stop)]));
}

#[test]
fn a_member_that_stops_as_soon_as_it_is_woken_leaves_no_other_behind() {
    /// Its runner is quicker than whoever wakes it.
    struct Quick(&'static Dispatcher);

    impl Platform for Quick {
        fn now(&self) -> Instant {
            Instant::ZERO
        }

        fn wake(&self) {
            while self.0.poll() == Status::Busy {}
            self.0.prepare_to_sleep();
        }
    }

    // The first is stopped by the request itself, or else by the news that all are quiet.
    for limit in [Duration::ZERO, SECOND] {
        let members = [(); 3].map(|()| &*Box::leak(Box::new(Dispatcher::new())));
        for member in members {
            member.attach(Box::leak(Box::new(Quick(member)))).unwrap();
            assert_eq!(member.prepare_to_sleep(), Status::Idle);
        }
        for other in &members[1..] {
            members[0].runner().share_shutdown(&other.runner()).unwrap();
        }
        members[0].request_shutdown(limit);
        assert_eq!(members.map(|member| member.is_stopped()), [true; 3], "{limit:?}");
    }
}
