//! An engine for the models of streams. Its atomics are relaxed, so all ordering is the queue's.

use std::convert::Infallible;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use loom::sync::atomic::{AtomicBool, AtomicU64};
use loom::thread::JoinHandle;
use postlude_core::backend::{Engine, Progress, Queue, Slot, Work};
use postlude_core::stream::*;
use postlude_core::*;

use super::{Plain, keep};

/// Two packets, whose bytes are each a [`Plain`]. The pool is static, since loom would take one
/// that a quarantined packet keeps alive for a leak.
pub fn packets() -> Packets {
    let buffers = std::iter::repeat_with(|| {
        let address = ptr::from_ref(keep(Plain::default())).expose_provenance();
        // SAFETY: it has no bytes, and nothing to release.
        unsafe { Buffer::from_raw(address, 0, Location::Host, ptr::null(), |_| ()) }
    });
    Packets::new(keep(Pool::<Buffer, 2>::new()).handle(), buffers).unwrap()
}

/// What stands in for the bytes of one of [`packets`].
pub fn bytes(span: Span) -> &'static Plain {
    // SAFETY: the models' only spans are those of `packets`, each at a leaked `Plain`.
    unsafe { &*span.as_ptr().cast() }
}

/// It copies in `check`. A copy adds one more than it reads, so a result tells its history.
#[derive(Clone)]
pub struct Device(Arc<State>);

struct State {
    queue: Queue<Device>,
    advances_in_wake: bool,
    is_stalled: AtomicBool,
    is_woken: AtomicBool,
    submitted: AtomicU64,
    /// Loom fails the model if two calls of `submit` overlap, or two of `check`.
    submits: Plain,
    checks: Plain,
    /// One more than the last ticket that it has finished.
    finished: Plain,
}

impl Device {
    pub fn new(depth: usize) -> Self {
        Self::with(depth, false)
    }

    /// With `advances_in_wake` it needs no driver.
    pub fn with(depth: usize, advances_in_wake: bool) -> Self {
        Self(Arc::new(State {
            queue: Queue::new((0..depth).map(|_| Slot::EMPTY).collect()),
            advances_in_wake,
            is_stalled: AtomicBool::new(false),
            is_woken: AtomicBool::new(false),
            submitted: AtomicU64::new(0),
            submits: Plain::default(),
            checks: Plain::default(),
            finished: Plain::default(),
        }))
    }

    pub fn spawn<R: 'static>(&self, body: impl FnOnce(&Self) -> R + 'static) -> JoinHandle<R> {
        let stream = self.clone();
        loom::thread::spawn(move || body(&stream))
    }

    /// Answers the wake-ups so far and does no more, so that a lost one leaves work behind.
    pub fn drive(&self) {
        while self.take_wake_up() {
            self.advance();
        }
    }

    /// Whether it has been woken since this was last asked.
    pub fn take_wake_up(&self) -> bool {
        self.0.is_woken.swap(false, Relaxed)
    }

    /// What a driver owes for one wake-up.
    pub fn advance(&self) {
        while Queue::advance(self) == Progress::Advanced {}
    }

    /// No operation finishes until `resume`.
    pub fn stall(&self) {
        self.0.is_stalled.store(true, Relaxed);
    }

    /// Ends a stall, and advances as an interrupt would.
    pub fn resume(&self) {
        self.0.is_stalled.store(false, Relaxed);
        self.advance();
    }

    /// How many operations have reached `submit`.
    pub fn submitted(&self) -> u64 {
        self.0.submitted.load(Relaxed)
    }
}

// SAFETY: clones share one queue, and only `check` touches spans: those that it is given.
unsafe impl Engine for Device {
    type Kernel = Infallible;
    type Slots = Box<[Slot<Self>]>;

    fn queue(&self) -> &Queue<Self> {
        &self.0.queue
    }

    fn location(&self) -> Location {
        Location::Host
    }

    fn can_copy(&self, _: Location, _: Location) -> bool {
        true
    }

    fn prepare(
        &self,
        kernel: &Infallible,
        _: &[usize],
    ) -> Result<(Infallible, usize), StreamError> {
        match *kernel {}
    }

    unsafe fn submit(&self, ticket: u64, _: &Work<Self>) -> Result<(), StreamError> {
        self.0.submits.bump();
        assert_eq!(ticket, self.0.submitted.fetch_add(1, Relaxed), "a ticket is out of turn");
        Ok(())
    }

    unsafe fn check(&self, ticket: u64, work: &Work<Self>) -> Poll<Result<(), Failure>> {
        self.0.checks.bump();
        // It never sees a wait, so it may skip a ticket.
        let finished = u64::from(self.0.finished.get());
        assert!(ticket >= finished, "an operation was checked after it had finished");
        if self.0.is_stalled.load(Relaxed) {
            return Poll::Pending;
        }
        (finished..=ticket).for_each(|_| self.0.finished.bump());
        if let Work::Copy { from, to } = *work {
            (0..=bytes(from).get()).for_each(|_| bytes(to).bump());
        }
        Poll::Ready(Ok(()))
    }

    fn wake(&self) {
        if self.0.advances_in_wake {
            self.advance();
        } else {
            self.0.is_woken.swap(true, Relaxed);
        }
    }
}

// SAFETY: its work starts in `check`, and its packets have no bytes.
unsafe impl HostStream for Device {}
