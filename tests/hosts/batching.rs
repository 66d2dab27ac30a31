//! A runner that keeps a mailbox for turn after turn, as a pool's workers do, starves nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use postlude::backend::Settings;
use postlude::{Address, Instant, Options, Priority, Runtime, Status, Tick};

const BACKLOG: u64 = 1000;

/// A runtime with one long backlog, whose clock counts the calls made for it.
struct Busy {
    runtime: Runtime,
    calls: Arc<AtomicU64>,
    /// The fortieth call posts here.
    rival: Arc<OnceLock<Address<()>>>,
}

impl Busy {
    fn new(concurrent: bool) -> Self {
        let (calls, rival) = (Arc::<AtomicU64>::default(), Arc::<OnceLock<Address<()>>>::default());
        let mut settings = Settings::default();
        settings.linger = 1;
        let clock = calls.clone();
        let clock = move || Instant::from_nanos(clock.load(Relaxed));
        let runtime: Runtime = Runtime::new(clock, settings).unwrap();

        let (counter, target) = (calls.clone(), rival.clone());
        let handler = move |()| {
            if counter.fetch_add(1, Relaxed) + 1 == 40 {
                target.get().into_iter().for_each(|rival| rival.post(()).unwrap());
            }
        };
        let inbox = match concurrent {
            true => runtime.register_concurrent(BACKLOG as usize, Options::new(), handler),
            false => runtime.register(BACKLOG as usize, handler),
        };
        let inbox = inbox.unwrap();
        (0..BACKLOG).for_each(|_| inbox.post(()).unwrap());
        Self { runtime, calls, rival }
    }

    /// How many calls came before that of another handler, which `arrange` gives one message.
    fn calls_before<M: Send + 'static, R>(
        &self,
        priority: Priority,
        arrange: impl FnOnce(Address<M>) -> R,
    ) -> u64 {
        let (seen, calls) = (Arc::new(Mutex::new(None)), self.calls.clone());
        let note = seen.clone();
        let handler = move |_: M| *note.lock().unwrap() = Some(calls.load(Relaxed));
        let _kept = arrange(self.runtime.register_with(1, priority, handler).unwrap().address());
        while self.runtime.runner().poll() == Status::Busy {}
        seen.lock().unwrap().unwrap()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.runtime.request_shutdown(Duration::ZERO);
        while self.runtime.runner().poll() == Status::Busy {}
    }
}

#[test]
fn a_pass_ends_after_sixteen_turns_and_a_step_after_one_call() {
    for busy in [false, true].map(Busy::new) {
        assert_eq!(busy.runtime.runner().poll(), Status::Busy);
        assert_eq!(busy.runtime.figures().handled, 16 * 32);
        assert!(busy.runtime.runner().step());
        assert_eq!(busy.calls.load(Relaxed), 16 * 32 + 1);
    }
}

#[test]
fn a_rival_waits_no_longer_than_it_would_for_separate_turns() {
    for (concurrent, priority, expected) in [
        (false, Priority::High, 40),
        (false, Priority::Normal, 64),
        (true, Priority::High, 40),
        // The token went back to the queue before the batch ran, and so ahead of the rival.
        (true, Priority::Normal, 96),
    ] {
        let busy = Busy::new(concurrent);
        let calls = busy.calls_before(priority, |rival| busy.rival.set(rival));
        assert_eq!(calls, expected, "{priority:?}, concurrent: {concurrent}");
    }
}

#[test]
fn a_high_timer_waits_for_the_call_in_which_it_falls_due() {
    for busy in [false, true].map(Busy::new) {
        let arm = |rival: Address<Tick>| rival.after(Duration::from_nanos(40), 0, |tick| tick);
        assert_eq!(busy.calls_before(Priority::High, arm), 40);
    }
}

#[test]
fn among_short_hops_a_timer_is_noticed_as_its_turn_ends_and_a_time_limit_within_seven_calls() {
    /// How many calls of two handlers that post to each other come after `due`, and before its own.
    fn lateness<R>(due: u64, arm: impl FnOnce(&Address<()>, Duration) -> R) -> u64 {
        let calls = Arc::<AtomicU64>::default();
        let clock = calls.clone();
        let clock = move || Instant::from_nanos(clock.load(Relaxed));
        let runtime: Runtime = Runtime::new(clock, Settings::default()).unwrap();
        let pair = [(); 2].map(|()| postlude::mailbox::<()>(1).unwrap());
        for (own, other) in [(0, 1), (1, 0)] {
            let (calls, other) = (calls.clone(), pair[other].clone());
            let hop = move |()| _ = (calls.fetch_add(1, Relaxed) < BACKLOG).then(|| other.post(()));
            runtime.register(&pair[own], hop).unwrap();
        }
        let (note, seen) = std::sync::mpsc::channel();
        let timed = runtime.register(1, move |()| note.send(calls.load(Relaxed)).unwrap()).unwrap();
        let _kept = arm(&timed, Duration::from_nanos(due));
        pair[0].post(()).unwrap();
        while runtime.runner().poll() == Status::Busy {}
        runtime.request_shutdown(Duration::ZERO);
        while runtime.runner().poll() == Status::Busy {}
        seen.recv().unwrap() - due
    }

    // It is queued behind the next hop.
    for due in 40..56 {
        assert_eq!(lateness(due, |it, delay| it.after(delay, 0, drop).unwrap()), 1);
        assert!(lateness(due, |it, limit| it.request::<()>(limit, 0, drop).unwrap()) <= 1 + 7);
    }
}
