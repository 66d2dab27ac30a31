//! A forked child's copies of watches, watchers and signals.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use postlude::epoll::{SIGTERM, SIGUSR1, WatchError};
use rustix::process::{Signal, kill_process};

use super::unix::{fork, raise, status_of};
use super::*;
use crate::process::alone;

#[test]
fn a_child_that_drops_its_copies_leaves_the_parents_watch_and_signal_working() {
    alone(|| {
        let (event_loop, (socket, peer)) = (new_loop(), pair());
        let (listener, handler) = (Listener::new(&event_loop), event_loop.register(1, |()| {}));
        let handler = handler.unwrap();
        let signal = event_loop.watcher().signal(&handler, SIGUSR1, 0, |_| ()).unwrap();
        let mut copies = Some((listener.watch(socket, Interest::READ.edge(), 1), signal));
        assert!(status_of(fork(|| drop(copies.take()))).success());

        send(&peer);
        raise(SIGUSR1);
        assert_eq!((keys(listener.when_settled()), handler.figures().handled), (vec![1], 1));
    });
}

#[test]
fn a_child_is_refused_by_its_copies_and_changes_nothing_for_the_parent() {
    alone(|| {
        let (event_loop, (socket, peer)) = (new_loop(), pair());
        let (listener, handler) = (Listener::new(&event_loop), event_loop.register(1, |()| {}));
        let (watcher, handler) = (event_loop.watcher(), handler.unwrap());
        let watch = listener.watch(socket, Interest::READ.edge(), 1);
        let before = descriptors(&event_loop);
        let child = fork(|| {
            let refusals = [
                watch.set_interest(Interest::NONE).unwrap_err(),
                watcher.watch(&handler, pair().0, Interest::READ, 2, |_| ()).unwrap_err().reason,
                watcher.signal(&handler, SIGUSR1, 3, |_| ()).unwrap_err(),
            ];
            assert!(refusals.iter().all(|refusal| matches!(refusal, WatchError::Forked)));
        });
        assert!(status_of(child).success());
        send(&peer);
        assert_eq!((keys(listener.when_settled()), descriptors(&event_loop)), (vec![1], before));
    });
}

#[test]
fn a_child_waits_for_no_lock_that_another_thread_held_at_the_fork() {
    alone(|| {
        let network = EventLoop::builder().spawn("network").unwrap();
        let (watcher, handler) = (network.watcher(), network.register(1, |()| {}).unwrap());
        let ((socket, _peer), (busy, _busy_peer)) = (pair(), pair());
        let watch = |io| watcher.watch(&handler, io, Interest::NONE, 0, |_| ()).unwrap();
        let (mut copy, busy, done) = (Some(watch(socket)), watch(busy), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    busy.set_interest(Interest::READ.edge()).unwrap();
                }
            });
            let all_exit = (0..50).all(|_| status_of(fork(|| drop(copy.take()))).success());
            done.store(true, Relaxed);
            assert!(all_exit);
        });
    });
}

#[test]
fn a_signal_ends_the_child_that_it_is_sent_to_and_the_parent_does_not_hear_it() {
    alone(|| {
        let event_loop = new_loop();
        let handler = event_loop.register(1, |()| {}).unwrap();
        let _signal = event_loop.watcher().signal(&handler, SIGTERM, 0, |_| ()).unwrap();
        assert_eq!(status_of(fork(|| raise(SIGTERM))).signal(), Some(SIGTERM));
        // One that is sent at once can come before `fork` has returned in the child.
        for _ in 0..20 {
            let child = fork(|| thread::sleep(PATIENCE));
            kill_process(child, Signal::TERM).unwrap();
            assert_eq!(status_of(child).signal(), Some(SIGTERM));
        }
        settle(&event_loop);
        assert_eq!(handler.figures().handled, 0);
    });
}

#[test]
fn a_child_can_catch_a_signal_anew_with_a_loop_of_its_own() {
    alone(|| {
        let catch = |event_loop: &EventLoop| {
            let handler = event_loop.register(1, |()| {}).unwrap();
            let signal = event_loop.watcher().signal(&handler, SIGTERM, 0, |_| ()).unwrap();
            (handler, signal)
        };
        let event_loop = new_loop();
        let (handler, signal) = catch(&event_loop);
        let mut copy = Some(signal.second_is_fatal());
        let child = fork(|| {
            let own_loop = new_loop();
            let (handler, _signal) = catch(&own_loop);
            drop(copy.take().map(|copy| copy.second_is_fatal()));
            for count in 1..=2 {
                raise(SIGTERM);
                until(&own_loop, || handler.figures().handled == count);
            }
        });
        assert!(status_of(child).success());
        settle(&event_loop);
        assert_eq!(handler.figures().handled, 0);
    });
}
