//! What the core promises to a backend: when it wakes it, and how long a pass can be.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{self, Wake, Waker};
use std::time::Duration;

use postlude::backend::Settings;
use postlude::*;

#[derive(Default)]
struct Dials {
    nanos: AtomicU64,
    readings: AtomicUsize,
    wakes: AtomicUsize,
}

impl Dials {
    fn take_wakes(&self) -> usize {
        self.wakes.swap(0, SeqCst)
    }
}

impl Wake for Dials {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
    }
}

struct Board(Arc<Dials>);

impl Platform for Board {
    fn now(&self) -> Instant {
        self.0.readings.fetch_add(1, SeqCst);
        Instant::from_nanos(self.0.nanos.load(SeqCst))
    }

    fn wake(&self) {
        self.0.wake_by_ref();
    }
}

/// A runtime that the test polls itself.
struct Manual {
    runtime: Runtime,
    dials: Arc<Dials>,
}

impl Manual {
    fn new(runners: usize) -> Self {
        let (dials, mut settings) = (Arc::<Dials>::default(), Settings::default());
        settings.runners = runners;
        Self { runtime: Runtime::new(Board(dials.clone()), settings).unwrap(), dials }
    }

    fn poll(&self) -> Status {
        self.runtime.runner().poll()
    }

    fn drain(&self) -> Status {
        (0..1000).map(|_| self.poll()).find(|&status| status != Status::Busy).unwrap()
    }

    /// Has every runner go to sleep.
    fn sleep(&self, runners: usize) -> Status {
        let status = self.drain();
        (0..runners).for_each(|_| assert_eq!(self.runtime.prepare_to_sleep(), status));
        self.dials.take_wakes();
        status
    }
}

impl Drop for Manual {
    fn drop(&mut self) {
        self.runtime.request_shutdown(Duration::ZERO);
        self.drain();
    }
}

const fn ns(nanos: u64) -> Duration {
    Duration::from_nanos(nanos)
}

/// Polls a future that is not ready, and returns what counts its wake-ups.
fn watch(future: Pin<&mut impl Future>) -> Arc<Dials> {
    let dials = Arc::<Dials>::default();
    assert!(future.poll(&mut task::Context::from_waker(&Waker::from(dials.clone()))).is_pending());
    dials
}

#[test]
fn only_a_sleeper_is_woken_and_only_once_for_each_ready_mailbox() {
    let rig = Manual::new(3);
    let [first, second] = [(); 2].map(|()| rig.runtime.register(4, |()| {}).unwrap());
    first.post(()).unwrap();
    assert_eq!((rig.dials.take_wakes(), rig.runtime.prepare_to_sleep()), (0, Status::Busy));

    rig.sleep(3);
    first.post(()).unwrap();
    first.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
    second.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
    assert!(rig.runtime.cancel_sleep() && !rig.runtime.cancel_sleep());
}

#[test]
fn a_runner_wakes_nobody_to_share_one_serial_mailbox() {
    let rig = Manual::new(2);
    let runtime = rig.runtime.clone();
    let idle = rig.runtime.register(1, |()| {}).unwrap();
    let busy = rig
        .runtime
        .register(64, move |index| _ = (index == 31).then(|| runtime.prepare_to_sleep()))
        .unwrap();
    (0..33).for_each(|index| busy.post(index).unwrap());
    rig.drain();
    assert_eq!(rig.dials.take_wakes(), 0);
    idle.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
}

#[test]
fn a_lone_runner_that_never_cancels_its_sleeps_is_owed_one_wake_up() {
    let rig = Manual::new(1);
    rig.sleep(5);
    rig.runtime.nudge();
    rig.runtime.nudge();
    assert_eq!((rig.dials.take_wakes(), rig.runtime.has_work()), (1, true));
}

#[test]
fn a_sleeper_is_woken_for_a_nearer_deadline_and_not_for_a_later_one() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    assert_eq!(rig.sleep(1), Status::Idle);
    let timer = inbox.after(ns(50), 0, |_| ()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);

    assert_eq!(rig.sleep(1), Status::IdleUntil(Instant::from_nanos(50)));
    inbox.after(ns(70), 0, |_| ()).unwrap();
    timer.reset(ns(60));
    assert_eq!(rig.dials.take_wakes(), 0);
    timer.reset(ns(40));
    assert_eq!(rig.dials.take_wakes(), 1);
    timer.cancel();
    assert_eq!(rig.drain(), Status::IdleUntil(Instant::from_nanos(70)));
}

#[test]
fn a_drains_deadline_wakes_a_sleeper_and_goes_when_the_drain_does() {
    let rig = Manual::new(1);
    let inboxes = [(); 2].map(|()| rig.runtime.register(1, |_: Done<()>| {}).unwrap());
    let [first, second] = inboxes.each_ref().map(|inbox| inbox.reserve(0, |done| done).unwrap());
    for (inbox, limit) in inboxes.iter().zip([90, 80]) {
        rig.sleep(1);
        inbox.remove(Removal::Drain(ns(limit))).unwrap();
        inbox.remove(Removal::Drain(ns(500))).unwrap();
        assert_eq!(rig.dials.take_wakes(), 1);
    }
    first.cancel();
    assert_eq!(rig.drain(), Status::IdleUntil(Instant::from_nanos(80)));
    second.cancel();
    assert_eq!(rig.drain(), Status::Idle);
}

