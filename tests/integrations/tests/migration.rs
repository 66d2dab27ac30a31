//! The rows of docs/migration.md that the OpenSM example and the CUDA tests do not run.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use postlude::epoll::{Caught, Interest, LoopThread, SIGUSR2, Watch};
use postlude::{
    EventLoop, Loan, Race, Refusal, Registration, Removal, Returned, Router, SharedRegion, Task,
    ThreadPool, borrowing, wait, with_context,
};
use rustix::process::{Signal, getpid, kill_process};

use crate::{LIMIT, Outcome};

const TICK: Duration = Duration::from_millis(1);

#[test]
fn a_mailbox_for_each_id_gives_the_data_back_and_drains_one_id() -> Outcome {
    let (pool, router) = (ThreadPool::builder().build()?, Router::<Loan<[u8; 4]>, 8>::new());
    let receiver = pool.register(8, borrowing(|bytes: &mut [u8; 4]| bytes.reverse()))?;
    let route = router.bind(7, receiver.address())?;
    let (tell, told) = mpsc::channel();
    let sender = pool.register(8, move |back: Returned<_>| tell.send(back.payload).unwrap())?;

    let hold = receiver.hold()?;
    router.post(7, sender.loan(*b"abcd")?)?;
    router.unbind(route)?;
    receiver.remove(Removal::Drain(LIMIT))?;
    assert!(!receiver.is_removed());
    drop(hold);
    pool.wait(receiver.removed(), LIMIT)?;
    assert_eq!(&told.recv_timeout(LIMIT)?, b"dcba");
    assert_eq!(router.post(7, sender.loan(*b"late")?).unwrap_err().reason, Refusal::UnknownId);
    Ok(())
}

/// A context on a progress thread, which passes on the key of each event.
struct Context {
    registration: Registration<u64>,
    keys: Receiver<u64>,
    progress: LoopThread,
}

impl Context {
    fn new() -> Self {
        let (progress, (tell, keys)) =
            (EventLoop::builder().spawn("async").unwrap(), mpsc::channel());
        let registration = progress.register(4, move |key| _ = tell.send(key)).unwrap();
        Self { registration, keys, progress }
    }

    /// A socket that is always ready to write, and never to read.
    fn watch(&self, interest: Interest, key: u64) -> (Watch<UnixStream>, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let watch =
            self.progress.watcher().watch(&self.registration, ours, interest, key, |it| it.key);
        (watch.unwrap(), theirs)
    }

    /// What it has heard since this was last called, once no call is under way.
    fn sync(&self) -> Vec<u64> {
        let hold = self.registration.hold().unwrap();
        wait(hold.settled(), LIMIT).unwrap();
        self.keys.try_iter().collect()
    }

    fn next(&self) -> u64 {
        self.keys.recv_timeout(LIMIT).unwrap()
    }
}

#[test]
fn removing_one_of_a_contexts_descriptors_or_timers_leaves_the_others() -> Outcome {
    let context = Context::new();
    let (watch, _peer) = context.watch(Interest::READ, 1);
    watch.set_interest(Interest::WRITE)?;
    assert_eq!(context.next(), 1);
    let timers = [2, 3].map(|key| context.registration.every(TICK, key, |it| it.key).unwrap());
    while context.next() != 2 {}

    let _socket: UnixStream = watch.remove();
    assert_ne!(timers[0].cancel(), Race::TooLate);
    context.sync();
    assert_eq!([(); 5].map(|()| context.next()), [3; 5]);

    let (orphan, _peer) = context.watch(Interest::READ, 4);
    context.registration.remove(Removal::Discard)?;
    wait(context.registration.removed(), LIMIT)?;
    assert!(timers[1].cancel() == Race::TooLate && orphan.set_interest(Interest::WRITE).is_err());
    Ok(())
}

