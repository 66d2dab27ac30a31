//! A panic in the middle of a stream's work.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::Poll;

use postlude_core::Failure;
use postlude_core::backend::{Engine, Progress, Queue, Slot, Work};
use postlude_core::stream::{Buffer, Location, Packets, Stream, StreamError};

use super::{panic_silently, panics};
use crate::system::pool;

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
    let packets = Packets::new(pool::<_, 2>(), buffers).unwrap();
    let (from, to) = (packets.take().unwrap().share(), packets.take().unwrap());
    assert!(panics(|| drop(stream.copy(&from, to))));
    assert_eq!(packets.figures().depth, 2);
    assert_eq!(Queue::advance(&stream), Progress::Advanced);
    assert_eq!(packets.figures().depth, 1);
}
