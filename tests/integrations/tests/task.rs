//! A future that a test polls by hand, so that it chooses every interleaving.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

pub struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Woken>,
}

impl<'a, T> Task<'a, T> {
    /// As on any executor, a new task is due for a poll.
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self { future: Box::pin(future), woken: Arc::new(Woken(AtomicBool::new(true))) }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    pub fn poll(&mut self) -> Option<T> {
        self.woken.0.store(false, SeqCst);
        let waker = Waker::from(self.woken.clone());
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }

    /// Polls for as long as it is woken.
    pub fn settle(&mut self) -> Option<T> {
        for _ in 0..10_000 {
            if !self.is_woken() {
                return None;
            }
            if let Some(output) = self.poll() {
                return Some(output);
            }
        }
        panic!("the task never goes to sleep");
    }

    /// Drops the future, and checks that no copy of its waker outlives it.
    pub fn cancel(self) {
        drop(self.future);
        assert_eq!(Arc::strong_count(&self.woken), 1, "a waker was left behind");
    }
}
