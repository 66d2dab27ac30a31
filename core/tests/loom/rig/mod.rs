//! A backend for the models, and ways to watch them that add no ordering of their own.
#![allow(unsafe_code)]

#[cfg(feature = "host")]
pub mod device;
#[cfg_attr(feature = "host", path = "heap.rs")]
#[cfg_attr(not(feature = "host"), path = "leaked.rs")]
mod storage;
#[cfg(feature = "host")]
mod workers;

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex};
use loom::thread::JoinHandle;
use postlude_core::*;
pub use storage::{mailbox, pool};
#[cfg(feature = "host")]
pub use workers::Temper;

/// Room for timers and flags.
pub const SOURCES: usize = 2;

/// The clock stands still unless a model moves it, so this never passes.
pub const AGES: Duration = Duration::from_secs(1);

// Loom runs all of a model's threads on one of the OS, so they share these, and it sees no ordering.
thread_local! {
    static WRAPS_CALLS: Cell<bool> = const { Cell::new(true) };
    pub static NOW: Cell<Instant> = const { Cell::new(Instant::ZERO) };
}

/// Runs `body` with up to `preemptions`, unless `LOOM_MAX_PREEMPTIONS` says otherwise. The small
/// build's turns take other locks if the platform wraps their calls, so there it is run both ways.
pub fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let body = Arc::new(body);
    for &wraps_calls in if cfg!(feature = "host") { &[true][..] } else { &[true, false] } {
        let body = body.clone();
        builder.check(move || {
            WRAPS_CALLS.set(wraps_calls);
            NOW.set(Instant::ZERO);
            body();
        });
    }
}

/// Static storage that one execution has to itself.
pub fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A semaphore.
#[derive(Default)]
pub struct Bell {
    rings: Mutex<usize>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.rings.lock().unwrap() += 1;
        self.rung.notify_one();
    }

    pub fn wait(&self) {
        let mut rings = self.rings.lock().unwrap();
        while *rings == 0 {
            rings = self.rung.wait(rings).unwrap();
        }
        *rings -= 1;
    }

    pub fn rings(&self) -> usize {
        *self.rings.lock().unwrap()
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

/// Polls again only when woken, so that a lost wake-up is a deadlock.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let bell = Arc::<Bell>::default();
    let (mut future, waker) = (pin!(future), Waker::from(bell.clone()));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => bell.wait(),
        }
    }
}

/// Lends `future` to `user`, drops it, and spoils its place, so that a later use of that goes wrong.
pub fn use_and_spoil<F, R>(future: F, user: impl FnOnce(Pin<&mut F>) -> R) -> R {
    let place = Box::leak(Box::new(MaybeUninit::new(future)));
    // SAFETY: the place holds the future, which never moves, and is dropped once and not used again.
    unsafe {
        let result = user(Pin::new_unchecked(place.assume_init_mut()));
        place.assume_init_drop();
        place.as_mut_ptr().write_bytes(0xA5, 1);
        result
    }
}

loom::thread_local!(static INSIDE: Cell<bool> = Cell::new(false));

/// The payload of the only panics that are contained. Any other fails the model.
pub struct Planned;

struct Frozen(Arc<Bell>);

impl Platform for Frozen {
    fn now(&self) -> Instant {
        NOW.get()
    }

    fn wake(&self) {
        self.0.ring();
    }

    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        let outer = INSIDE.with(|inside| inside.replace(true));
        let outcome = panic::catch_unwind(AssertUnwindSafe(user_code));
        INSIDE.with(|inside| inside.set(outer));
        match outcome {
            Err(payload) if !payload.is::<Planned>() => panic::resume_unwind(payload),
            outcome => outcome.is_ok(),
        }
    }

    fn wraps_calls(&self) -> bool {
        WRAPS_CALLS.get()
    }

    fn is_inside(&self) -> bool {
        INSIDE.with(Cell::get)
    }
}

fn static_dispatcher(platform: Frozen) -> Runner {
    let runner = keep(Dispatcher::<SOURCES>::new()).runner();
    runner.attach(keep(platform)).unwrap();
    runner
}

/// A dispatcher, and the bell that its runners sleep on.
#[derive(Clone)]
pub struct Rig {
    runner: Runner,
    pub bell: Arc<Bell>,
}

impl Rig {
    pub fn new(runners: usize) -> Self {
        Self::lingering(runners, 0)
    }

    /// For static mailboxes, which would keep a dispatcher on the heap from being freed.
    pub fn for_statics() -> Self {
        let bell = Arc::<Bell>::default();
        Self { runner: static_dispatcher(Frozen(bell.clone())), bell }
    }

