//! The choice that a second signal ends the process.

use std::sync::mpsc;
use std::thread;

use postlude::epoll::{SIGHUP, SIGINT, SIGTERM, Signal};

use super::unix::{alive_so_far, is_ended_by, raise};
use super::*;
use crate::process::alone;

fn catch(event_loop: &EventLoop, number: i32) -> (Registration<()>, Signal) {
    let handler = event_loop.register(1, |()| {}).unwrap();
    let signal = event_loop.watcher().signal(&handler, number, 0, |_| ()).unwrap();
    (handler, signal)
}

fn catch_one(event_loop: &EventLoop, number: i32) -> (Registration<()>, Signal) {
    let (handler, signal) = catch(event_loop, number);
    (handler, signal.second_is_fatal())
}

#[test]
fn a_second_signal_ends_a_process_whose_loop_is_stuck_in_a_call() {
    is_ended_by(SIGINT, || {
        let (network, (entered, call)) =
            (EventLoop::builder().spawn("network").unwrap(), mpsc::channel());
        let stuck = network.register(1, move |()| {
            entered.send(()).unwrap();
            loop {
                thread::park();
            }
        });
        let signal = network.watcher().signal(&stuck.unwrap(), SIGINT, 0, |_| ());
        let _signal = signal.unwrap().second_is_fatal();
        raise(SIGINT);
        call.recv_timeout(PATIENCE).unwrap();
        alive_so_far();
        raise(SIGINT);
    });
}

#[test]
fn a_second_signal_is_fatal_after_its_signal_and_its_loop_were_dropped() {
    is_ended_by(SIGTERM, || {
        drop(catch_one(&new_loop(), SIGTERM));
        raise(SIGTERM);
        alive_so_far();
        raise(SIGTERM);
    });
}

#[test]
fn ctrl_c_after_sigterm_is_a_second_signal() {
    is_ended_by(SIGINT, || {
        let event_loop = new_loop();
        let _both = [SIGTERM, SIGINT].map(|number| catch_one(&event_loop, number));
        raise(SIGTERM);
        alive_so_far();
        raise(SIGINT);
    });
}

#[test]
fn a_shutdown_that_began_for_another_reason_survives_one_signal_and_not_two() {
    is_ended_by(SIGINT, || {
        let event_loop = new_loop();
        let (handler, _signal) = catch_one(&event_loop, SIGINT);
        let _unfinished = handler.reserve::<()>(0, |_| ()).unwrap();
        event_loop.request_shutdown(PATIENCE);
        raise(SIGINT);
        settle(&event_loop);
        assert_eq!(handler.figures().handled, 0);
        alive_so_far();
        raise(SIGINT);
    });
}

#[test]
fn a_second_real_time_signal_is_fatal_too() {
    const REAL_TIME: i32 = 50;
    is_ended_by(REAL_TIME, || {
        let event_loop = new_loop();
        let _caught = catch_one(&event_loop, REAL_TIME);
        raise(REAL_TIME);
        alive_so_far();
        raise(REAL_TIME);
    });
}

#[test]
fn a_signal_counts_once_however_many_catch_it_and_only_if_it_was_chosen() {
    alone(|| {
        let event_loop = new_loop();
        let chosen = [(); 2].map(|()| catch_one(&event_loop, SIGTERM));
        let _reload = catch(&event_loop, SIGHUP);
        [SIGHUP, SIGTERM, SIGHUP].into_iter().for_each(raise);
        settle(&event_loop);
        assert_eq!(chosen.map(|(handler, _)| handler.figures().handled), [1, 1]);
    });
}

#[test]
fn a_later_signal_makes_its_own_choice_and_starts_its_own_count() {
    alone(|| {
        let event_loop = new_loop();
        for _ in 0..2 {
            let _caught = catch_one(&event_loop, SIGTERM);
            raise(SIGTERM);
        }
        let _plain = catch(&event_loop, SIGTERM);
        (0..2).for_each(|_| raise(SIGTERM));
    });
}
