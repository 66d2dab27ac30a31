//! Signals belong to the whole process, so each case has one of its own.

use std::sync::mpsc;
use std::thread;

use postlude::Task;
use postlude::epoll::{SIGUSR1, SIGUSR2, WatchError};
use rustix::process::{Pid, Signal, getpid, kill_process};
use rustix::thread::gettid;

use super::*;
use crate::process::{self, alone};

fn status_of(thread: Pid, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/self/task/{thread}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().into()
}

#[test]
fn a_signal_is_heard_whichever_thread_it_lands_on_and_no_mask_changes() {
    alone(|| {
        let mask = status_of(gettid(), "SigBlk:");
        let (born, births) = mpsc::channel();
        let announce = born.clone();
        thread::spawn(move || {
            announce.send(gettid()).unwrap();
            loop {
                thread::park();
            }
        });
        let network = EventLoop::builder().spawn("network").unwrap();
        let tasks = network.register(1, Task::run).unwrap();
        tasks.post(Task::new(move || born.send(gettid()).unwrap())).unwrap();
        let threads: Vec<_> = births.iter().take(2).chain([gettid(), getpid()]).collect();

        let (heard, keys) = mpsc::channel();
        let handler = network.register(1, move |key| heard.send(key).unwrap()).unwrap();
        let _signals = [(SIGUSR1, 1), (SIGUSR2, 2)].map(|(number, key)| {
            network.watcher().signal(&handler, number, key, |c| c.key).unwrap()
        });
        for &thread in &threads[..3] {
            assert_eq!(status_of(thread, "SigBlk:"), mask);
        }
        // Linux prefers the thread that is named, so the loop's own wait is interrupted too.
        for thread in threads.repeat(20) {
            for (signal, key) in [(Signal::USR1, 1), (Signal::USR2, 2)] {
                kill_process(thread, signal).unwrap();
                assert_eq!(keys.recv_timeout(PATIENCE), Ok(key));
            }
        }
        assert!(network.shutdown(PATIENCE).is_clean() && network.error().is_none());
        assert!(keys.try_recv().is_err());
    });
}

#[test]
fn signals_merge_reach_every_catcher_and_stop_when_dropped() {
    alone(|| {
        let event_loop = new_loop();
        let [first, second] = [(); 2].map(|()| event_loop.register(1, |()| {}).unwrap());
        let catch = |handler| event_loop.watcher().signal(handler, SIGUSR1, 0, |_| ()).unwrap();
        let (dropped, _kept) = (catch(&first), catch(&second));
        let raise_three = || {
            (0..3).for_each(|_| kill_process(gettid(), Signal::USR1).unwrap());
            settle(&event_loop);
            (first.figures().handled, second.figures().handled)
        };
        assert_eq!(raise_three(), (1, 1));
        drop(dropped);
        assert_eq!(raise_three(), (1, 2));
    });
}

#[test]
fn a_signal_that_cannot_be_caught_is_an_error() {
    let event_loop = EventLoop::builder().sources(1).build().unwrap();
    let handler = event_loop.register(1, |()| {}).unwrap();
    for number in [Signal::KILL.as_raw(), Signal::SEGV.as_raw(), 0, -1, 1000] {
        let error = event_loop.watcher().signal(&handler, number, 0, |_| ()).unwrap_err();
        assert!(matches!(error, WatchError::BadSignal(bad) if bad == number), "{error}");
    }
}

#[test]
fn a_signal_that_reports_a_fault_is_refused() {
    alone(|| {
        let event_loop = new_loop();
        let handler = event_loop.register(1, |()| {}).unwrap();
        let faults =
            [Signal::BUS, Signal::TRAP, Signal::SYS, Signal::ABORT, Signal::ILL, Signal::FPE];
        for number in faults.map(Signal::as_raw) {
            let error = event_loop.watcher().signal(&handler, number, 0, |_| ()).unwrap_err();
            assert!(matches!(error, WatchError::BadSignal(bad) if bad == number), "{error}");
        }
    });
}

fn count_threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// Catches SIGUSR1 twice over and hears it, with no change to the caller's mask. Returns how many
/// threads that took.
fn hear_though_blocked() -> usize {
    let (event_loop, mask, threads) = (new_loop(), status_of(gettid(), "SigBlk:"), count_threads());
    assert_eq!(u128::from_str_radix(&mask, 16).unwrap() >> (SIGUSR1 - 1) & 1, 1);
    let handler = event_loop.register(1, |()| {}).unwrap();
    for count in 1..=2 {
        let _signal = event_loop.watcher().signal(&handler, SIGUSR1, 0, |_| ()).unwrap();
        kill_process(getpid(), Signal::USR1).unwrap();
        until(&event_loop, || handler.figures().handled == count);
    }
    assert_eq!(status_of(gettid(), "SigBlk:"), mask);
    count_threads() - threads
}

#[test]
fn a_signal_that_an_inherited_mask_blocks_everywhere_is_heard_by_one_more_thread() {
    if process::role().is_some() {
        return assert_eq!(hear_though_blocked(), 1);
    }
    unix::block(SIGUSR1);
    process::join(process::spawn(0));
}

#[test]
fn a_signal_that_only_some_threads_block_is_left_to_the_others() {
    alone(|| {
        let (go, started) = mpsc::channel();
        let blocking = thread::spawn(move || {
            unix::block(SIGUSR1);
            started.recv().map(|()| hear_though_blocked()).unwrap()
        });
        // A thread blocks every signal while it starts another.
        go.send(()).unwrap();
        assert_eq!(blocking.join().unwrap(), 0);
    });
}
