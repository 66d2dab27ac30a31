//! The rules of order for descriptors and signals, which the loop has to ask the OS about.

use std::cell::Cell;
use std::io::Read;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use postlude::epoll::SIGUSR1;
use postlude::{Priority, Status, mailbox, with_context};
use rustix::process::{Signal, kill_process};
use rustix::thread::gettid;

use super::*;
use crate::process::alone;

const SHORT: Duration = Duration::from_millis(1);
const BACKLOG: u64 = 40;
const URGENT: u64 = u64::MAX;
const ANSWER: u64 = 1000;
const TIMEOUT: u64 = 1001;

/// The ways to run a loop.
#[derive(Clone, Copy, Debug)]
enum Way {
    Run,
    Wait,
    Nested,
}

const WAYS: [Way; 3] = [Way::Run, Way::Wait, Way::Nested];

/// A loop, and the calls that its handlers have noted.
struct Rig {
    event_loop: EventLoop,
    calls: Arc<Mutex<Vec<u64>>>,
    expected: usize,
}

impl Rig {
    /// It shuts down after the `expected` number of calls.
    fn new(expected: u64) -> Self {
        Self { event_loop: new_loop(), calls: Arc::default(), expected: expected as usize }
    }

    fn recorder(&self) -> impl Fn(u64) + Send + Sync + use<> {
        let (calls, expected) = (self.calls.clone(), self.expected);
        let scheduler = self.event_loop.runner().remote();
        move |call| {
            let mut calls = calls.lock().unwrap();
            calls.push(call);
            if calls.len() == expected {
                scheduler.request_shutdown(Duration::ZERO);
            }
        }
    }

    /// Runs it until it has shut down. A call that never comes is missing after `PATIENCE`.
    fn calls(&self, way: Way) -> Vec<u64> {
        let (event_loop, (finished, finish)) = (&self.event_loop, mpsc::channel::<()>());
        // A timer would have the loop look for events, and hide that it did not otherwise.
        let scheduler = event_loop.runner().remote();
        let watchdog = thread::spawn(move || {
            let _ = finish.recv_timeout(PATIENCE);
            scheduler.request_shutdown(Duration::ZERO);
        });
        match way {
            Way::Run => drop(event_loop.run().unwrap()),
            Way::Wait => drop(event_loop.wait(std::future::pending::<()>(), PATIENCE)),
            Way::Nested => {
                while event_loop.dispatch().unwrap() != Status::Stopped {
                    assert!(is_readable_within(event_loop, PATIENCE.try_into().unwrap()));
                }
            }
        }
        drop(finished);
        watchdog.join().unwrap();
        self.calls.lock().unwrap().clone()
    }