    pub fn lingering(runners: usize, linger: u32) -> Self {
        let bell = Arc::<Bell>::default();
        Self { runner: storage::dispatcher(Frozen(bell.clone()), runners, linger), bell }
    }

    pub fn serial<M: Send + 'static>(
        &self,
        capacity: usize,
        handler: impl Handler<M> + Send + 'static,
    ) -> Registration<M> {
        self.serial_at(mailbox(capacity), handler).unwrap()
    }

    pub fn serial_at<M>(
        &self,
        mailbox: Address<M>,
        handler: impl Handler<M> + Send + 'static,
    ) -> Result<Registration<M>, SetupError> {
        storage::register(self, mailbox, handler)
    }

    pub fn concurrent<M: Send + 'static>(
        &self,
        capacity: usize,
        handler: impl ConcurrentHandler<M> + Send + 'static,
    ) -> Registration<M> {
        storage::register_concurrent(self, mailbox(capacity), handler)
    }

    /// It has room for one future.
    pub fn spawner(&self) -> Spawner {
        storage::spawner(self)
    }

    /// How many entries of the table of sources are free.
    pub fn free_entries(&self) -> usize {
        let inbox = self.serial(1, drop);
        let flags: Vec<_> = (0..=SOURCES).flat_map(|_| inbox.flags(0, |raised| raised)).collect();
        flags.iter().filter(|flags| flags.cancel() == Race::Won).count()
    }

    pub fn spawn<R: 'static>(&self, body: impl FnOnce(&Self) -> R + 'static) -> JoinHandle<R> {
        let rig = self.clone();
        loom::thread::spawn(move || body(&rig))
    }

    /// Runs handlers while there is work.
    pub fn run(&self) {
        // With no `contain` around each turn, only the run loop can say who is inside.
        let outer = INSIDE.with(|inside| inside.replace(inside.get() || !WRAPS_CALLS.get()));
        while self.poll() == Status::Busy {}
        INSIDE.with(|inside| inside.set(outer));
    }

    /// Runs handlers, and sleeps between them, until `done` or until shutdown has finished.
    pub fn serve_until(&self, done: impl Fn() -> bool) {
        loop {
            self.run();
            if done() {
                return;
            }
            match self.prepare_to_sleep() {
                Status::Busy => {}
                Status::IdleUntil(alarm) if alarm <= NOW.get() && self.cancel_sleep() => {}
                Status::Idle | Status::IdleUntil(_) => self.bell.wait(),
                Status::Stopped => return,
            }
        }
    }

    pub fn serve(&self) {
        self.serve_until(|| false);
    }

    /// Shuts down, and checks the books.
    pub fn finish(self) -> Figures {
        self.request_shutdown(AGES);
        self.run();
        assert!(self.is_stopped() && !self.timed_out());
        let totals = self.figures();
        assert_eq!(totals.accepted, totals.handled + totals.discarded);
        assert_eq!((totals.depth, totals.reserved), (0, 0));
        totals
    }
}

impl Deref for Rig {
    type Target = Runner;

    fn deref(&self) -> &Runner {
        &self.runner
    }
}

/// What happened, in order. Loom does not see its lock.
#[derive(Clone)]
pub struct Log<T>(Arc<std::sync::Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// A handler that logs its messages.
    pub fn writer(&self) -> impl Fn(T) + Send + Sync + use<T> {
        let entries = self.0.clone();
        move |entry| entries.lock().unwrap().push(entry)
    }

    pub fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

/// Plain memory: loom fails the model unless each write is ordered with every other use.
#[derive(Clone, Default)]
pub struct Plain(Arc<UnsafeCell<u32>>);

// SAFETY: loom runs one thread at a time, and panics before an access that would have raced.
unsafe impl Send for Plain {}
// SAFETY: as for `Send`.
unsafe impl Sync for Plain {}

impl Plain {
    pub fn get(&self) -> u32 {
        // SAFETY: loom has checked the access.
        self.0.with(|value| unsafe { *value })
    }

    pub fn bump(&self) {
        // SAFETY: loom has checked the access.
        self.0.with_mut(|value| unsafe { *value += 1 });
    }

    /// A handler that bumps it for each message.
    pub fn bumper<M>(&self) -> impl Fn(M) + Send + Sync + use<M> {
        let plain = self.clone();
        move |_| plain.bump()
    }
}

/// Bumps when it is dropped.
pub struct Mortal(pub Plain);

impl Mortal {
    /// A use of it, which its destructor must not overlap or precede.
    pub fn touch(&self) {
        assert_eq!(self.0.get(), 0, "it was used after it was dropped");
    }
}

impl Drop for Mortal {
    fn drop(&mut self) {
        self.0.bump();
    }
}
