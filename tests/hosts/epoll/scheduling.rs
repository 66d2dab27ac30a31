//! A lone event takes a shorter way to its handler than a batch does, so both are tried.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use postlude::{Address, Options, Priority, Removal, Status, Task, WaitError, with_context};

use super::*;

/// `count` sockets that are always ready.
fn flood<M>(
    watcher: &postlude::epoll::Watcher,
    handler: &Address<M>,
    count: u64,
    constructor: fn(Ready) -> M,
) -> Vec<(Watch<UnixStream>, UnixStream)> {
    let watch = |key| {
        let (socket, peer) = pair();
        (watcher.watch(handler, socket, Interest::WRITE, key, constructor).unwrap(), peer)
    };
    (0..count).map(watch).collect()
}

#[test]
fn descriptors_timers_and_posts_cannot_starve_each_other() {
    for (sockets, posts) in [(1, false), (1, true), (100, true)] {
        let event_loop = new_loop();
        let listener = Listener::new(&event_loop);
        let _sockets = flood(event_loop.watcher(), &listener.handler, sockets, |ready| ready);
        let ticks = event_loop.register(1, |()| {}).unwrap();
        ticks.every(Duration::from_micros(100), 0, |_| ()).unwrap();
        let echo = event_loop.register(1, with_context(|(), cx| cx.post(()).unwrap())).unwrap();
        if posts {
            echo.post(()).unwrap();
        }
        let mut calls = vec![0; sockets as usize];
        until(&event_loop, || {
            listener.heard.take().iter().for_each(|ready| calls[ready.key as usize] += 1);
            calls.iter().all(|&calls| calls > 10)
                && ticks.figures().handled > 10
                && (!posts || echo.figures().handled > 100)
        });
        event_loop.shutdown(Duration::ZERO);
    }
}

#[test]
fn a_ready_descriptor_waits_for_higher_priorities() {
    let (event_loop, order) = (new_loop(), Rc::new(RefCell::new(Vec::new())));
    let [low, high] = [Priority::Low, Priority::High].map(|priority| {
        let order = order.clone();
        event_loop.register_with(1, priority, move |()| order.borrow_mut().push(priority)).unwrap()
    });
    let _low = flood(event_loop.watcher(), &low, 1, |_| ());
    high.post(()).unwrap();
    event_loop.dispatch().unwrap();
    // Level-triggered, it would go ahead of the low one again at each look.
    let (socket, _peer) = pair();
    let _high =
        event_loop.watcher().watch(&high, socket, Interest::WRITE.once(), 0, |_| ()).unwrap();
    event_loop.dispatch().unwrap();
    assert_eq!(order.take(), [Priority::High, Priority::Low, Priority::High, Priority::Low]);
}

#[test]
fn what_a_descriptors_handler_does_to_itself_takes_effect_after_the_call() {
    for sockets in [1, 2] {
        let (event_loop, calls) = (new_loop(), Rc::new(Cell::new(0)));
        let count = calls.clone();
        let handler = with_context(move |from_socket: bool, cx| {
            count.set(count.get() + 1);
            if from_socket {
                assert!(!cx.scheduler().is_idle());
                cx.post(false).unwrap();
                cx.registration().remove(Removal::Drain(PATIENCE)).unwrap();
            }
        });
        let handler = event_loop.register(1, handler).unwrap();
        let _sockets = flood(event_loop.watcher(), &handler, sockets, |_| true);
        event_loop.wait(handler.removed(), PATIENCE).unwrap();
        assert_eq!((calls.get(), Rc::strong_count(&calls)), (2, 1));
        let report = event_loop.shutdown(PATIENCE);
        assert!(report.is_clean() && (report.totals.accepted, report.totals.handled) == (2, 2));
    }
}

