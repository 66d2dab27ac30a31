//! What OpenSM counts on in its dispatcher. `.ci/opensm` runs the same tests on OpenSM's own.

#[allow(unsafe_code)]
mod library;

use std::collections::HashMap;
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use library::{Callback, Client, Dispatcher};

const CL_INSUFFICIENT_MEMORY: i32 = 7;
const CL_NOT_FOUND: i32 = 16;
const LIMIT: Duration = Duration::from_secs(60);
/// How many messages may wait before a thread has to, and how many more a callback may post.
const QUEUE: usize = 4096;
const SPARE: usize = 1024;

/// What has happened, in order.
struct Log<T>(Mutex<Vec<T>>, Condvar);

impl<T: Clone> Log<T> {
    fn new() -> &'static Self {
        Box::leak(Box::new(Self(Mutex::default(), Condvar::new())))
    }

    fn add(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
        self.1.notify_all();
    }

    /// All of it, once there are `count` entries.
    fn wait_for(&self, count: usize) -> Vec<T> {
        let entries = self.0.lock().unwrap();
        let (entries, wait) =
            self.1.wait_timeout_while(entries, LIMIT, |it| it.len() < count).unwrap();
        assert!(!wait.timed_out());
        entries.clone()
    }

    fn now(&self) -> Vec<T> {
        self.wait_for(0)
    }
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < LIMIT);
        thread::yield_now();
    }
}

/// Keeps one worker in a call until the result is called.
fn occupy(dispatcher: &Dispatcher) -> impl FnOnce() + Send + use<> {
    let steps = Log::new();
    let blocker = dispatcher.register(100, |_| {
        steps.add(());
        steps.wait_for(2);
    });
    blocker.post(100, 0);
    steps.wait_for(1);
    || steps.add(())
}

/// Waits until whoever is unregistering `id` has got as far as freeing it.
fn wait_until_free(dispatcher: &Dispatcher, id: u32) {
    wait_until(|| dispatcher.try_register(id, Callback::NONE).is_some());
}

#[test]
fn one_worker_keeps_one_order_across_ids_with_each_done_straight_after_its_receiver() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    for id in 0..3 {
        dispatcher.register(id, move |number| log.add((Some(id), number)));
    }
    let (sender, release) = (dispatcher.sender(), occupy(&dispatcher));
    let id_of = |number: usize| (number * number / 7 % 3) as u32;
    (0..500).for_each(|number| sender.post_then(id_of(number), number, |it| log.add((None, it))));
    release();
    dispatcher.shut_down();
    let expected = (0..500).flat_map(|number| [(Some(id_of(number)), number), (None, number)]);
    assert_eq!(log.now(), expected.collect::<Vec<_>>());
}

#[test]
fn with_several_workers_done_is_the_next_call_on_its_receivers_thread() {
    let (dispatcher, log) = (Dispatcher::new(4), Log::new());
    let note = |number| log.add((thread::current().id(), number));
    let receiver = dispatcher.register(1, note);
    (0..2000).for_each(|number| receiver.post_then(1, number, note));
    dispatcher.shut_down();
    let mut by_thread = HashMap::<_, Vec<_>>::new();
    log.now().into_iter().for_each(|(id, number)| by_thread.entry(id).or_default().push(number));
    assert_eq!(log.now().len(), 4000);
    assert!(by_thread.values().flat_map(|calls| calls.chunks(2)).all(|pair| pair[0] == pair[1]));
}

#[test]
fn one_receiver_runs_on_every_worker_and_zero_means_one_a_cpu() {
    for (asked, workers) in [(3, 3), (0, thread::available_parallelism().unwrap().get())] {
        let (dispatcher, log) = (Dispatcher::new(asked), Log::new());
        let together = Barrier::new(workers);
        let receiver = dispatcher.register(1, move |_| log.add(together.wait().is_leader()));
        (0..workers).for_each(|number| receiver.post(1, number));
        log.wait_for(workers);
        dispatcher.shut_down();
    }
}

#[test]
fn an_id_has_one_receiver_at_a_time() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let (sender, done) = (dispatcher.sender(), Callback::new(|_| log.add("done")));
    assert_eq!(sender.try_post(7, 0, done), CL_NOT_FOUND);
    let first = dispatcher.register(7, |_| log.add("first"));
    assert!(dispatcher.try_register(7, Callback::NONE).is_none());
    first.unregister();
    assert_eq!(sender.try_post(7, 0, done), CL_NOT_FOUND);
    dispatcher.register(7, |_| log.add("second"));
    sender.post(7, 0);
    dispatcher.shut_down();
    assert_eq!(log.now(), ["second"]);
}

#[test]
fn unregistering_waits_for_the_ids_messages_and_for_no_others() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let leaving = dispatcher.register(1, |_| log.add("received"));
    // Its message comes later, and cannot end until the unregistering has.
    dispatcher.register(2, |_| drop(log.wait_for(3)));
    let (sender, release) = (dispatcher.sender(), occupy(&dispatcher));
    [1, 1, 2].into_iter().for_each(|id| sender.post(id, 0));
    let unregistering = thread::spawn(move || {
        leaving.unregister();
        log.add("unregistered");
    });
    wait_until_free(&dispatcher, 1);
    release();
    unregistering.join().unwrap();
    dispatcher.shut_down();
    assert_eq!(log.now(), ["received", "received", "unregistered"]);
}

