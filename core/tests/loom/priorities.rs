//! Priorities across shards: once an urgent post has returned, no worker goes on to a lesser call.

use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::{Acquire, Release};
use postlude_core::*;

use crate::rig::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Urgent,
    Lesser { saw_posts: bool },
}

/// The calls that have begun, and whether every urgent message has been posted.
struct Record {
    calls: Log<Call>,
    posted: AtomicBool,
}

impl Record {
    fn new() -> Arc<Self> {
        Arc::new(Self { calls: Log::new(), posted: AtomicBool::new(false) })
    }

    fn urgent(&self, rig: &Rig, then: impl Fn() + Send + 'static) -> Registration<()> {
        let log = self.calls.writer();
        rig.ranked(Priority::High, 1, move |()| {
            log(Call::Urgent);
            then();
        })
    }

    /// Its messages say whether to record the call.
    fn lesser(self: &Arc<Self>, rig: &Rig) -> Registration<bool> {
        let (record, log) = (self.clone(), self.calls.writer());
        rig.ranked(Priority::Low, 2, move |is_recorded| {
            if is_recorded {
                log(Call::Lesser { saw_posts: record.posted.load(Acquire) });
            }
        })
    }

    /// The first lesser call to see the posts may have been picked before them. No later one was.
    fn check(&self, urgent: usize) {
        let calls = self.calls.entries();
        let after = calls.iter().skip_while(|&&call| call != Call::Lesser { saw_posts: true });
        assert!(after.skip(1).is_sorted_by_key(|&call| call != Call::Urgent), "{calls:?}");
        assert_eq!(calls.iter().filter(|&&call| call == Call::Urgent).count(), urgent);
    }
}

#[test]
fn urgent_posts_to_another_shard_come_before_a_workers_own_backlog() {
    // The next lesser message is in the same turn, or in another mailbox's.
    for next in [0, 1] {
        model(3, move || {
            let ((rig, [_absent, mut worker]), record) =
                (Rig::with_workers(Temper::Eager), Record::new());
            // The second races the striking off of the lane that the first was in.
            let urgent = [(); 2].map(|()| record.urgent(&rig, || {}));
            let lesser = [(); 2].map(|()| record.lesser(&rig));
            // A mailbox's first posts are sampled, which keeps them from the short way.
            for index in [0, 0, 0, 1] {
                lesser[index].post(false).unwrap();
                rig.warm_up(&mut worker);
            }
            [0, next].into_iter().for_each(|index| lesser[index].post(true).unwrap());
            let theirs = record.clone();
            let poster = rig.spawn(move |_| {
                urgent.iter().for_each(|inbox| inbox.post(()).unwrap());
                theirs.posted.store(true, Release);
            });
            worker.work(|_| true);
            poster.join().unwrap();
            rig.finish();
            record.check(2);
        });
    }
}

#[test]
fn a_priority_stays_in_force_while_any_shard_has_a_token_of_it() {
    model(3, || {
        let ((rig, [_absent, mut worker]), record) =
            (Rig::with_workers(Temper::Eager), Record::new());
        let lesser = record.lesser(&rig);
        let [own, others] = [(); 2].map(|()| record.urgent(&rig, || {}));
        lesser.post(false).unwrap();
        own.post(()).unwrap();
        rig.warm_up(&mut worker);
        others.post(()).unwrap();
        (0..2).for_each(|_| lesser.post(true).unwrap());
        let theirs = record.clone();
        let poster = rig.spawn(move |_| {
            own.post(()).unwrap();
            theirs.posted.store(true, Release);
        });
        worker.work(|_| true);
        poster.join().unwrap();
        rig.finish();
        record.check(3);
    });
}

#[test]
fn a_blocked_handlers_urgent_post_comes_before_another_workers_backlog() {
    model(1, || {
        let ((rig, mut workers), record) = (Rig::with_workers(Temper::Eager), Record::new());
        let called = Arc::<Bell>::default();
        let (bell, theirs) = (called.clone(), record.clone());
        let (urgent, lesser) = (record.urgent(&rig, move || bell.ring()), record.lesser(&rig));
        let blocker = rig.ranked(Priority::Low, 1, move |()| {
            urgent.post(()).unwrap();
            theirs.posted.store(true, Release);
            called.wait();
        });
        lesser.post(false).unwrap();
        rig.warm_up(&mut workers[1]);
        (0..2).for_each(|_| lesser.post(true).unwrap());
        blocker.post(()).unwrap();
        let theirs = record.clone();
        rig.on_both(workers, move |rig, worker| {
            rig.work_until(worker, || theirs.calls.entries().contains(&Call::Urgent));
        });
        rig.finish();
        record.check(1);
    });
}
