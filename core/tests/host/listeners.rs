//! A stream is told whose completion it has taken on, so that the right pool's workers ask it.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use postlude_core::backend::{Engine, Progress, Queue, Slot, Work};
use postlude_core::stream::{Location, Stream, StreamError};
use postlude_core::{Done, Failure};

use crate::system::{Clock, dispatcher, mailbox, pool, shut_down};

/// It does no work, and keeps what it is told.
#[derive(Clone)]
struct Listening(Arc<Queue<Self>>, Arc<Mutex<Vec<Option<usize>>>>);

// SAFETY: clones share one queue, and it touches no span.
#[allow(unsafe_code)]
unsafe impl Engine for Listening {
    type Kernel = Infallible;
    type Slots = [Slot<Self>; 4];

    fn queue(&self) -> &Queue<Self> {
        &self.0
    }

    fn location(&self) -> Location {
        Location::Host
    }

    fn can_copy(&self, _: Location, _: Location) -> bool {
        false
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

    fn wake(&self) {}

    fn note_listener(&self, platform: Option<usize>) {
        self.1.lock().unwrap().push(platform);
    }
}

#[test]
fn a_completion_or_a_request_names_its_dispatchers_platform_and_a_future_none() {
    let runners = [(); 2].map(|()| dispatcher::<1>(Clock::default()));
    let [one, other] =
        runners.each_ref().map(|it| it.register(mailbox::<Done<()>, 2>(), drop).unwrap());
    let stream = Listening(Arc::new(Queue::new([Slot::EMPTY; 4])), Arc::default());
    let completions = [
        one.completion().unwrap(),
        one.request(Duration::MAX, 0, |done| done).unwrap().0,
        other.completion().unwrap(),
        pool::<_, 1>().vacancy().unwrap().reply().0,
    ];
    completions.into_iter().for_each(|done| stream.notify(done).unwrap());

    let [Some(ones), requests, Some(others), None] = stream.1.lock().unwrap()[..] else { panic!() };
    assert!(requests == Some(ones) && others != ones);
    while Queue::advance(&stream) == Progress::Advanced {}
    runners.iter().for_each(shut_down);
}