#[test]
fn a_pass_is_bounded_in_messages_discards_and_timers() {
    let rig = Manual::new(1);
    let inboxes: Vec<_> = (0..100).map(|_| rig.runtime.register(100, |()| {}).unwrap()).collect();
    let progress = |work: &dyn Fn()| {
        let done = || rig.runtime.figures().handled + rig.runtime.figures().discarded;
        work();
        let before = done();
        assert_eq!(rig.poll(), Status::Busy);
        let in_one_pass = done() - before;
        while rig.drain() != Status::Idle {}
        (in_one_pass, done() - before)
    };
    let flood = || (0..100).for_each(|_| inboxes[0].post(()).unwrap());
    assert_eq!(progress(&flood), (32, 100));
    assert_eq!(progress(&|| inboxes.iter().for_each(|inbox| inbox.post(()).unwrap())), (32, 100));
    let timers = || (0..100).for_each(|_| drop(inboxes[1].after(Duration::ZERO, 0, |_| ())));
    assert_eq!(progress(&timers), (32, 100));
    assert_eq!(progress(&|| _ = (flood(), inboxes[0].remove(Removal::Discard))), (32, 100));
}

#[test]
fn a_nudge_lets_a_timer_in_before_the_turn_ends() {
    let rig = Manual::new(1);
    let (dials, (calls, called)) = (rig.dials.clone(), std::sync::mpsc::channel());
    let urgent_calls = calls.clone();
    let urgent = rig
        .runtime
        .register_with(1, Priority::High, move |()| urgent_calls.send(9).unwrap())
        .unwrap();
    let interrupted = with_context(move |number, cx| {
        calls.send(number).unwrap();
        dials.nanos.store(5, SeqCst);
        cx.scheduler().nudge();
    });
    let slow = rig.runtime.register(2, interrupted).unwrap();
    urgent.after(ns(5), 0, |_| ()).unwrap();
    (1..=2).for_each(|number| slow.post(number).unwrap());
    rig.drain();
    assert!(called.try_iter().eq([1, 9, 2]));
}

#[test]
fn a_flood_reads_the_clock_for_few_of_its_messages() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    for _ in 0..6400 {
        inbox.post(()).unwrap();
        rig.drain();
    }
    // A sample takes four readings: the post, the end of its wait, and the two ends of its call.
    assert!((100..=440).contains(&rig.dials.readings.load(SeqCst)));
}

#[test]
fn the_end_of_shutdown_wakes_every_sleeper_and_waiter() {
    let rig = Manual::new(4);
    let inbox = rig.runtime.register(1, |_: Done<()>| {}).unwrap();
    let _withheld = inbox.reserve(0, |done| done).unwrap();
    let (mut stopped, mut idle) = (pin!(rig.runtime.stopped()), pin!(rig.runtime.idle()));
    let waiters = [watch(stopped.as_mut()), watch(idle.as_mut())];
    rig.runtime.request_shutdown(ns(10));
    assert_eq!(rig.sleep(4), Status::IdleUntil(Instant::from_nanos(10)));
    assert_eq!(waiters[0].take_wakes() + waiters[1].take_wakes(), 0);

    rig.dials.nanos.store(10, SeqCst);
    assert_eq!(rig.drain(), Status::Stopped);
    assert_eq!(
        (rig.dials.take_wakes(), waiters[0].take_wakes(), waiters[1].take_wakes()),
        (4, 1, 1)
    );
}

#[test]
fn each_waiter_is_woken_by_what_it_waits_for() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    let woken_by = |future: Pin<&mut dyn Future<Output = ()>>, cause: &mut dyn FnMut()| {
        let waiter = watch(pin!(future));
        cause();
        rig.drain();
        waiter.take_wakes()
    };
    let room = || async { drop(inbox.room().await) };
    let reserve = || inbox.reserve::<()>(0, |_| ()).ok();

    inbox.post(()).unwrap();
    assert_eq!(woken_by(pin!(room()), &mut || {}), 1);
    let mut completion = reserve();
    assert_eq!(woken_by(pin!(room()), &mut || completion.take().unwrap().cancel()), 1);
    completion = reserve();
    assert_eq!(woken_by(pin!(rig.runtime.idle()), &mut || completion.take().unwrap().cancel()), 1);
    completion = reserve();
    assert_eq!(woken_by(pin!(room()), &mut || inbox.remove(Removal::Drain(ns(9))).unwrap()), 1);
    assert_eq!(woken_by(pin!(inbox.removed()), &mut || drop(completion.take())), 1);
}

#[test]
fn a_static_dispatcher_takes_one_platform_and_needs_it_for_timers() {
    static INBOX: Mailbox<(), 1> = Mailbox::new();
    static DISPATCHER: LocalDispatcher<1> = LocalDispatcher::new();
    static CLOCK: fn() -> Instant = || Instant::from_nanos(3);

    let runner = DISPATCHER.claim().unwrap();
    assert_eq!(DISPATCHER.claim().unwrap_err(), SetupError::Occupied);
    let inbox = runner.register(&INBOX, Options::new(), |()| {}).unwrap();
    assert_eq!(inbox.after(ns(1), 0, |_| ()).unwrap_err(), SourceError::NoClock);
    assert_eq!(
        (DISPATCHER.attach(&CLOCK), DISPATCHER.attach(&CLOCK)),
        (Ok(()), Err(SetupError::Occupied))
    );
    inbox.after(ns(1), 0, |_| ()).unwrap();
    assert_eq!(runner.poll(), Status::IdleUntil(Instant::from_nanos(4)));
}
