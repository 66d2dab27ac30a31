//! Panics in code that the library calls in the middle of a step of its own.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::task::{self, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use postlude::*;

use crate::PATIENCE;

fn panic_silently() -> ! {
    resume_unwind(Box::new(()))
}

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic_silently();
    }
}

/// A waker that panics when it is woken, or when it is dropped.
struct Fragile(Option<Bomb>);

impl Wake for Fragile {
    fn wake(self: Arc<Self>) {
        if self.0.is_none() {
            panic_silently();
        }
    }
}

#[derive(Default)]
struct Wakes(AtomicUsize);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn poll<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Poll<F::Output> {
    future.poll(&mut task::Context::from_waker(waker))
}

/// Leaves `future` with the only copy of a waker that panics, in its destructor if `on_drop`.
fn wait_fragilely(future: Pin<&mut impl Future>, on_drop: bool) {
    let waker = Waker::from(Arc::new(Fragile(on_drop.then(|| Bomb))));
    assert!(poll(future, &waker).is_pending());
}

/// Drops `value` on a thread that is unwinding, where a second panic would abort.
fn drop_while_unwinding<T>(value: T) {
    let unwind = || {
        let _value = value;
        panic_silently();
    };
    assert!(catch_unwind(AssertUnwindSafe(unwind)).is_err());
}

#[test]
fn a_waiting_posters_waker_that_panics_costs_no_message_and_no_handler() {
    for (capacity, on_drop, is_concurrent) in
        (0..8).map(|bits| (1 + 2 * (bits & 1), bits & 2 != 0, bits & 4 != 0))
    {
        let (sim, (numbers, heard)) = (Sim::new(), mpsc::channel());
        let handler = move |number| numbers.send(number).unwrap();
        let inbox = match is_concurrent {
            true => sim.register_concurrent(capacity, Options::new(), handler).unwrap(),
            false => sim.register(capacity, handler).unwrap(),
        };
        (0..capacity).for_each(|number| inbox.post(number).unwrap());
        let mut room = pin!(inbox.room());
        wait_fragilely(room.as_mut(), on_drop);
        sim.wait_idle(PATIENCE).unwrap();
        sim.wait(room, PATIENCE).unwrap().unwrap().post(capacity);
        assert!(sim.shutdown(PATIENCE).is_clean() && heard.try_iter().eq(0..=capacity));
    }
}

#[test]
fn a_waker_that_panics_costs_no_other_waiter_its_wake_up() {
    let (sim, wakes) = (Sim::new(), Arc::<Wakes>::default());
    let (mut first, mut second) = (pin!(sim.stopped()), pin!(sim.stopped()));
    wait_fragilely(first.as_mut(), false);
    assert!(poll(second.as_mut(), &wakes.clone().into()).is_pending());
    assert!(sim.shutdown(PATIENCE).is_clean());
    assert_eq!(wakes.0.load(SeqCst), 1);
}

#[test]
fn a_waker_that_panics_aborts_no_thread_that_is_unwinding() {
    let replies = pool::<Reply<()>>(1).unwrap();
    let (completion, pending) = replies.vacancy().unwrap().reply();
    let (mut pending, mut room) = (Box::pin(pending), pin!(replies.room()));
    wait_fragilely(pending.as_mut(), false);
    wait_fragilely(room.as_mut(), false);
    drop_while_unwinding(completion);
    assert_eq!(poll(pending.as_mut(), Waker::noop()), Poll::Ready(Err(Failure::Abandoned)));
    drop_while_unwinding(pending);
    let Poll::Ready(vacancy) = poll(room, Waker::noop()) else { panic!("the slot was lost") };

    let (completion, mut pending) = vacancy.reply();
    let mut room = Box::pin(replies.room());
    wait_fragilely(Pin::new(&mut pending), true);
    wait_fragilely(room.as_mut(), true);
    drop_while_unwinding((room, pending, completion));
    assert_eq!(replies.figures().depth, 0);
}

#[test]
fn a_waker_whose_destructor_panics_can_be_replaced() {
    let replies = pool::<Reply<()>>(1).unwrap();
    let (completion, mut pending) = replies.vacancy().unwrap().reply();
    let mut room = pin!(replies.room());
    for on_drop in [true, true] {
        wait_fragilely(Pin::new(&mut pending), on_drop);
        wait_fragilely(room.as_mut(), on_drop);
    }
    completion.complete(());
    assert_eq!(wait(pending, PATIENCE), Ok(Ok(())));
    assert!(wait(room, PATIENCE).is_ok());
}