#[test]
fn unregistering_waits_for_done_callbacks_even_of_posts_that_they_make() {
    fn relay(sender: Client, left: usize, log: &'static Log<usize>) {
        sender.post_then(2, left, move |left| {
            log.add(left);
            left.checked_sub(1).into_iter().for_each(|left| relay(sender, left, log));
        });
    }

    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let (sender, release) = (dispatcher.register(1, drop), occupy(&dispatcher));
    dispatcher.register(2, |_| thread::yield_now());
    relay(sender, 99, log);
    let unregistering = thread::spawn(move || {
        sender.unregister();
        log.now().len()
    });
    wait_until_free(&dispatcher, 1);
    release();
    assert_eq!(unregistering.join().unwrap(), 100);
    dispatcher.shut_down();
}

#[test]
fn a_receiver_may_unregister_another_whose_messages_a_second_worker_then_handles() {
    let (dispatcher, log) = (Dispatcher::new(2), Log::new());
    let leaving = dispatcher.register(1, |_| log.add("received"));
    let release = occupy(&dispatcher);
    let remover = dispatcher.register(2, move |_| {
        (0..2).for_each(|number| leaving.post(1, number));
        leaving.unregister();
        log.add("unregistered");
    });
    remover.post(2, 0);
    wait_until_free(&dispatcher, 1);
    release();
    assert_eq!(log.wait_for(3), ["received", "received", "unregistered"]);
    dispatcher.shut_down();
}

#[test]
fn on_one_worker_a_callback_may_unregister_a_client_that_is_owed_nothing() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let idle = dispatcher.register(1, drop);
    let remover = dispatcher.register(2, move |_| idle.unregister());
    let sender = dispatcher.sender();
    sender.post_then(2, 0, move |_| {
        remover.unregister();
        log.add(());
    });
    log.wait_for(1);
    assert_eq!([1, 2].map(|id| sender.try_post(id, 0, Callback::NONE)), [CL_NOT_FOUND; 2]);
    dispatcher.shut_down();
}

#[test]
fn no_post_is_refused_behind_a_full_queue_whether_a_threads_or_a_callbacks() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let (sender, release) = (dispatcher.sender(), occupy(&dispatcher));
    dispatcher.register(1, move |number| match number % 100 {
        0 => (0..10).for_each(|_| sender.post(2, 0)),
        _ => log.add(Some(number)),
    });
    dispatcher.register(2, |_| log.add(None));
    let poster = thread::spawn(move || (0..3 * QUEUE).for_each(|number| sender.post(1, number)));
    wait_until(|| sender.status().0 as usize >= QUEUE);
    release();
    poster.join().unwrap();
    dispatcher.shut_down();
    assert!(log.now().into_iter().flatten().eq((0..3 * QUEUE).filter(|number| number % 100 != 0)));
    assert_eq!(log.now().iter().filter(|it| it.is_none()).count(), (3 * QUEUE).div_ceil(100) * 10);
}

#[test]
fn a_thread_may_post_to_a_full_queue_with_a_mutex_that_the_running_callback_wants() {
    static MUTEX: Mutex<()> = Mutex::new(());
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let receiver = dispatcher.register(1, |_| log.add(MUTEX.lock().is_ok()));
    thread::spawn(move || {
        let _held = MUTEX.lock();
        (0..QUEUE + 2).for_each(|number| receiver.post(1, number));
    });
    log.wait_for(QUEUE + 2);
    dispatcher.shut_down();
}

#[test]
fn a_callback_that_fills_the_spare_slots_too_is_told_so() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let sender = dispatcher.sender();
    dispatcher.register(1, drop);
    dispatcher.register(2, move |_| {
        (0..QUEUE + SPARE).for_each(|number| sender.post(1, number));
        log.add(sender.try_post(1, 0, Callback::NONE));
    });
    sender.post(2, 0);
    dispatcher.shut_down();
    // OpenSM's own queue has no bound.
    let expected = if library::other_library().is_some() { 0 } else { CL_INSUFFICIENT_MEMORY };
    assert_eq!(log.now(), [expected]);
}

#[test]
fn the_status_has_the_depth_and_the_wait_of_the_very_last_message() {
    let (dispatcher, log) = (Dispatcher::new(1), Log::new());
    let (sender, release) = (dispatcher.sender(), occupy(&dispatcher));
    // When each post began and ended, which with the times of the calls bounds its wait.
    let posts = Arc::new(OnceLock::<Vec<(Instant, Instant)>>::new());
    let (posted, last_call_ended) = (posts.clone(), Mutex::new(None::<Instant>));
    dispatcher.register(1, move |number| {
        let (began, ended) = posted.wait()[number];
        let most = began.elapsed();
        let before = *last_call_ended.lock().unwrap();
        let least = before.map_or(Duration::ZERO, |it| it.duration_since(ended));
        let status = sender.status();
        thread::sleep(Duration::from_millis(2));
        *last_call_ended.lock().unwrap() = Some(Instant::now());
        // Last, since OpenSM's own shutdown cancels a thread that sleeps.
        log.add((status, least.as_millis() as u64..=most.as_millis() as u64));
    });
    let post = |number| {
        let began = Instant::now();
        sender.post(1, number);
        (began, Instant::now())
    };
    posts.set((0..50).map(post).collect()).unwrap();
    release();
    for (number, ((depth, wait), bounds)) in (0..).zip(log.wait_for(50)) {
        // OpenSM's clock counts whole microseconds.
        let is_within = (bounds.start().saturating_sub(1)..=bounds.end() + 1).contains(&wait);
        assert!(depth == 49 - number && is_within, "{number}: {depth}, {wait}, {bounds:?}");
    }
    dispatcher.shut_down();
}
