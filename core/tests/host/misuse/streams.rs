//! A panic in the middle of a stream's work, and chains of streams that are very long.
//!
//! With `std` the queue catches a panic. Without it the panic goes on to the caller, and the books
//! must be just as right.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;

use postlude_core::Failure;
use postlude_core::backend::{Engine, Progress, Queue, Slot, Work};
use postlude_core::stream::{Buffer, Input, Location, Packets, Stream, StreamError};

use super::{panic_silently, panics};
use crate::system::pool;

const CATCHES: bool = cfg!(feature = "std");
/// No frame is small enough for this many to fit in the small stack.
const LONG: usize = 10_000;

/// A stream that can be told to panic once, in one of its methods.
struct Startled(Arc<Inner>);

struct Inner {
    queue: Queue<Startled>,
    panics_in: Mutex<&'static str>,
    wakes: AtomicU32,
    /// It advances itself as it is woken.
    eager: AtomicBool,
}

/// A kernel whose destructor panics, if it holds `true`.
struct Kernel(bool);

impl Drop for Kernel {
    fn drop(&mut self) {
        self.0.then(panic_silently);
    }
}

impl Inner {
    fn enter(&self, method: &str) {
        let mut planted = self.panics_in.lock().unwrap();
        if *planted == method {
            *planted = "";
            drop(planted);
            panic_silently();
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.enter("drop");
    }
}

impl Startled {
    fn new() -> Self {
        let (queue, panics_in) = (Queue::new([Slot::EMPTY; 4]), Mutex::new(""));
        Self(Arc::new(Inner { queue, panics_in, wakes: 0.into(), eager: false.into() }))
    }

    fn panic_in(&self, method: &'static str) {
        *self.0.panics_in.lock().unwrap() = method;
    }

    fn drain(&self) {
        while panics(|| while Queue::advance(self) == Progress::Advanced {}) {}
    }

    fn behind(ahead: &Self) -> Self {
        let stream = Self::new();
        stream.wait_for(ahead).unwrap();
        stream
    }
}

impl Clone for Startled {
    fn clone(&self) -> Self {
        self.0.enter("clone");
        Self(self.0.clone())
    }
}

// SAFETY: clones share one queue, and it touches no span.
#[allow(unsafe_code)]
unsafe impl Engine for Startled {
    type Kernel = Kernel;
    type Slots = [Slot<Self>; 4];

    fn queue(&self) -> &Queue<Self> {
        self.0.enter("queue");
        &self.0.queue
    }

    fn location(&self) -> Location {
        self.0.enter("location");
        Location::Host
    }

    fn can_copy(&self, _: Location, _: Location) -> bool {
        self.0.enter("can_copy");
        true
    }

    fn prepare(&self, _: &Kernel, _: &[usize]) -> Result<(Kernel, usize), StreamError> {
        self.0.enter("prepare");
        Ok((Kernel(*self.0.panics_in.lock().unwrap() == "kernel"), 0))
    }

    unsafe fn submit(&self, _: u64, _: &Work<Self>) -> Result<(), StreamError> {
        self.0.enter("submit");
        Ok(())
    }

    unsafe fn check(&self, _: u64, _: &Work<Self>) -> Poll<Result<(), Failure>> {
        self.0.enter("check");
        Poll::Ready(Ok(()))
    }

    fn wake(&self) {
        self.0.enter("wake");
        self.0.wakes.fetch_add(1, Relaxed);
        if self.0.eager.load(Relaxed) {
            self.drain();
        }
    }

    fn can_fill(&self) -> bool {
        self.0.enter("can_fill");
        true
    }