#[test]
fn a_constructors_panic_is_reported_to_its_receivers_runtime_and_not_to_the_completer() {
    let sim = Sim::new();
    sim.allow_panics();
    let inbox = sim.register(2, |_: u8| {}).unwrap();
    let reserve =
        || inbox.reserve(0, |done| done.result.unwrap_or_else(|why| resume_unwind(Box::new(why))));
    reserve().unwrap().fail(Failure::Code(7));
    drop_while_unwinding(reserve());
    assert_eq!(sim.take_panic().unwrap().downcast_ref(), Some(&Failure::Code(7)));
    let report = sim.shutdown(PATIENCE);
    let Figures { accepted, discarded, panicked, .. } = report.totals;
    assert_eq!((accepted, discarded, panicked, report.leaked), (2, 2, 2, 0));
}

#[test]
fn the_destructor_of_an_outcome_that_nobody_wants_may_panic() {
    let (sim, replies) = (Sim::new(), pool::<Reply<Returned<Bomb>>>(1).unwrap());
    let inbox = sim.register(1, |_: Returned<Bomb>| {}).unwrap();
    let to_mailbox = inbox.lend(Bomb, 0, |back| back).unwrap();
    inbox.remove(Removal::Discard).unwrap();
    sim.run_until_idle();
    let (to_future, _) = replies.vacancy().unwrap().lend(Bomb);
    drop_while_unwinding((to_mailbox, to_future));
    assert_eq!((inbox.figures().discarded, replies.figures().discarded), (1, 1));
}

#[test]
fn a_mailbox_with_no_handler_drops_its_whole_backlog_though_each_destructor_panics() {
    let (inbox, packets) = (mailbox(3).unwrap(), pool(3).unwrap());
    (0..3).for_each(|_| inbox.post(packets.take(Bomb).unwrap()).unwrap());
    drop_while_unwinding(inbox);
    assert_eq!(packets.figures().depth, 0);
}