    /// Adds slow, low calls, of which each third `disturbs` a high handler.
    fn add_backlog(&self, shape: Backlog, disturb: impl Fn() + Send + Sync + 'static) {
        let (record, last_end) = (self.recorder(), Mutex::new(Instant::now()));
        let slow = Arc::new(move |number| {
            record(number);
            if number % 3 == 0 {
                disturb();
            }
            // The loop gives calls as long as its last look took, which a busy machine can stretch.
            let mut last_end = last_end.lock().unwrap();
            thread::sleep(SHORT + last_end.elapsed());
            *last_end = Instant::now();
        });
        let each = if shape == Backlog::Scattered { 1 } else { BACKLOG };
        for first in (0..BACKLOG).step_by(each as usize) {
            let (inbox, slow) = (mailbox(each as usize).unwrap(), slow.clone());
            (first..first + each).for_each(|number| inbox.post(number).unwrap());
            let slow = move |number| slow(number);
            match shape {
                Backlog::Concurrent => {
                    self.event_loop.register_concurrent(inbox, Priority::Low, slow).unwrap()
                }
                _ => self.event_loop.register_with(inbox, Priority::Low, slow).unwrap(),
            };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Backlog {
    Serial,
    Concurrent,
    /// A mailbox for each message.
    Scattered,
}

/// `watch` gives the high handler its source, and returns what makes that ready.
fn waits_for_one_call<K, D: Fn() + Send + Sync + 'static>(watch: impl Fn(&Rig) -> (K, D)) {
    let with_urgent = |number| [Some(number), (number % 3 == 0).then_some(URGENT)];
    let expected: Vec<_> = (0..BACKLOG).flat_map(with_urgent).flatten().collect();
    for way in WAYS {
        for shape in [Backlog::Serial, Backlog::Concurrent, Backlog::Scattered] {
            let rig = Rig::new(expected.len() as u64);
            let (_source, disturb) = watch(&rig);
            rig.add_backlog(shape, disturb);
            assert_eq!(rig.calls(way), expected, "{way:?}, {shape:?}");
        }
    }
}

#[test]
fn a_high_socket_waits_for_one_call_of_a_low_backlog() {
    for interest in [Interest::READ, Interest::READ.edge()] {
        waits_for_one_call(|rig| {
            let ((socket, peer), record) = (pair(), rig.recorder());
            let input = socket.try_clone().unwrap();
            let read = move |key| {
                (&input).read_exact(&mut [0]).unwrap();
                record(key);
            };
            let high = rig.event_loop.register_with(1, Priority::High, read).unwrap();
            let watch =
                rig.event_loop.watcher().watch(&high, socket, interest, URGENT, |it| it.key);
            (watch.unwrap(), move || send(&peer))
        });
    }
}

#[test]
fn a_high_signal_waits_for_one_call_of_a_low_backlog() {
    alone(|| {
        waits_for_one_call(|rig| {
            let high = rig.event_loop.register_with(1, Priority::High, rig.recorder()).unwrap();
            let signal = rig.event_loop.watcher().signal(&high, SIGUSR1, URGENT, |it| it.key);
            // Linux prefers the thread that is named, so it is caught before this returns.
            (signal.unwrap(), || kill_process(gettid(), Signal::USR1).unwrap())
        });
    });
}

#[test]
fn a_high_socket_goes_first_though_it_is_behind_several_batches_of_low_ones() {
    for way in WAYS {
        let rig = Rig::new(1);
        let watch = |priority, keys: std::ops::Range<u64>| -> Vec<_> {
            let handler = rig.event_loop.register_with(1, priority, rig.recorder()).unwrap();
            let watcher = rig.event_loop.watcher();
            let watch = |key| {
                let (socket, peer) = pair();
                (watcher.watch(&handler, socket, Interest::WRITE, key, |it| it.key).unwrap(), peer)
            };
            keys.map(watch).collect()
        };
        let _watches = (watch(Priority::Low, 0..150), watch(Priority::High, 150..151));
        assert_eq!(rig.calls(way), [150], "{way:?}");
    }
}

#[test]
fn a_high_timer_waits_for_one_call_of_a_low_socket_that_is_always_ready() {
    for way in WAYS {
        let (rig, (socket, _peer)) = (Rig::new(40), pair());
        let high = rig.event_loop.register_with(1, Priority::High, rig.recorder()).unwrap();
        let record = rig.recorder();
        let slow = move |key| {
            record(key);
            high.after(SHORT, URGENT, |tick| tick.key).unwrap();
            thread::sleep(SHORT);
        };
        let low = rig.event_loop.register_with(1, Priority::Low, slow).unwrap();
        let watch = rig.event_loop.watcher().watch(&low, socket, Interest::WRITE, 0, |it| it.key);
        let _watch = watch.unwrap();
        assert_eq!(rig.calls(way), [0, URGENT].repeat(20), "{way:?}");
    }
}

/// What brings the call during which an answer comes and its timeout passes.
#[derive(Clone, Copy, Debug)]
enum Cause {
    /// A socket that is ready alone, and so goes straight to its handler.
    LoneEvent,
    Post,
    /// A post with more behind it, so that the pass goes on.
    Backlog,
}

#[test]
fn an_answer_that_came_during_a_long_call_is_heard_before_its_timeout() {
    for way in WAYS {
        for cause in [Cause::LoneEvent, Cause::Post, Cause::Backlog] {
            // With a crowd, the answer is behind more events than the loop takes in one wait.
            for (crowd, delay) in [(0, SHORT), (0, Duration::ZERO), (150, SHORT)] {
                assert_eq!(
                    answer_and_timeout(way, cause, crowd, delay),
                    [ANSWER, TIMEOUT],
                    "{way:?}, {cause:?}, {crowd}, {delay:?}"
                );
            }
        }
    }
}

fn answer_and_timeout(way: Way, cause: Cause, crowd: usize, delay: Duration) -> Vec<u64> {
    let (rig, once) = (Rig::new(2), Interest::READ.once());
    let (event_loop, watcher) = (&rig.event_loop, rig.event_loop.watcher());
    let client = event_loop.register(1, rig.recorder()).unwrap();
    let bystander = event_loop.register(1, |_: u64| {}).unwrap();
    let watch = |handler: &postlude::Address<u64>| {
        let (socket, peer) = pair();
        (watcher.watch(handler, socket, once, ANSWER, |it| it.key).unwrap(), peer)
    };
    let (_watches, peers): (Vec<_>, Vec<_>) =
        std::iter::repeat_n(&bystander, crowd).chain([&client]).map(|it| watch(it)).unzip();

    let is_first = Cell::new(true);
    let slow = move |_: u64| {
        if is_first.take() {
            peers.iter().for_each(send);
            client.after(delay, TIMEOUT, |tick| tick.key).unwrap();
            thread::sleep(2 * SHORT);
        }
    };
    let slow = event_loop.register(4, slow).unwrap();
    let (_trigger, peer) = watch(&slow);
    match cause {
        Cause::LoneEvent => send(&peer),
        Cause::Post => slow.post(0).unwrap(),
        Cause::Backlog => (0..4).for_each(|_| slow.post(0).unwrap()),
    }
    rig.calls(way)
}

#[test]
fn an_answer_that_came_during_a_hold_is_heard_before_its_timeout() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let calls = Rc::new(RefCell::new(Vec::new()));
    let log = calls.clone();
    let client = event_loop.register(1, move |call: Option<Ready>| log.borrow_mut().push(call));
    let client = client.unwrap();
    let hold = client.hold().unwrap();
    // It is writable from the start, so the loop has stopped asking about that.
    let both = Interest::READ | Interest::WRITE;
    let _watch = event_loop.watcher().watch(&client, socket, both, 0, Some).unwrap();
    settle(&event_loop);
    send(&peer);
    client.after(Duration::ZERO, 0, |_| None).unwrap();
    settle(&event_loop);
    hold.resume();
    until(&event_loop, || calls.borrow().contains(&None));
    let calls = calls.take();
    assert!(calls.iter().map_while(|&call| call).any(Ready::is_readable), "{calls:?}");
}

/// The alarm's event comes only once, and the loop sets no later alarm until it has heard of it.
#[test]
fn an_alarm_that_goes_off_during_a_pass_is_set_again_for_the_next_timer() {
    const DELAY: Duration = Duration::from_millis(20);

    for way in WAYS {
        let (rig, (socket, _peer)) = (Rig::new(2), pair());
        let record = rig.recorder();
        let ticks = with_context(move |key: u64, cx| {
            record(key);
            let _ = cx.after(DELAY, key + 1, |tick| tick.key);
        });
        let ticks = rig.event_loop.register(1, ticks).unwrap();
        let watch = rig.event_loop.watcher().watch(&ticks, socket, Interest::READ, 9, |it| it.key);
        let _watch = watch.unwrap();
        ticks.after(DELAY, 0, |tick| tick.key).unwrap();
        rig.event_loop.dispatch().unwrap();
        rig.event_loop.register(1, |()| thread::sleep(2 * DELAY)).unwrap().post(()).unwrap();
        assert_eq!(rig.calls(way), [0, 1], "{way:?}");
    }
}

#[test]
fn a_pass_that_is_not_the_loops_own_leaves_its_descriptor_readable_for_the_rest() {
    let (event_loop, (socket, _peer)) = (new_loop(), pair());
    let high = event_loop.register_with(1, Priority::High, |()| {}).unwrap();
    let _watch = event_loop.watcher().watch(&high, socket, Interest::READ, 0, |_| ()).unwrap();
    let low = event_loop.register_with(2, Priority::Low, |()| {}).unwrap();
    (0..2).for_each(|_| low.post(()).unwrap());
    // It looks for the high socket, and so takes the event that the posts made.
    assert!(event_loop.runner().step());
    assert!(is_readable_within(&event_loop, Timespec::default()));
}
