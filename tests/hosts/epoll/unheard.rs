//! Signals whose handler has gone.

use std::panic::{AssertUnwindSafe, catch_unwind};

use postlude::epoll::{SIGCHLD, SIGHUP, SIGTERM, Signal, Watcher};
use postlude::{Address, LifeEvent, Removal, restarting, with_context, with_life};

use super::unix::{alive_so_far, ignore, is_ended_by, raise};
use super::*;
use crate::process::alone;

enum Order {
    Keep(Signal),
    Hear,
    Panic,
}

fn obedient() -> impl FnMut(Order) + Send {
    let mut kept = Vec::new();
    move |order| match order {
        Order::Keep(signal) => kept.push(signal),
        Order::Hear => {}
        Order::Panic => panic!("as ordered"),
    }
}

fn catch(watcher: &Watcher, handler: &Address<Order>, number: i32) -> Signal {
    watcher.signal(handler, number, 0, |_| Order::Hear).unwrap()
}

fn catcher(event_loop: &EventLoop, number: i32) -> (Registration<Order>, Signal) {
    let handler = event_loop.register(2, obedient()).unwrap();
    let signal = catch(event_loop.watcher(), &handler, number);
    (handler, signal)
}

fn retire(event_loop: &EventLoop, handler: &Registration<Order>) {
    handler.post(Order::Panic).unwrap();
    event_loop.wait(handler.removed(), PATIENCE).unwrap();
}

#[test]
fn a_process_can_be_stopped_after_a_panic_in_the_handler_that_owned_its_signal() {
    is_ended_by(SIGTERM, || {
        let event_loop = new_loop();
        let (handler, signal) = catcher(&event_loop, SIGTERM);
        handler.post(Order::Keep(signal)).unwrap();
        retire(&event_loop, &handler);
        alive_so_far();
        raise(SIGTERM);
    });
}

#[test]
fn a_process_can_be_stopped_after_a_panic_though_the_signal_lives_on_and_the_loop_has_gone() {
    is_ended_by(SIGTERM, || {
        let event_loop = new_loop();
        let (handler, _signal) = catcher(&event_loop, SIGTERM);
        retire(&event_loop, &handler);
        drop(event_loop);
        alive_so_far();
        raise(SIGTERM);
    });
}

fn stop_after_a_panic_on_a_loop_thread(handler_owns_it: bool) {
    is_ended_by(SIGTERM, || {
        let network = EventLoop::builder().spawn("network").unwrap();
        let handler = network.register(2, obedient()).unwrap();
        let signal = catch(network.watcher(), &handler, SIGTERM);
        if handler_owns_it {
            handler.post(Order::Keep(signal)).unwrap();
        }
        handler.post(Order::Panic).unwrap();
        network.wait(handler.removed(), PATIENCE).unwrap();
        alive_so_far();
        raise(SIGTERM);
        // The loop's thread may still be in the pass that dropped the handler.
        let tasks = network.register(1, |()| {}).unwrap();
        for _pass in 0..2 {
            tasks.post(()).unwrap();
            network.wait_idle(PATIENCE).unwrap();
        }
    });
}

#[test]
fn a_process_can_be_stopped_after_a_panic_on_a_loop_thread_dropped_its_signal() {
    stop_after_a_panic_on_a_loop_thread(true);
}

#[test]
fn a_process_can_be_stopped_after_a_panic_on_a_loop_thread_though_the_signal_lives_on() {
    stop_after_a_panic_on_a_loop_thread(false);
}

#[test]
fn a_signal_is_ignored_after_its_handler_was_removed() {
    alone(|| {
        let event_loop = new_loop();
        let ((owner, signal), (other, _kept_outside)) =
            (catcher(&event_loop, SIGTERM), catcher(&event_loop, SIGHUP));
        owner.post(Order::Keep(signal)).unwrap();
        owner.remove(Removal::Drain(PATIENCE)).unwrap();
        other.remove(Removal::Discard).unwrap();
        settle(&event_loop);
        assert!(owner.is_removed() && other.is_removed());
        [SIGTERM, SIGHUP].into_iter().for_each(raise);
    });
}