#[test]
fn a_pool_drops_every_value_that_it_kept_though_each_destructor_panics() {
    let (packets, alive) = (pool(3).unwrap(), Arc::new(()));
    drop([(); 3].map(|()| packets.vacancy().unwrap().reuse(|| (alive.clone(), Some(Bomb)))));
    drop(packets.take((alive.clone(), None)).unwrap());
    drop_while_unwinding(packets);
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn a_long_chain_of_mailboxes_is_freed_on_a_small_stack() {
    struct Link(#[expect(dead_code)] Option<Address<Link>>, #[expect(dead_code)] Arc<()>);

    let alive = Arc::new(());
    let chain = (0..20_000).fold(None, |next, _| {
        let inbox = mailbox(1).unwrap();
        inbox.post(Link(next, alive.clone())).unwrap();
        Some(inbox)
    });
    thread::Builder::new().stack_size(128 << 10).spawn(|| drop(chain)).unwrap().join().unwrap();
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_trace_hook_that_always_panics_costs_nothing() {
    crate::process::alone_within(PATIENCE, || {
        static EVENTS: AtomicUsize = AtomicUsize::new(0);

        trace::set_hook(|_| {
            EVENTS.fetch_add(1, SeqCst);
            panic_silently();
        });
        let (pool, (numbers, heard)) = (ThreadPool::builder().build().unwrap(), mpsc::channel());
        let inbox = pool.register(1, move |number| numbers.send(number).unwrap()).unwrap();
        for number in 0..100 {
            let outcome = inbox.reserve(0, |_: Done<()>| 100).unwrap();
            assert!(inbox.post(number).is_err());
            drop_while_unwinding(outcome);
            assert_eq!(heard.recv_timeout(PATIENCE), Ok(100));
            inbox.post(number).unwrap();
            assert_eq!(heard.recv_timeout(PATIENCE), Ok(number));
        }
        assert!(pool.shutdown(PATIENCE).is_clean());
        assert_eq!(EVENTS.load(SeqCst), 700);
    });
}

/// Each method panics at every other call, and `contain` does so before and after its call in turn.
#[derive(Default)]
struct Unreliable {
    calls: [AtomicUsize; 5],
    nanos: AtomicUsize,
    wakes: AtomicUsize,
}

impl Unreliable {
    fn stumble(&self, method: usize) {
        if self.calls[method].fetch_add(1, SeqCst).is_multiple_of(2) {
            panic_silently();
        }
    }
}

impl Platform for Unreliable {
    fn now(&self) -> Instant {
        self.stumble(0);
        Instant::from_nanos(self.nanos.load(SeqCst) as u64)
    }

    fn resolution_nanos(&self) -> u32 {
        self.stumble(1);
        1
    }

    fn wake(&self) {
        self.stumble(2);
        self.wakes.fetch_add(1, SeqCst);
    }

    fn is_inside(&self) -> bool {
        self.stumble(3);
        true
    }

    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        self.stumble(4);
        user_code();
        panic_silently();
    }
}

#[test]
fn a_platform_that_panics_costs_no_wake_up_message_or_timer() {
    static DISPATCHER: Dispatcher<1> = Dispatcher::new();

    let platform = &*Box::leak(Box::<Unreliable>::default());
    let run = || (0..100).map(|_| DISPATCHER.poll()).find(|&it| it != Status::Busy).unwrap();
    DISPATCHER.attach(platform).unwrap();
    platform.nanos.store(100, SeqCst);
    let countdown = with_context(|left: u8, cx| {
        left.checked_sub(1).into_iter().for_each(|left| cx.post(left).unwrap());
    });
    let inbox = DISPATCHER.register(mailbox(1).unwrap(), countdown).unwrap();
    for posts in 1..=4 {
        assert_eq!(DISPATCHER.prepare_to_sleep(), Status::Idle);
        inbox.post(0).unwrap();
        assert_eq!((platform.wakes.load(SeqCst), run()), (posts, Status::Idle));
    }
    inbox.after(Duration::from_nanos(10), 0, |_| 0).unwrap();
    assert_eq!(run(), Status::IdleUntil(Instant::from_nanos(111)));
    platform.nanos.store(111, SeqCst);
    assert_eq!(run(), Status::Idle);
    inbox.post(4).unwrap();
    DISPATCHER.request_shutdown(PATIENCE);
    assert_eq!(run(), Status::Stopped);
    let Figures { handled, refused, panicked, .. } = DISPATCHER.figures();
    assert_eq!((handled, refused, panicked), (10, 0, 0));
}

#[test]
fn a_clone_that_panics_goes_to_the_publisher_and_costs_no_slot_place_or_count() {
    struct Brittle(Arc<AtomicUsize>);

    impl Clone for Brittle {
        fn clone(&self) -> Self {
            if self.0.fetch_sub(1, SeqCst) == 0 { panic_silently() } else { Self(self.0.clone()) }
        }
    }

    let (topic, inboxes) = (Topic::<Brittle, 3>::new(), [(); 3].map(|()| mailbox(2).unwrap()));
    let subscribe = |index: usize, rule| topic.subscribe(inboxes[index].clone(), rule).unwrap();
    let all = [(0, WhenFull::Refuse), (1, WhenFull::Miss), (2, WhenFull::Refuse)];
    let all = all.map(|(index, rule)| subscribe(index, rule));
    let publish = || topic.publish(Brittle(Arc::new(AtomicUsize::new(1)))).is_ok();
    assert!(catch_unwind(AssertUnwindSafe(publish)).is_err());
    let load = |it: &Address<_>| (it.figures().depth, it.figures().reserved);
    assert_eq!(inboxes.each_ref().map(load), [(1, 0), (0, 0), (0, 0)]);
    assert_eq!(all.map(|it| topic.unsubscribe(it)), [Some(0), Some(1), Some(1)]);
    (0..3).for_each(|index| _ = subscribe(index, WhenFull::Miss));
}

#[test]
fn a_subscribers_constructor_or_a_missed_value_that_panics_costs_the_others_nothing() {
    #[derive(Clone)]
    struct Value(bool);

    let (topic, [fragile, full, last]) =
        (Topic::<Value, 4>::new(), [(); 3].map(|()| mailbox(2).unwrap()));
    for rule in [WhenFull::Miss, WhenFull::Refuse] {
        topic.subscribe(fragile.adapt(|_| panic_silently()), rule).unwrap();
    }
    let _permits = [full.permit(), full.permit()];
    topic.subscribe(full.adapt(|_| Some(Bomb)), WhenFull::Miss).unwrap();
    topic
        .subscribe(last.adapt(|it: Published<Value>| it.value.0.then(|| Bomb)), WhenFull::Miss)
        .unwrap();
    assert_eq!(topic.publish(Value(false)).unwrap().missed, 1);
    let Figures { panicked, reserved, .. } = fragile.figures();
    assert_eq!((panicked, reserved, last.figures().depth), (2, 0, 1));
}

#[test]
fn a_late_answer_that_panics_as_it_is_dropped_harms_nobody() {
    let (sim, joins) = (Sim::new(), pool::<Join<Option<Bomb>, 3>>(1).unwrap());
    let asker = sim.register(2, |_: Done<Option<Bomb>>| {}).unwrap();
    let (late, request) = asker.request(PATIENCE, 0, Done::from).unwrap();
    request.cancel();
    late.complete(Some(Bomb));
    let scatter = joins.vacancy().unwrap().join_first(asker.completion().unwrap());
    [None, Some(Bomb)].into_iter().for_each(|value| scatter.part().unwrap().complete(value));
    drop_while_unwinding((scatter.part(), scatter));
    assert!(sim.shutdown(PATIENCE).is_clean());
    assert_eq!((asker.figures().handled, joins.figures().depth), (2, 0));
}

#[test]
fn a_timeouts_constructor_that_panics_costs_no_slot_entry_or_other_timer() {
    let (sim, (heard, keys)) = (Sim::with_sources(2).unwrap(), mpsc::channel());
    sim.allow_panics();
    let asker = sim.register(2, move |key: u64| heard.send(key).unwrap()).unwrap();
    for _ in 0..2 {
        let _fragile = asker.request::<()>(Duration::ZERO, 0, |_| panic_silently()).unwrap();
        let _sound = asker.request::<()>(Duration::ZERO, 1, |done| done.key).unwrap();
        sim.wait_idle(PATIENCE).unwrap();
    }
    assert!(keys.try_iter().eq([1, 1]) && asker.figures().panicked == 2);
}

#[test]
fn a_future_whose_destructor_panics_still_has_its_outcome_and_frees_its_place() {
    let (sim, replies) = (Sim::new(), pool(1).unwrap());
    sim.allow_panics();
    let spawner = sim.spawner::<256>(1, Options::new()).unwrap();
    for expected in
        [Ok(()), Err(Failure::Panicked), Err(Failure::Cancelled), Err(Failure::ShuttingDown)]
    {
        let (bomb, (completion, outcome)) = (Bomb, replies.vacancy().unwrap().reply());
        let future = std::future::poll_fn(move |_| match (expected, &bomb).0 {
            Ok(()) => Poll::Ready(()),
            Err(Failure::Panicked) => panic_silently(),
            Err(_) => Poll::Pending,
        });
        let spawned = spawner.spawn(future, completion).unwrap();
        sim.run_until_idle();
        match expected {
            Err(Failure::ShuttingDown) => drop(sim.shutdown(Duration::ZERO)),
            _ => _ = (spawned.cancel(), sim.run_until_idle()),
        }
        assert_eq!(wait(outcome, Duration::ZERO), Ok(expected));
    }
}

#[test]
fn a_build_that_panics_leaves_its_mailbox_free() {
    let (sim, inbox) = (Sim::new(), mailbox::<u8>(1).unwrap());
    let build = |me: &Registration<u8>| -> Result<fn(u8), SetupError> {
        me.post(1).unwrap();
        panic_silently()
    };
    assert!(catch_unwind(AssertUnwindSafe(|| sim.try_register_from(&inbox, "", build))).is_err());
    sim.run_until_idle();
    assert_eq!(inbox.figures().discarded, 1);
    sim.register(inbox, drop).unwrap();
}

#[test]
fn a_handler_that_panics_as_it_starts_is_retired_in_that_very_step() {
    let sim = Sim::new();
    sim.allow_panics();
    let handler = with_life(Some, |_: Option<LifeEvent>| panic_silently());
    let inbox = sim.register(1, handler).unwrap();
    assert!(sim.step());
    assert_eq!(inbox.post(None).unwrap_err().reason, Refusal::Panicked);
}