    fn before_submit(&self) -> Result<impl Sized, StreamError> {
        self.0.enter("before_submit");
        Ok(Kernel(*self.0.panics_in.lock().unwrap() == "guard"))
    }
}

fn packets() -> Packets {
    Packets::new(pool::<_, 4>(), [(); 4].map(|()| Buffer::from_static(&mut []))).unwrap()
}

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(128 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_panic_while_work_is_queued_does_not_free_the_packet_that_it_writes() {
    let (stream, packets) = (Startled::new(), packets());
    let (from, to) = (packets.take().unwrap().share(), packets.take().unwrap());
    stream.panic_in("wake");
    assert_eq!(panics(|| drop(stream.copy(&from, to))), !CATCHES);
    assert_eq!((packets.figures().depth, stream.0.wakes.load(Relaxed)), (2, CATCHES.into()));
    assert_eq!(Queue::advance(&stream), Progress::Advanced);
    assert_eq!(packets.figures().depth, 1);
}

#[test]
fn a_panic_in_submit_or_check_faults_the_stream_and_quarantines_its_packets() {
    for method in ["submit", "check"] {
        let (stream, packets) = (Startled::new(), packets());
        let from = packets.take().unwrap().share();
        let mut input = stream.copy(&from, packets.take().unwrap()).unwrap();
        stream.drain();
        stream.panic_in(method);
        let inputs = [Input::from(&from), Input::from(&mut input)];
        panics(|| drop(stream.launch(&Kernel(false), inputs, packets.take().unwrap())));
        stream.drain();
        drop((from, input));
        let figures = stream.figures();
        assert_eq!((figures.fault, figures.failed), (Some(Failure::Panicked), 1), "{method}");
        assert_eq!((figures.pending, figures.quarantined, packets.figures().depth), (0, 3, 3));
        assert!(stream.0.wakes.load(Relaxed) >= 2);
    }
}

#[test]
fn a_panic_as_an_engines_guard_is_dropped_leaves_the_work_queued_and_the_stream_woken() {
    let (stream, packets) = (Startled::new(), packets());
    stream.panic_in("guard");
    assert_eq!(panics(|| drop(stream.fill(packets.take().unwrap(), 0..0, 0))), !CATCHES);
    assert_eq!((packets.figures().depth, stream.0.wakes.load(Relaxed)), (1, 1));
    stream.drain();
    assert_eq!((packets.figures().depth, stream.figures().fault), (0, None));
}

#[test]
fn a_driver_that_aborts_its_stream_as_it_is_asked_keeps_the_awaited_one_and_is_woken() {
    for then_panics in [false, true] {
        let stream = Startled::behind(&Startled::new());
        let is_wanted = |awaited: Option<&Startled>| {
            Queue::abort(&stream, Failure::Cancelled);
            assert_eq!(Arc::strong_count(&awaited.unwrap().0), 1);
            stream.0.wakes.store(0, Relaxed);
            then_panics.then(panic_silently).is_none()
        };
        assert_eq!(panics(|| assert!(Queue::wake_on_progress(&stream, is_wanted))), then_panics);
        assert_eq!((stream.0.wakes.load(Relaxed), stream.figures().pending), (1, 1));
        stream.drain();
        assert_eq!((stream.figures().pending, stream.figures().failed), (0, 1));
    }
}

#[test]
fn one_waiters_panic_loses_no_others_wake_up() {
    let ahead = Startled::new();
    let waiters = [(); 3].map(|()| Startled::behind(&ahead));
    waiters.iter().for_each(Startled::drain);
    waiters.iter().for_each(|waiter| waiter.0.wakes.store(0, Relaxed));
    waiters[1].panic_in("wake");
    ahead.drain();
    assert_eq!(waiters.map(|waiter| waiter.0.wakes.load(Relaxed)), [1, CATCHES.into(), 1]);
}

#[test]
fn a_panic_in_clone_leaves_a_waiting_stream_able_to_finish() {
    let ahead = Startled::new();
    let behind = Startled::behind(&ahead);
    behind.panic_in("clone");
    [&behind, &ahead, &behind].into_iter().for_each(Startled::drain);
    let fault = (!CATCHES).then_some(Failure::Panicked);
    assert_eq!((behind.figures().pending, behind.figures().fault), (0, fault));
}

/// Each method panics in turn, beneath a destructor of a thread that is unwinding already.
#[cfg(feature = "std")]
#[test]
fn no_panic_of_an_engine_or_its_kernel_escapes_into_a_thread_that_is_unwinding() {
    struct Last<F: FnMut()>(F);

    impl<F: FnMut()> Drop for Last<F> {
        fn drop(&mut self) {
            self.0();
        }
    }

    let methods = "clone queue location can_copy can_fill prepare before_submit guard submit check \
                   wake kernel drop";
    for method in methods.split(' ') {
        let (other, packets) = (Startled::new(), packets());
        let work = || {
            let stream = Startled::new();
            stream.panic_in(method);
            let from = packets.take().unwrap().share();
            if let Ok(mut input) = stream.copy(&from, packets.take().unwrap()) {
                drop(stream.launch(&Kernel(false), [&mut input], packets.take().unwrap()));
                drop(stream.fill(input, 0..0, 0));
            }
            let _ = other.wait_for(&stream);
            while Queue::advance(&stream) == Progress::Advanced {}
            drop(stream);
            while Queue::advance(&other) == Progress::Advanced {}
        };
        assert!(panics(|| {
            let _last = Last(work);
            panic_silently()
        }));
        let kept = packets.figures().depth > 0;
        let faults = matches!(method, "submit" | "check");
        assert_eq!((other.figures().pending, kept), (0, faults), "{method}");
    }
}

#[cfg(feature = "std")]
#[test]
fn buffers_whose_release_panics_are_all_released() {
    static RELEASED: AtomicU32 = AtomicU32::new(0);
    let release = |_| {
        RELEASED.fetch_add(1, Relaxed);
        panic_silently()
    };
    // SAFETY: it has no bytes, and `release` may be called anywhere.
    #[allow(unsafe_code)]
    let fragile = || unsafe { Buffer::from_raw(1, 0, Location::Host, std::ptr::null(), release) };
    let (stream, slots) = (Startled::new(), pool::<_, 3>());
    let [a, b] = [(); 2].map(|()| slots.take(fragile()).unwrap().share());
    drop(stream.launch(&Kernel(false), [&a, &b], slots.take(fragile()).unwrap()));
    drop((a, b));
    stream.drain();
    assert_eq!((RELEASED.load(Relaxed), slots.figures().depth), (3, 0));
}

#[test]
fn an_iterator_that_panics_costs_a_large_pool_no_slot_and_no_stack() {
    static SLOTS: postlude_core::Pool<Buffer, LONG> = postlude_core::Pool::new();
    on_a_small_stack(|| {
        let buffers = (1..LONG).map(|_| Buffer::from_static(&mut []));
        let buffers = buffers.chain(std::iter::from_fn(|| panic_silently()));
        let stock = || assert!(Packets::new(SLOTS.handle(), buffers).is_err());
        assert_eq!((panics(stock), SLOTS.handle().figures().depth), (!CATCHES, 0));
    });
}

#[test]
fn a_long_chain_of_streams_that_advance_as_they_are_woken_ends_on_a_small_stack() {
    for failure in [None, Some(Failure::Code(1))] {
        on_a_small_stack(move || {
            let first = Startled::new();
            let mut chain = vec![first.clone()];
            (0..LONG).for_each(|index| chain.push(Startled::behind(&chain[index])));
            for stream in &chain[1..] {
                stream.drain();
                stream.0.eager.store(true, Relaxed);
            }
            failure.into_iter().for_each(|failure| Queue::abort(&first, failure));
            first.drain();
            assert_eq!((chain[LONG].figures().pending, chain[LONG].figures().fault), (0, failure));
        });
    }
}

#[cfg(feature = "std")]
#[test]
fn a_long_chain_or_a_long_list_of_waiters_is_dropped_on_a_small_stack() {
    on_a_small_stack(|| {
        let first = Startled::new();
        drop((0..LONG).fold(first.clone(), |ahead, _| Startled::behind(&ahead)));
        assert_eq!(Arc::strong_count(&first.0), 1);

        let (ahead, packets) = (Startled::new(), packets());
        let mut written = ahead.copy(&packets.take().unwrap().share(), packets.take().unwrap());
        let mut first_waiter = None;
        for _ in 0..LONG {
            // Each waits for the same ticket, and then has no room for the work itself.
            let waiter = Startled::new();
            (0..3).for_each(|_| waiter.wait_for(&waiter).unwrap());
            let input = written.as_mut().ok().unwrap();
            assert!(waiter.copy(input, packets.take().unwrap()).is_err());
            waiter.drain();
            Queue::abort(&waiter, Failure::Code(1));
            first_waiter.get_or_insert(Arc::downgrade(&waiter.0));
        }
        drop((written, ahead));
        assert_eq!(first_waiter.unwrap().strong_count(), 0);
    });
}
