//! A handler's start and stop, its guards and monitors, and dispatchers that shut down as one.

use std::time::Duration;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_post_that_races_a_registration_comes_after_the_start() {
    model(3, || {
        let (rig, log, inbox) = (Rig::new(1), Log::new(), mailbox(1));
        let address = inbox.clone();
        let poster = thread::spawn(move || address.post(None).unwrap());
        rig.serial_at(inbox, with_life(Some, log.writer())).unwrap();
        rig.serve_until(|| log.len() == 2);
        poster.join().unwrap();
        rig.finish();
        assert_eq!(log.entries(), [Some(LifeEvent::Start), None, Some(LifeEvent::Stop)]);
    });
}

#[test]
#[cfg(feature = "host")]
fn a_concurrent_handlers_start_and_stop_overlap_no_other_call() {
    model(2, || {
        let (rig, state) = (Rig::new(2), Plain::default());
        let handler = move |event| match event {
            Some(_) => state.bump(),
            None => assert_eq!(state.get(), 1),
        };
        rig.concurrent(1, with_life(Some, handler)).post(None).unwrap();
        rig.request_shutdown(AGES);
        let other = rig.spawn(Rig::run);
        rig.run();
        other.join().unwrap();
        assert_eq!(rig.finish().handled, 3);
    });
}

#[test]
fn a_drain_that_races_shutdown_tells_the_handler_once() {
    model(2, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let inbox = rig.serial(1, with_life(|event| event, log.writer()));
        rig.run();
        let remover = thread::spawn(move || _ = inbox.remove(Removal::Drain(AGES)));
        rig.request_shutdown(AGES);
        rig.serve();
        remover.join().unwrap();
        assert_eq!(log.entries(), [LifeEvent::Start, LifeEvent::Stop]);
    });
}

#[test]
fn a_guard_that_another_thread_drops_lets_shutdown_finish() {
    model(3, || {
        let (rig, drops) = (Rig::new(1), Plain::default());
        let (state, (guards, guard)) = (Mortal(drops.clone()), std::sync::mpsc::channel());
        let hand_out = with_context(move |(), cx| {
            state.touch();
            guards.send(cx.keep_alive()).unwrap();
        });
        rig.serial(1, hand_out).post(()).unwrap();
        rig.run();
        let guard = guard.try_recv().unwrap();
        let holder = thread::spawn(move || {
            assert_eq!(drops.get(), 0);
            drop(guard);
        });
        rig.request_shutdown(AGES);
        rig.serve();
        holder.join().unwrap();
        rig.finish();
    });
}

#[test]
fn a_monitor_that_races_a_removal_tells_once() {
    model(3, || {
        let (rig, log) = (Rig::new(1), Log::new());
        let (supervisor, worker) = (rig.serial(1, log.writer()), rig.serial(1, |()| {}));
        worker.remove(Removal::Discard).unwrap();
        let maker = thread::spawn(move || supervisor.monitor(&worker, 0, |gone| gone.reason));
        rig.serve_until(|| log.len() > 0);
        let _monitor = maker.join().unwrap();
        rig.finish();
        assert_eq!(log.entries(), [Refusal::Removed]);
    });
}

#[test]
fn a_monitor_that_is_dropped_as_its_handler_goes_frees_each_entry_once() {
    model(3, || {
        let rig = Rig::new(1);
        let (supervisor, worker) = (rig.serial(1, |()| {}), rig.serial(1, |()| {}));
        let monitor = supervisor.monitor(&worker, 0, drop).unwrap();
        worker.remove(Removal::Discard).unwrap();
        let dropper = thread::spawn(move || drop(monitor));
        rig.run();
        dropper.join().unwrap();
        let made = [(); 3].map(|()| supervisor.after(Duration::MAX, 0, drop).is_ok());
        assert_eq!(made, [true, true, false]);
        rig.finish();
    });
}

#[test]
fn joined_dispatchers_stop_only_when_a_message_has_been_there_and_back() {
    model(2, || {
        let (one, other, log) = (Rig::new(1), Rig::new(1), Log::new());
        one.share_shutdown(&other).unwrap();
        let last = other.serial(1, log.writer());
        let middle = one.serial(1, move |number| last.post(number).unwrap());
        let first = other.serial(1, move |number| middle.post(number).unwrap());
        let hold = first.hold().unwrap();
        first.post(7).unwrap();
        one.request_shutdown(AGES);
        hold.resume();
        let runner = other.spawn(Rig::serve);
        one.serve();
        runner.join().unwrap();
        assert_eq!(log.entries(), [7]);
        assert_eq!(one.finish().handled + other.finish().handled, 3);
    });
}

#[test]
fn a_dispatcher_that_joins_as_shutdown_begins_is_refused_or_asked() {
    model(3, || {
        let (one, other) = (Rig::new(1), Rig::new(1));
        let asker = one.spawn(|one| one.request_shutdown(AGES));
        let joined = one.share_shutdown(&other);
        asker.join().unwrap();
        assert_eq!(joined.is_ok(), other.is_shutting_down());
        other.request_shutdown(AGES);
        [&one, &other, &one].into_iter().for_each(Rig::run);
        assert!(one.is_stopped() && other.is_stopped());
    });
}

#[test]
#[cfg(feature = "host")]
fn a_group_stops_though_a_second_runner_finishes_its_first_member_at_once() {
    model(2, || {
        let (one, other) = (Rig::new(2), Rig::new(1));
        one.share_shutdown(&other).unwrap();
        one.request_shutdown(AGES);
        other.run();
        let second = one.spawn(Rig::run);
        one.run();
        second.join().unwrap();
        other.run();
        assert!(one.is_stopped() && other.is_stopped());
    });
}

#[test]
fn a_group_is_not_quiet_while_a_message_moves_against_the_search() {
    model(2, || {
        let ([searcher, next, last], log) = ([(); 3].map(|()| Rig::new(1)), Log::new());
        // Each joins the ring straight after the searcher.
        [&last, &next].into_iter().for_each(|it| searcher.share_shutdown(it).unwrap());
        let third = searcher.serial(1, log.writer());
        let second = next.serial(1, move |number| third.post(number).unwrap());
        let first = last.serial(1, move |number| second.post(number).unwrap());
        let hold = first.hold().unwrap();
        first.post(7).unwrap();
        searcher.request_shutdown(AGES);
        [&searcher, &next, &last].into_iter().for_each(Rig::run);
        hold.resume();
        let search = searcher.spawn(Rig::run);
        for member in [&last, &next] {
            // It costs no preemption, and a third would take minutes.
            thread::yield_now();
            member.run();
        }
        search.join().unwrap();
        [&searcher, &next, &last].into_iter().for_each(Rig::run);
        assert_eq!(log.entries(), [7]);
    });
}
