//! Safe code that does its worst: it calls twice, panics, re-enters and forgets.

use std::cell::Cell;
use std::convert::Infallible;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::{mem, task};

use postlude_core::backend::{Engine, Local, Progress, Queue, Slot, Work};
use postlude_core::stream::{Buffer, Location, Packets, Stream, StreamError};
use postlude_core::*;

use crate::system::{Clock, System, dispatcher, run, shut_down};

fn register<M: Send + 'static>(
    runner: &Runner<Local>,
    capacity: usize,
    handler: impl Handler<M> + 'static,
) -> Registration<M> {
    let mailbox = Address::new_in::<System>(capacity).unwrap();
    runner.register_in::<System, _, _>(mailbox, Options::new(), handler).unwrap()
}

fn panic_silently() -> ! {
    panic::resume_unwind(Box::new(()))
}

fn panics(code: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(code)).is_err()
}

#[test]
fn a_platform_that_calls_twice_drops_a_handler_once() {
    struct Twice;

    impl Platform for Twice {
        fn now(&self) -> Instant {
            Instant::ZERO
        }

        fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
            user_code();
            user_code();
            true
        }
    }

    let (runner, state) = (dispatcher(Twice, 0), Rc::new(()));
    let (spare, owned) = (state.clone(), state.clone());
    let mailbox = Address::new_in::<System>(1).unwrap();
    runner.register(mailbox, move |()| _ = &*owned).unwrap();
    shut_down(&runner);
    assert_eq!(Rc::strong_count(&spare), 2);
}

#[test]
fn a_handler_that_polls_its_own_dispatcher_is_neither_re_entered_nor_dropped() {
    let (runner, calls) = (dispatcher(Clock::default(), 0), Rc::new(Cell::new(0)));
    let (inner, counted) = (runner.clone(), calls.clone());
    let handler = with_context(move |(), cx| {
        counted.set(counted.get() + 1);
        run(&inner);
        cx.registration().remove(Removal::Discard).unwrap();
        run(&inner);
        assert_eq!((counted.get(), Rc::strong_count(&counted)), (1, 2));
    });
    let inbox = register(&runner, 2, handler);
    (0..2).for_each(|_| inbox.post(()).unwrap());
    run(&runner);
    assert_eq!((calls.get(), Rc::strong_count(&calls), inbox.figures().discarded), (1, 1, 1));
}

#[test]
fn a_destructor_may_use_the_mailbox_that_is_dropping_it() {
    struct Meddler(Address<Option<Meddler>>);

    impl Drop for Meddler {
        fn drop(&mut self) {
            assert_eq!(self.0.post(None).unwrap_err().reason, Refusal::Removed);
        }
    }

    let runner = dispatcher(Clock::default(), 0);
    let mailbox = Address::new_in::<System>(2).unwrap();
    let state = Meddler(mailbox.clone());
    let inbox = runner.register(mailbox, move |_| _ = state.0.id()).unwrap();
    inbox.post(Some(Meddler(inbox.address()))).unwrap();
    inbox.remove(Removal::Discard).unwrap();
    run(&runner);
    assert_eq!(inbox.figures().refused, 2);
}

#[test]
fn a_constructor_that_panics_gives_its_slot_back() {
    let inbox = Address::<()>::new_in::<System>(1).unwrap();
    let completion = inbox.reserve(0, |_| panic_silently()).unwrap();
    assert!(panics(|| completion.complete(())));
    assert_eq!(inbox.post(()), Ok(()));
}

#[test]
fn a_value_whose_destructor_panics_gives_its_slot_back() {
    struct Fragile(bool);

    impl Drop for Fragile {
        fn drop(&mut self) {
            if self.0 {
                panic_silently();
            }
        }
    }

    let pool = PoolHandle::new_in::<System>(1).unwrap();
    assert!(panics(|| drop(pool.take(Fragile(true)).unwrap().share())));
    drop(pool.vacancy().unwrap().reuse(|| Fragile(true)));
    assert!(panics(|| drop(pool.take(Fragile(false)))));
    assert!(panics(|| drop(pool.vacancy().unwrap().reuse(|| panic_silently()))));
    assert!(!pool.vacancy().unwrap().reuse(|| Fragile(false)).0);
}

#[test]
fn a_waker_may_use_the_pool_that_wakes_it() {
    struct Thief(PoolHandle<u8>);

    impl Wake for Thief {
        fn wake(self: Arc<Self>) {
            self.0.take(2).unwrap();
        }
    }

    let pool = PoolHandle::new_in::<System>(1).unwrap();
    let (taken, waker) = (pool.take(1).unwrap(), Waker::from(Arc::new(Thief(pool.clone()))));
    let mut room = Box::pin(pool.room());
    assert!(room.as_mut().poll(&mut task::Context::from_waker(&waker)).is_pending());
    drop(taken);
    assert_eq!(pool.figures().released, 2);
}

#[test]
fn a_forgotten_waiter_leaves_its_pool_usable() {
    let pool = PoolHandle::new_in::<System>(1).unwrap();
    let (taken, handle) = (pool.take(1).unwrap(), pool.clone());
    let mut room = Box::pin(handle.room());
    assert!(room.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
    mem::forget(room);
    drop((handle, taken));
    assert_eq!(*pool.take(2).unwrap(), 2);
}

/// A stream whose wake-up panics, as one does whose post meets a trace hook that panics.
#[derive(Clone)]
struct Startled(Arc<Queue<Self>>);

// SAFETY: clones share one queue, and it touches no span.
#[allow(unsafe_code)]
unsafe impl Engine for Startled {
    type Kernel = Infallible;
    type Slots = [Slot<Self>; 1];

    fn queue(&self) -> &Queue<Self> {
        &self.0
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

    unsafe fn submit(&self, _: u64, _: &Work<Self>) -> Result<(), StreamError> {
        Ok(())
    }

    unsafe fn check(&self, _: u64, _: &Work<Self>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn wake(&self) {
        panic_silently();
    }
}

#[test]
fn a_panic_while_work_is_queued_does_not_free_the_packet_that_it_writes() {
    let stream = Startled(Arc::new(Queue::new([Slot::EMPTY])));
    let buffers = [(); 2].map(|()| Buffer::from_static(&mut []));
    let packets = Packets::new(PoolHandle::new_in::<System>(2).unwrap(), buffers).unwrap();
    let (from, to) = (packets.take().unwrap().share(), packets.take().unwrap());
    assert!(panics(|| drop(stream.copy(&from, to))));
    assert_eq!(packets.figures().depth, 2);
    assert_eq!(Queue::advance(&stream), Progress::Advanced);
    assert_eq!(packets.figures().depth, 1);
}