#[test]
fn a_restarted_handler_catches_its_signal_anew_until_its_restarts_run_out() {
    is_ended_by(SIGTERM, || {
        let event_loop = new_loop();
        let watcher = event_loop.watcher().clone();
        let make = move || {
            let (watcher, mut signal) = (watcher.clone(), None);
            let handler = with_context(move |event: Option<LifeEvent>, cx| {
                assert!(event.is_some(), "a handler that is meant to panic");
                signal.get_or_insert_with(|| watcher.signal(cx, SIGTERM, 0, |_| None).unwrap());
            });
            with_life(Some, handler)
        };
        let handler = event_loop.register(1, restarting(1, PATIENCE, make)).unwrap();
        for panics in 1..=2 {
            settle(&event_loop);
            raise(SIGTERM);
            until(&event_loop, || handler.figures().panicked == panics);
        }
        alive_so_far();
        raise(SIGTERM);
    });
}

#[test]
fn a_process_can_be_stopped_after_a_panic_unwound_through_its_signal() {
    is_ended_by(SIGTERM, || {
        let event_loop = new_loop();
        let unwound = catch_unwind(AssertUnwindSafe(|| {
            let _caught = catcher(&event_loop, SIGTERM);
            panic!("with a signal on the stack");
        }));
        assert!(unwound.is_err());
        alive_so_far();
        raise(SIGTERM);
    });
}

#[test]
fn a_signal_that_comes_while_its_handler_drains_takes_effect_if_that_then_panics() {
    is_ended_by(SIGTERM, || {
        let event_loop = new_loop();
        let (handler, _signal) = catcher(&event_loop, SIGTERM);
        let unfinished = handler.reserve::<()>(0, |_| Order::Panic).unwrap();
        handler.remove(Removal::Drain(PATIENCE)).unwrap();
        raise(SIGTERM);
        settle(&event_loop);
        alive_so_far();
        unfinished.complete(());
        settle(&event_loop);
    });
}

#[test]
fn a_signal_that_was_heard_does_not_take_effect_when_its_handler_goes() {
    alone(|| {
        let event_loop = new_loop();
        let (handler, _signal) = catcher(&event_loop, SIGTERM);
        // Alone on an idle loop, it is the kind of event that could go straight to its handler.
        settle(&event_loop);
        raise(SIGTERM);
        until(&event_loop, || handler.figures().handled == 1);
        retire(&event_loop, &handler);
    });
}

#[test]
fn a_signal_stays_caught_while_another_handler_hears_it_and_a_new_one_catches_it_again() {
    alone(|| {
        let event_loop = new_loop();
        let (mut handler, mut signals) = (catcher(&event_loop, SIGTERM), Vec::new());
        for overlaps in [true, false] {
            let early = overlaps.then(|| catcher(&event_loop, SIGTERM));
            retire(&event_loop, &handler.0);
            signals.push(handler.1);
            handler = early.unwrap_or_else(|| catcher(&event_loop, SIGTERM));
            raise(SIGTERM);
            until(&event_loop, || handler.0.figures().handled == 1);
        }
        drop((signals, handler));
        raise(SIGTERM);
    });
}

#[test]
fn a_signal_whose_loop_has_shut_down_does_not_count_as_hearing_it() {
    is_ended_by(SIGTERM, || {
        let (event_loop, stopped) = (new_loop(), new_loop());
        let ((handler, _signal), _silent) =
            (catcher(&event_loop, SIGTERM), catcher(&stopped, SIGTERM));
        stopped.shutdown(PATIENCE);
        retire(&event_loop, &handler);
        alive_so_far();
        raise(SIGTERM);
    });
}

#[test]
fn a_signal_is_ignored_after_an_ordinary_drop_or_shutdown() {
    alone(|| {
        drop(catcher(&new_loop(), SIGTERM).1);
        raise(SIGTERM);
        let event_loop = new_loop();
        drop(catcher(&event_loop, SIGTERM).1);
        raise(SIGTERM);
        let (handler, signal) = catcher(&event_loop, SIGTERM);
        handler.post(Order::Keep(signal)).unwrap();
        let _kept_outside = catcher(&event_loop, SIGHUP);
        assert!(event_loop.shutdown(PATIENCE).is_clean());
        [SIGTERM, SIGHUP].into_iter().for_each(raise);
    });
}

#[test]
fn a_signal_that_was_harmless_before_it_was_caught_is_harmless_after_a_panic() {
    alone(|| {
        ignore(SIGHUP);
        let event_loop = new_loop();
        for number in [SIGHUP, SIGCHLD] {
            let (handler, _signal) = catcher(&event_loop, number);
            retire(&event_loop, &handler);
            raise(number);
        }
    });
}