#[test]
fn a_panic_in_a_descriptors_handler_follows_its_policy() {
    let explode = |()| std::panic::resume_unwind(Box::new(()));
    for sockets in [1, 2] {
        let event_loop = new_loop();
        let retired = event_loop.register(1, explode).unwrap();
        let _sockets = flood(event_loop.watcher(), &retired, sockets, |_| ());
        settle(&event_loop);
        assert!(retired.is_removed() && retired.figures().panicked == 1);

        let resumed = event_loop.register_with(1, Options::new().resume_after_panic(), explode);
        let concurrent = event_loop.register_concurrent(1, Options::new(), explode);
        for kept in [resumed.unwrap(), concurrent.unwrap()] {
            let _sockets = flood(event_loop.watcher(), &kept, sockets, |_| ());
            until(&event_loop, || kept.figures().panicked >= 5);
        }
    }
}

#[test]
fn once_another_thread_has_removed_a_slow_handler_no_call_is_running_or_follows() {
    let network = EventLoop::builder().spawn("network").unwrap();
    for sockets in [1, 2].repeat(10) {
        let (removed, (called, calls)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let flag = removed.clone();
        let slow = move |()| {
            called.send(()).unwrap();
            thread::sleep(Duration::from_micros(200));
            assert!(!flag.load(SeqCst));
        };
        let handler = network.register(1, slow).unwrap();
        let _sockets = flood(network.watcher(), &handler, sockets, |_| ());
        calls.recv_timeout(PATIENCE).unwrap();
        handler.remove(Removal::Discard).unwrap();
        network.wait(handler.removed(), PATIENCE).unwrap();
        removed.store(true, SeqCst);
    }
    assert!(network.shutdown(PATIENCE).is_clean());
}

#[test]
fn tasks_from_other_threads_wake_the_named_thread_and_can_be_counted() {
    let network = EventLoop::builder().spawn("network").unwrap();
    let tasks = network.register(8, Task::run).unwrap();
    let (ran, runs) = mpsc::channel();
    let post = || {
        let ran = ran.clone();
        let task = move || ran.send(thread::current().name().map(String::from)).unwrap();
        tasks.post(Task::new(task)).unwrap();
    };
    let hold = tasks.hold().unwrap();
    (0..3).for_each(|_| post());
    assert_eq!(tasks.figures().depth, 3);
    hold.resume();
    for _ in 0..2000 {
        assert_eq!(runs.recv_timeout(PATIENCE).unwrap().as_deref(), Some("network"));
        if tasks.figures().depth == 0 {
            post();
        }
    }
}

#[test]
fn the_eventfd_is_written_only_when_the_loop_sleeps() {
    let event_loop = new_loop();
    // It is never read, so its count is the number of writes.
    let writes = || -> Vec<String> {
        descriptors(&event_loop).iter().flat_map(|fd| fdinfo(fd, "eventfd-count:")).collect()
    };
    let sink = event_loop.register(2, |()| {}).unwrap();
    let address = sink.address();
    let source = event_loop.register(1, move |()| {
        thread::scope(|scope| drop(scope.spawn(|| address.post(()).unwrap())));
    });
    let sockets = flood(event_loop.watcher(), &source.unwrap(), 1, |_| ());
    until(&event_loop, || sink.figures().handled >= 20);
    assert_eq!(writes(), ["0"]);

    drop(sockets);
    settle(&event_loop);
    (0..2).for_each(|_| sink.post(()).unwrap());
    assert_eq!(writes(), ["1"]);
}

#[test]
fn nested_its_descriptor_is_readable_for_posts_timers_and_unfinished_work() {
    let event_loop = new_loop();
    let handler = event_loop.register(200, |()| {}).unwrap();
    let outer_loop = |handled| {
        while handler.figures().handled < handled {
            assert!(is_readable_within(&event_loop, PATIENCE.try_into().unwrap()));
            event_loop.dispatch().unwrap();
        }
    };
    (0..200).for_each(|_| handler.post(()).unwrap());
    outer_loop(200);
    handler.after(Duration::from_millis(2), 0, |_| ()).unwrap();
    outer_loop(201);
    assert_eq!(event_loop.dispatch().unwrap(), Status::Idle);
}

#[test]
fn a_wait_ends_with_a_wake_up_its_limit_or_shutdown() {
    let event_loop = new_loop();
    let (done, answer) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
    let (asleep, go) = mpsc::channel();
    let nudge = event_loop.register(1, move |()| asleep.send(()).unwrap()).unwrap();
    nudge.post(()).unwrap();
    thread::spawn(move || go.recv().map(|()| done.complete(7)));
    let start = event_loop.now();
    assert_eq!(event_loop.wait(answer, PATIENCE), Ok(Ok(7)));
    assert!(event_loop.now() < start + PATIENCE);

    let never = std::future::pending::<()>;
    assert_eq!(event_loop.wait(never(), Duration::from_millis(1)), Err(WaitError::TimedOut));
    event_loop.request_shutdown(PATIENCE);
    assert_eq!(event_loop.wait(never(), PATIENCE), Err(WaitError::Stopped));
}

#[test]
fn a_handler_cannot_block_on_its_loop() {
    let event_loop = Rc::new(new_loop());
    let own = Rc::downgrade(&event_loop);
    let handler = event_loop.register(1, move |()| {
        let own = own.upgrade().unwrap();
        assert_eq!(own.wait_idle(PATIENCE), Err(WaitError::InsideHandler));
        assert_eq!(own.run().unwrap_err().kind(), std::io::ErrorKind::Deadlock);
        // Its socket is still ready, but it is not called within itself.
        own.dispatch().unwrap();
        own.shutdown(PATIENCE);
    });
    let _socket = flood(event_loop.watcher(), &handler.unwrap(), 1, |_| ());
    let report = event_loop.run().unwrap();
    assert!(report.is_clean() && report.totals.handled == 1, "{report}");
}

#[test]
fn a_stuck_handler_is_named_and_its_thread_left_behind() {
    let network = EventLoop::builder().spawn("network").unwrap();
    let ((entered, inside), (_release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let stuck = move |()| _ = (entered.send(()), released.recv());
    let handler = network.register_with(1, "stuck", stuck).unwrap();
    let _socket = flood(network.watcher(), &handler, 1, |_| ());
    inside.recv_timeout(PATIENCE).unwrap();
    assert_eq!(network.shutdown(Duration::from_millis(1)).stuck, ["stuck"]);
}

#[test]
fn a_reservation_or_a_hold_made_in_a_descriptors_handler_counts_at_once() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let (work, hold) = (Rc::new(RefCell::new(None)), Rc::new(RefCell::new(None)));
    let (open_work, own_hold) = (work.clone(), hold.clone());
    let handler = with_context(move |(), cx| match (cx.figures().handled, open_work.take()) {
        (0, _) => *open_work.borrow_mut() = Some(cx.reserve::<()>(0, |_| ()).unwrap()),
        (_, Some(work)) => work.cancel(),
        (_, None) => *own_hold.borrow_mut() = Some(cx.registration().hold().unwrap()),
    });
    let handler = event_loop.register(1, handler).unwrap();
    let _watch = event_loop.watcher().watch(&handler, socket, Interest::READ.edge(), 0, |_| ());
    for (calls, idle) in [(1, false), (2, true), (3, true), (3, true)] {
        send(&peer);
        settle(&event_loop);
        assert_eq!((handler.figures().handled, event_loop.is_idle()), (calls, idle));
    }
    assert!(hold.take().unwrap().is_settled());
    until(&event_loop, || handler.figures().handled == 4);
}

#[test]
fn a_socket_that_is_always_ready_keeps_no_post_timer_or_waiter_from_a_running_loop() {
    let network = EventLoop::builder().spawn("network").unwrap();
    let (heard, events) = mpsc::channel();
    let handler = network.register(1, move |event: Option<u8>| {
        event.into_iter().for_each(|event| heard.send(event).unwrap());
    });
    let handler = handler.unwrap();
    let _socket = flood(network.watcher(), &handler, 1, |_| None);
    for _ in 0..50 {
        handler.post(Some(1)).unwrap();
        assert_eq!(events.recv_timeout(PATIENCE), Ok(1));
        handler.after(Duration::from_micros(100), 0, |_| Some(2)).unwrap();
        assert_eq!(events.recv_timeout(PATIENCE), Ok(2));
        let hold = handler.hold().unwrap();
        network.wait(hold.settled(), PATIENCE).unwrap();
        network.wait_idle(PATIENCE).unwrap();
    }
    assert!(network.shutdown(PATIENCE).is_clean());
}