#[test]
fn blocking_waits_for_the_running_call_and_what_was_missed_comes_afterwards() -> Outcome {
    let Context { progress, .. } = Context::new();
    let (barrier, (tell, keys)) = (Arc::new(Barrier::new(2)), mpsc::channel());
    let inside = barrier.clone();
    let context = progress.register(4, move |key: u64| {
        (0..if key == 0 { 2 } else { 0 }).for_each(|_| _ = inside.wait());
        tell.send(key).unwrap();
    })?;
    let context = Context { registration: context, keys, progress };

    context.registration.post(0)?;
    barrier.wait();
    let hold = context.registration.hold()?;
    assert!(!hold.is_settled());
    barrier.wait();
    wait(hold.settled(), LIMIT)?;

    let _watch = context.watch(Interest::WRITE.once(), 1);
    let pipe = context.registration.flags(2, |it| it.key)?;
    assert_eq!([pipe.raise(1)?, pipe.raise(1)?], [0, 1]);
    assert_eq!(context.sync(), [0], "a second hold does not wait for the first");
    drop(hold);
    let mut missed = [context.next(), context.next()];
    missed.sort();
    assert_eq!((missed, context.sync()), ([1, 2], vec![]));
    Ok(())
}

#[test]
fn polling_calls_only_what_is_ready() -> Outcome {
    let (event_loop, (ours, mut theirs)) = (EventLoop::builder().build()?, UnixStream::pair()?);
    let socket = Rc::new(ours);
    let input = socket.clone();
    let context = event_loop.register(1, move |()| (&*input).read_exact(&mut [0]).unwrap())?;
    let _watch = event_loop.watcher().watch(&context, socket, Interest::READ, 0, |_| ())?;
    event_loop.dispatch()?;
    assert_eq!(context.figures().handled, 0);
    theirs.write_all(b"x")?;
    event_loop.dispatch()?;
    assert_eq!(context.figures().handled, 1);
    Ok(())
}

#[test]
fn a_fetch_and_add_shows_in_another_mapping() -> Outcome {
    let ours = SharedRegion::<u64>::create(0x006d_6967_7261_7465, 64)?;
    let theirs = SharedRegion::<u64>::attach(std::process::id(), 0x006d_6967_7261_7465)?;
    assert_eq!((ours.view().fetch_add(8, 5)?, theirs.view().fetch_add(8, 1)?), (0, 5));
    Ok(())
}

#[test]
fn a_descriptor_that_is_deleted_during_a_batch_stays_silent() -> Outcome {
    let (event_loop, watches) = (EventLoop::builder().build()?, Rc::new(RefCell::new(Vec::new())));
    let all = watches.clone();
    let first_deletes_all = event_loop.register(1, move |()| all.borrow_mut().clear())?;
    for _ in 0..8 {
        let (ours, theirs) = UnixStream::pair()?;
        let watch =
            event_loop.watcher().watch(&first_deletes_all, ours, Interest::WRITE, 0, |_| ());
        watches.borrow_mut().push((watch?, theirs));
    }
    (0..3).try_for_each(|_| event_loop.dispatch().map(drop))?;
    assert_eq!(first_deletes_all.figures().handled, 1);
    Ok(())
}

#[test]
fn a_loop_runs_another_threads_closure_which_sets_a_timer_whose_signal_ends_it() -> Outcome {
    let event_loop = EventLoop::builder().build()?;
    let stop = with_context(|_: Caught, cx| cx.scheduler().request_shutdown(LIMIT));
    let stop = event_loop.register(1, stop)?;
    let _signal = event_loop.watcher().signal(&stop, SIGUSR2, 0, |it| it)?;
    let killer = event_loop.register(1, |()| kill_process(getpid(), Signal::USR2).unwrap())?;
    let tasks = event_loop.register(1, Task::run)?.address();

    let killer = killer.address();
    thread::spawn(move || tasks.post(Task::new(move || drop(killer.after(TICK, 0, |_| ())))));
    event_loop.register(1, |()| panic!("no signal came"))?.after(LIMIT, 0, |_| ())?;
    let report = event_loop.run()?;
    assert!(report.is_clean() && report.totals.handled == 3, "{report}");
    Ok(())
}
