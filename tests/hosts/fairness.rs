//! Threads that block for room, beside a thread or a handler that takes every slot that it can.
//!
//! Each call lasts until the rival has been refused and the blocked threads are all asleep again,
//! so their share does not depend on how fast or how busy the machine is.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::{fs, thread};

use postlude::*;
use rustix::thread::gettid;

use crate::PATIENCE;

const THREADS: usize = 8;
const EACH: usize = 20;
const CAPACITY: usize = 4;

/// What the threads run out of.
#[derive(Clone, Copy)]
enum Scarce {
    MailboxSlots,
    PoolSlots,
}

/// Who never waits.
#[derive(Clone, Copy, PartialEq)]
enum Rival {
    Thread,
    Handler,
}

struct Message {
    waited: bool,
    slot: Owned<()>,
}

struct Contest {
    inbox: Address<Message>,
    slots: PoolHandle<()>,
    /// The id of each blocking thread, or zero until it has started.
    threads: [AtomicI32; THREADS],
    /// Messages handled, from the blocking threads and from the rival.
    waited: AtomicUsize,
    grabbed: AtomicUsize,
    rival_refused: AtomicBool,
    failed: AtomicBool,
}

impl Contest {
    fn is_over(&self) -> bool {
        self.waited.load(SeqCst) == THREADS * EACH || self.failed.load(SeqCst)
    }

    fn grab(&self) -> bool {
        let post = |slot| self.inbox.post(Message { waited: false, slot }).is_ok();
        let grabbed = !self.is_over() && self.slots.take(()).is_ok_and(post);
        self.rival_refused.fetch_or(!grabbed, SeqCst);
        grabbed
    }

    fn block(&self, id: &AtomicI32) {
        id.store(gettid().as_raw_nonzero().get(), SeqCst);
        let post = |slot| self.inbox.post_timeout(Message { waited: true, slot }, PATIENCE).is_ok();
        let posted = (0..EACH).all(|_| self.slots.take_timeout((), PATIENCE).is_ok_and(post));
        self.failed.fetch_or(!posted, SeqCst);
    }

    fn handle(&self, Message { waited, slot }: Message, rival: Rival) {
        if !self.is_over() {
            if waited { &self.waited } else { &self.grabbed }.fetch_add(1, SeqCst);
        }
        drop(slot);
        self.rival_refused.store(false, SeqCst);
        while rival == Rival::Handler && self.grab() {}
        while !(self.is_over() || self.has_settled()) {
            thread::yield_now();
        }
    }

    fn has_settled(&self) -> bool {
        self.rival_refused.load(SeqCst)
            && self.threads.iter().all(|id| sleeps_or_has_ended(id.load(SeqCst)))
    }
}

fn sleeps_or_has_ended(thread: i32) -> bool {
    let stat = fs::read_to_string(format!("/proc/self/task/{thread}/stat"));
    thread != 0 && stat.ok().is_none_or(|stat| stat.contains(") S "))
}

fn compete(runtime: &Runtime, scarce: Scarce, rival: Rival) {
    let (messages, slots) = match scarce {
        Scarce::MailboxSlots => (CAPACITY, 100),
        Scarce::PoolSlots => (100, CAPACITY),
    };
    let contest = Arc::new(Contest {
        inbox: mailbox(messages).unwrap(),
        slots: pool(slots).unwrap(),
        threads: Default::default(),
        waited: AtomicUsize::new(0),
        grabbed: AtomicUsize::new(0),
        rival_refused: AtomicBool::new(false),
        failed: AtomicBool::new(false),
    });
    while contest.grab() {}
    let shared = contest.clone();
    runtime.register(contest.inbox.clone(), move |message| shared.handle(message, rival)).unwrap();
    thread::scope(|scope| {
        for id in &contest.threads {
            scope.spawn(|| contest.block(id));
        }
        while rival == Rival::Thread && !contest.is_over() {
            if !contest.grab() {
                thread::yield_now();
            }
        }
    });
    runtime.wait_idle(PATIENCE).unwrap();
    let (waited, grabbed) = (contest.waited.load(SeqCst), contest.grabbed.load(SeqCst));
    assert_eq!(waited, THREADS * EACH, "a wait timed out");
    assert!(3 * waited >= waited + grabbed, "{waited} slots against {grabbed}");
}

fn on_threads_and_on_the_event_loop(scarce: Scarce, rival: Rival) {
    compete(&ThreadPool::builder().workers(1).build().unwrap(), scarce, rival);
    compete(&EventLoop::builder().spawn("contest").unwrap(), scarce, rival);
}

#[test]
fn blocked_posters_get_their_share_beside_a_thread_that_never_waits() {
    on_threads_and_on_the_event_loop(Scarce::MailboxSlots, Rival::Thread);
}

#[test]
fn blocked_posters_get_their_share_beside_a_handler_that_refills_its_mailbox() {
    on_threads_and_on_the_event_loop(Scarce::MailboxSlots, Rival::Handler);
}

#[test]
fn blocked_takers_get_their_share_beside_a_thread_that_never_waits() {
    on_threads_and_on_the_event_loop(Scarce::PoolSlots, Rival::Thread);
}

#[test]
fn blocked_takers_get_their_share_beside_a_handler_that_takes_each_slot_back() {
    on_threads_and_on_the_event_loop(Scarce::PoolSlots, Rival::Handler);
}
